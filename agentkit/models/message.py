from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils.functional import cached_property
from django.utils.translation import gettext_lazy as _

from agentkit.blocks import Block, size_of, text_of
from agentkit.models.base import Row, RowQuerySet
from agentkit.models.engine_keys import NO_METADATA, EngineMetadata
from agentkit.models.fields import IdField, SparseIndex
from agentkit.sql import batch


class MessageManager(models.Manager["Message"]):
    def get_queryset(self) -> RowQuerySet["Message"]:
        # A result's content is read from its execution.
        return RowQuerySet(self.model, using=self._db).select_related("tool_execution")

    def for_owner(self) -> RowQuerySet["Message"]:
        return self.get_queryset().filter(internal=False, withdrawn_at_turn=None)

    def sent_back(self) -> RowQuerySet["Message"]:
        """The replies that were no answer, so that the model was asked again."""
        return self.get_queryset().filter(metadata__has_key="sent_back")


class Message(Row):
    class Role(models.TextChoices):
        USER = "user", _("user")
        ASSISTANT = "assistant", _("assistant")
        TOOL = "tool", _("tool")

    class Kind(models.TextChoices):
        TEXT = "text", _("text")
        TOOL_CALL = "tool_call", _("tool call")
        TOOL_RESULT = "tool_result", _("tool result")
        SUMMARY = "summary", _("summary")
        HANDOVER = "handover", _("handover")

    id = IdField("msg")
    conversation = models.ForeignKey(
        "Conversation", models.CASCADE, "messages", verbose_name=_("conversation"), db_index=False
    )
    turn = models.ForeignKey(
        "Turn", models.CASCADE, "messages", verbose_name=_("turn"), null=True, blank=True, db_index=False
    )
    sequence = models.PositiveIntegerField(_("sequence"))
    role = models.CharField(_("role"), max_length=16, choices=Role)
    kind = models.CharField(_("kind"), max_length=16, choices=Kind, default=Kind.TEXT)
    agent_name = models.CharField(_("agent name"), max_length=64, blank=True)
    author = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        "agentkit_messages",
        verbose_name=_("author"),
        null=True,
        blank=True,
        db_index=False,
        db_constraint=False,
    )
    # As the owner is shown it. Null unless staff wrote the message, and empty once their account has been deleted.
    author_name = models.CharField(_("author's name"), max_length=150, null=True, blank=True)  # noqa: DJ001
    blocks = models.JSONField(default=list, blank=True)
    # One-to-one, so that no bug can give a tool call two results.
    tool_execution = models.OneToOneField(
        "ToolExecution",
        models.CASCADE,
        verbose_name=_("tool execution"),
        related_name="result_message",
        null=True,
        blank=True,
    )
    provider_message_id = models.CharField(_("provider message id"), max_length=200, blank=True)
    metadata = models.JSONField(default=dict, blank=True)
    internal = models.BooleanField(
        _("internal"), default=False, help_text=_("Shown to the model and to staff, not to the owner.")
    )
    # Why an input check keeps it from every model. Empty if it has passed, and null if no check has read it.
    rejection = models.TextField(_("rejection"), null=True, blank=True)  # noqa: DJ001
    # Set by an edit: the sequence of the first turn that does not see it. Earlier turns keep their prompts.
    withdrawn_at_turn = models.IntegerField(_("withdrawn at turn"), null=True, blank=True)
    # A digest of the model and the prompt prefix that the blocks' opaque state may go back to.
    state_scope = models.CharField(max_length=16, blank=True)

    objects = MessageManager()

    class Meta:
        verbose_name = _("message")
        verbose_name_plural = _("messages")
        ordering = ["sequence"]
        indexes = [
            models.Index(fields=["turn", "sequence"], name="agentkit_msg_turn"),
            models.Index(fields=["created_at"], name="agentkit_msg_created"),
            SparseIndex(fields=["author"], name="agentkit_msg_author"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["conversation", "sequence"], name="agentkit_msg_sequence"),
            models.CheckConstraint(
                condition=Q(kind="tool_result", tool_execution__isnull=False)
                | (~Q(kind="tool_result") & Q(tool_execution__isnull=True)),
                name="agentkit_msg_result_has_execution",
            ),
        ]

    @property
    def content(self) -> list[Block]:
        if self.tool_execution is None:
            return list(self.blocks)
        # A result's own blocks are the images that came with it.
        return [self.tool_execution.result_block(whole=bool(self.engine_metadata.whole)), *self.blocks]

    def keep_whole(self) -> None:
        """For a result that has just been added: the model will read all of it, past MAX_RESULT_CHARS too."""
        self.metadata = {**self.metadata, **EngineMetadata(whole=True).stored()}
        batch.store(self, ["metadata"])

    @property
    def engine_metadata(self) -> EngineMetadata:
        """The only metadata that the engine may act on. What a caller added is plain text, and has no turn."""
        if self.metadata and (self.turn_id or self.kind != self.Kind.TEXT):
            return EngineMetadata.of(self.metadata)
        return NO_METADATA

    @property
    def is_input(self) -> bool:
        """Whether it is what its turn was sent, or was steered with."""
        return self.role == self.Role.USER and (not self.internal or bool(self.engine_metadata.is_input))

    @property
    def is_reply(self) -> bool:
        """Whether a model wrote it."""
        return self.role == self.Role.ASSISTANT and self.turn_id is not None

    @property
    def is_withdrawn(self) -> bool:
        return self.withdrawn_at_turn is not None

    @property
    def is_by_staff(self) -> bool:
        return self.author_name is not None

    @property
    def is_omission(self) -> bool:
        """A note of the engine's that lists, by id, the messages and files that prompts go on without."""
        return self.engine_metadata.left_out is not None

    @property
    def text(self) -> str:
        return text_of(self.content)

    @cached_property
    def size(self) -> int:
        return size_of(self.content)
