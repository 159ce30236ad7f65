from datetime import datetime, timedelta
from typing import Any, Self

from django.conf import settings
from django.contrib.contenttypes.models import ContentType
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from agentkit.models.base import ChangingRow, RowQuerySet, with_descendants
from agentkit.models.fields import ExactCharField, IdField
from agentkit.models.model_call import ModelCall, Totals
from agentkit.models.routed_key import RoutedGenericForeignKey


class ConversationQuerySet(RowQuerySet["Conversation"]):
    def top_level(self) -> Self:
        return self.filter(parent=None)

    def idle_for(self, *, days: float) -> Self:
        """Those at the top that were last written to before then, and have no turn under way, even beneath them."""
        old = self.top_level().filter(updated_at__lt=timezone.now() - timedelta(days=days))
        return old.exclude(turns__active=True).exclude(descendants__turns__active=True)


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
        indexes = [
            models.Index(fields=["owner", "tenant", "created_at"], name="agentkit_conv_owner"),
            models.Index(fields=["subject_type", "subject_id"], name="agentkit_conv_subject"),
            models.Index(fields=["created_at"], name="agentkit_conv_created"),
        ]

    def save(self, **options: Any) -> None:
        # A project that renames a conversation it loaded earlier must not wind its sequences back.
        if not self._state.adding and options.get("update_fields") is None:
            fields = [field.name for field in self._meta.concrete_fields if field.editable]
            options["update_fields"] = [*fields, "updated_at"]
        super().save(**options)

    @property
    def is_of_group(self) -> bool:
        """True even once the group has been deleted. A group's id stands where an agent's name would."""
        return self.agent_name.startswith("grp_")

    def totals(self) -> Totals:
        """Tokens and cost of every turn here, with their descendants."""
        conversations = with_descendants(Conversation.objects.all(), "parent", self.pk)
        return ModelCall.objects.filter(turn__conversation__in=conversations).totals()
