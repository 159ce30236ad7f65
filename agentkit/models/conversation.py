from datetime import datetime, timedelta
from typing import Any, Self

from django.conf import settings
from django.contrib.contenttypes.models import ContentType
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from agentkit.ids import GROUP_PREFIX
from agentkit.models.base import ChangingRow, RowQuerySet, with_descendants
from agentkit.models.fields import ExactCharField, IdField, SparseIndex
from agentkit.models.message import Message
from agentkit.models.model_call import ModelCall, Totals
from agentkit.models.routed_key import RoutedGenericForeignKey


class ConversationQuerySet(RowQuerySet["Conversation"]):
    def top_level(self) -> Self:
        return self.filter(parent=None)

    def with_people(self) -> Self:
        """Those that are held, or wait for a person."""
        return self.filter(with_people_since__isnull=False)

    def waiting_for_person(self) -> Self:
        return self.with_people().filter(held_by=None)

    def with_holder_names(self) -> Self:
        """So that `holder_name` takes no query for each row."""
        handovers = Message.objects.filter(conversation=models.OuterRef("pk"), kind=Message.Kind.HANDOVER)
        name = models.Subquery(handovers.reverse().values("author_name")[:1])
        return self.annotate(known_holder_name=models.Case(models.When(held_by__isnull=False, then=name)))

    def idle_for(self, *, days: float) -> Self:
        """Those at the top that were last written to before then, and have nothing under way, even beneath them.

        A replay's is never among them: it goes when the turn that it replays does.
        """
        old = self.top_level().filter(replay=None, updated_at__lt=timezone.now() - timedelta(days=days))
        for turns in ("turns", "descendants__turns"):
            old = old.exclude(**{f"{turns}__active": True})
            old = old.exclude(**{f"{turns}__deliveries__isnull": False})
        return old


class Conversation(ChangingRow):
    id = IdField("conv")
    agent_name = models.CharField(_("agent name"), max_length=64)
    model = models.CharField(_("model"), max_length=200, blank=True, help_text=_("Empty to follow the agent's own."))
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.CASCADE,
        "agentkit_conversations",
        verbose_name=_("owner"),
        null=True,
        blank=True,
        db_index=False,
    )
    tenant = ExactCharField(_("tenant"), max_length=200, blank=True)
    subject_type = models.ForeignKey(
        ContentType, models.SET_NULL, "agentkit_conversations", null=True, blank=True, db_index=False
    )
    subject_id = models.CharField(max_length=255, blank=True)
    subject = RoutedGenericForeignKey("subject_type", "subject_id")
    title = models.CharField(_("title"), max_length=255, blank=True)
    metadata = models.JSONField(default=dict, blank=True)
    parent = models.ForeignKey("self", models.CASCADE, "children", verbose_name=_("parent"), null=True, blank=True)
    # On a child: the conversation at the top, whose row is the lock for all beneath it.
    root = models.ForeignKey("self", models.CASCADE, "descendants", null=True, blank=True)
    internal = models.BooleanField(default=False, help_text=_("Hidden from its owner."))
    group = models.ForeignKey("AgentGroup", models.SET_NULL, "conversations", null=True, blank=True)
    idempotency_digest = models.CharField(max_length=64, null=True, editable=False)  # noqa: DJ001
    # On the hidden conversations of a replay. `deletion.empty_replay` deletes them with it.
    replay = models.ForeignKey(
        "ReplayResult",
        models.DO_NOTHING,
        "conversations",
        null=True,
        editable=False,
        db_index=False,
        db_constraint=False,
    )

    # Each change to these three also adds a message, which is how a worker's fence notices it.
    with_people_since = models.DateTimeField(_("with people since"), null=True, editable=False)
    held_by = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        "agentkit_held_conversations",
        verbose_name=_("held by"),
        null=True,
        editable=False,
        db_index=False,
        db_constraint=False,
    )
    # The background call that asked for a person, for as long as nobody has come.
    person_request = models.ForeignKey(
        "ToolExecution", models.DO_NOTHING, "+", null=True, editable=False, db_index=False, db_constraint=False
    )

    # Raised under the row's lock, in the transaction that uses them, so sequences have no gaps.
    last_turn_sequence = models.PositiveIntegerField(default=0, editable=False)
    last_message_sequence = models.PositiveIntegerField(default=0, editable=False)
    has_summaries = models.BooleanField(default=False, editable=False)

    # On a locked row: the database's clock at about the time of the lock.
    locked_at: datetime

    objects = ConversationQuerySet.as_manager()

    class Meta:
        verbose_name = _("conversation")
        verbose_name_plural = _("conversations")
        base_manager_name = "objects"
        permissions = [("take_over_conversation", "Can take over a conversation")]
        indexes = [
            models.Index(fields=["owner", "tenant", "created_at"], name="agentkit_conv_owner"),
            models.Index(fields=["subject_type", "subject_id"], name="agentkit_conv_subject"),
            models.Index(fields=["created_at"], name="agentkit_conv_created"),
            SparseIndex(fields=["with_people_since"], name="agentkit_conv_with_people"),
            SparseIndex(fields=["held_by"], name="agentkit_conv_held_by"),
            SparseIndex(fields=["replay"], name="agentkit_conv_replay"),
        ]
        constraints = [models.UniqueConstraint(fields=["idempotency_digest"], name="agentkit_conv_started_once")]

    def save(self, **options: Any) -> None:
        # A project that renames a conversation it loaded earlier must not wind its sequences back.
        if not self._state.adding and options.get("update_fields") is None:
            fields = [field.name for field in self._meta.concrete_fields if field.editable]
            options["update_fields"] = [*fields, "updated_at"]
        super().save(**options)

    @property
    def top_id(self) -> str:
        return self.root_id or self.pk

    @property
    def is_replay(self) -> bool:
        return self.replay_id is not None

    @property
    def is_of_group(self) -> bool:
        """True even once the group has been deleted. A group's id stands where an agent's name would."""
        return self.agent_name.startswith(GROUP_PREFIX)

    @property
    def is_with_people(self) -> bool:
        """Whether it is held or waits for a person, so that its agent takes no new turn."""
        return self.with_people_since is not None

    @property
    def waits_for_person(self) -> bool:
        return self.is_with_people and self.held_by_id is None

    @property
    def holder_name(self) -> str | None:
        """As the owner is shown it. It is read from the handover, since the users may be in another database."""
        if self.held_by_id is None:
            return None
        if known := getattr(self, "known_holder_name", None):
            return str(known)
        return self.messages.filter(kind=Message.Kind.HANDOVER).values_list("author_name", flat=True).last()

    def totals(self) -> Totals:
        """Tokens and cost of every turn here, with their descendants."""
        conversations = with_descendants(Conversation.objects.all(), "parent", self.pk)
        return ModelCall.objects.filter(turn__conversation__in=conversations).totals()
