from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from django.conf import settings as django_settings
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from agentkit.blocks import Block, ToolResult
from agentkit.conf import settings
from agentkit.definitions.approval import Approval
from agentkit.definitions.tool_output import StoredSource
from agentkit.definitions.waits import CLIENT, OWNER
from agentkit.models.base import ChangingRow, RowQuerySet
from agentkit.models.engine_keys import GivenFile, OutputParts, WaitTerms
from agentkit.models.fields import DatabaseNow, IdField, JSONTextField
from agentkit.text import as_text, dumps

if TYPE_CHECKING:
    from agentkit.models.turn import Turn

OPEN = ("pending", "awaiting_approval", "running", "waiting")
# Effects that a rollback can't undo.
LASTING = ("external", "idempotent")
# The errors of a tool call that ran, and whose `Wait` then ended with no answer.
UNANSWERED = ("wait_expired", "wait_cancelled")

SUBMITTED = (
    "The call has been submitted, and goes on in the background. It is not done yet, so don't say that it is, and "
    "don't repeat it. You will be told its outcome when it ends."
)


class ToolExecutionQuerySet(RowQuerySet["ToolExecution"]):
    def open(self) -> Self:
        return self.filter(status__in=OPEN)

    def begun(self) -> Self:
        """Those whose tool was called or submitted. One that its owner may not use is started too, and then denied."""
        return self.exclude(started_at=None, background=False).exclude(status=ToolExecution.Status.DENIED)

    def in_foreground(self) -> Self:
        return self.filter(background=False)

    def submitted_in(self, top_conversation_id: str) -> Self:
        """The background calls of a conversation and of all beneath it."""
        return self.filter(child_turn__conversation__root=top_conversation_id, background=True)

    def deferred(self) -> Self:
        """Of background calls: those that have ended, and whose outcome turn waits for people to hand back."""
        return self.filter(child_turn__options__has_key="is_deferred", outcome_turn=None)

    def unheard_by(self, root: "Turn") -> Self:
        """Of background calls: those whose outcome is not in the history of an active turn at the top."""
        began_at = datetime.fromisoformat(root.timeline[0]["at"])
        # One that was cancelled in the queue left its outcome for the turns that began after that.
        was_in_queue = Q(outcome_turn__status="pending") | Q(outcome_turn__completed_at__gte=began_at)
        return self.filter(Q(child_turn__active=True) | (was_in_queue & Q(outcome_turn__context_message_sequence=None)))

    def doubtful(self) -> Self:
        """As `is_doubtful`."""
        lost_result = Q(status=ToolExecution.Status.FAILED, effect__in=LASTING, error__code="unreadable_result")
        unanswered = Q(effect__in=[*LASTING, "atomic"], error__code__in=UNANSWERED)
        return self.filter(lost_result | unanswered | Q(status=ToolExecution.Status.INTERRUPTED))

    def with_effect(self) -> Self:
        """Those that have changed something, or may have. An atomic tool was rolled back, unless it returned."""
        lasting = Q(effect__in=LASTING) & ~Q(status=ToolExecution.Status.DENIED)
        returned = Q(status=ToolExecution.Status.COMPLETED) | Q(wait_expires_at__isnull=False)
        return self.filter(lasting | (Q(effect="atomic") & returned)) | self.doubtful()

    def unchecked(self) -> Self:
        return self.filter(status=ToolExecution.Status.INTERRUPTED, checked_at=None)

    def awaiting_decision(self) -> Self:
        in_time = Q(approval_expires_at=None) | Q(approval_expires_at__gt=DatabaseNow())
        return self.filter(in_time, status=ToolExecution.Status.AWAITING_APPROVAL)

    def awaiting_answer(self) -> Self:
        return self.filter(status=ToolExecution.Status.WAITING, wait_expires_at__gt=DatabaseNow(), early_answer=None)


class ToolExecution(ChangingRow):
    class Status(models.TextChoices):
        PENDING = "pending", _("pending")
        AWAITING_APPROVAL = "awaiting_approval", _("awaiting approval")
        RUNNING = "running", _("running")
        WAITING = "waiting", _("waiting")
        COMPLETED = "completed", _("completed")
        FAILED = "failed", _("failed")
        DENIED = "denied", _("denied")
        CANCELLED = "cancelled", _("cancelled")
        INTERRUPTED = "interrupted", _("interrupted")

    id = IdField("tool")
    turn = models.ForeignKey("Turn", models.CASCADE, "tool_executions", verbose_name=_("turn"), db_index=False)
    sequence = models.PositiveIntegerField()
    tool_call_id = models.CharField(_("tool call id"), max_length=200, blank=True)
    tool_name = models.CharField(_("tool name"), max_length=200)
    status = models.CharField(_("status"), max_length=20, choices=Status, default=Status.PENDING)
    arguments = models.JSONField(default=dict, blank=True)
    # What an approver is shown, and what then runs: `arguments` with the tool's defaults. Null if nobody was asked.
    validated_arguments = JSONTextField(null=True, blank=True)
    # If the approver changed any: the changes as they gave them, and `validated_arguments` as it was until then.
    edited_arguments = JSONTextField(null=True, blank=True)
    arguments_before_edit = JSONTextField(null=True, blank=True)
    result = JSONTextField(null=True, blank=True)
    output = JSONTextField(null=True, blank=True)  # what came beside the result, if the tool returned a `ToolOutput`
    error = models.JSONField(null=True, blank=True)
    error_detail = models.TextField(blank=True)
    late_outcome = JSONTextField(null=True, blank=True)

    # Copied from the tool, since a sweeper or a web process may not know it, or may know another version.
    effect = models.CharField(_("effect"), max_length=16, blank=True)
    private = models.BooleanField(_("private"), default=False)
    approval_permission = models.CharField(_("approval permission"), max_length=200, blank=True)
    approval_allows_self = models.BooleanField(default=False)
    approval_editable = JSONTextField(null=True, blank=True)
    approval_expires_at = models.DateTimeField(_("approval expires at"), null=True, blank=True)
    summary = models.TextField(_("summary"), null=True, blank=True)  # noqa: DJ001
    preview = JSONTextField(null=True, blank=True)

    decided_by = models.ForeignKey(
        django_settings.AUTH_USER_MODEL,
        models.SET_NULL,
        "agentkit_decisions",
        verbose_name=_("decided by"),
        null=True,
        blank=True,
    )
    decided_at = models.DateTimeField(_("decided at"), null=True, blank=True)
    decision_reason = models.TextField(_("decision reason"), blank=True)

    # Who looked into an interrupted call. With no index or constraint, which every tool call would pay for.
    checked_by = models.ForeignKey(
        django_settings.AUTH_USER_MODEL,
        models.DO_NOTHING,
        "+",
        verbose_name=_("checked by"),
        null=True,
        blank=True,
        db_index=False,
        db_constraint=False,
    )
    checked_at = models.DateTimeField(_("checked at"), null=True, blank=True)
    check_note = models.TextField(_("note of the check"), null=True, blank=True)  # noqa: DJ001

    # From the `Wait` that its tool returned.
    wait = JSONTextField(null=True, blank=True)
    wait_by = models.CharField(_("may be answered by"), max_length=200, null=True, blank=True)  # noqa: DJ001
    wait_expires_at = models.DateTimeField(_("wait expires at"), null=True, blank=True)
    early_answer = JSONTextField(null=True, blank=True)  # one that came before the `Wait`, and has yet to be checked

    # It has been submitted, so its `child_turn` runs it, and its own turn has gone on without it.
    background = models.BooleanField(_("in the background"), default=False, db_default=False)
    # With no index or constraint, which every tool call would pay for. The two rows are only ever deleted together.
    outcome_turn = models.ForeignKey(
        "Turn",
        models.DO_NOTHING,
        "+",
        verbose_name=_("outcome turn"),
        null=True,
        blank=True,
        db_index=False,
        db_constraint=False,
    )

    started_at = models.DateTimeField(_("started at"), null=True, blank=True)
    completed_at = models.DateTimeField(_("completed at"), null=True, blank=True)

    objects = ToolExecutionQuerySet.as_manager()

    class Meta:
        verbose_name = _("tool execution")
        verbose_name_plural = _("tool executions")
        base_manager_name = "objects"
        ordering = ["sequence"]
        permissions = [("check_toolexecution", "Can mark an interrupted call as checked")]
        indexes = [
            models.Index(fields=["status", "created_at"], name="agentkit_tool_status"),
            models.Index(fields=["created_at"], name="agentkit_tool_created"),
            models.Index(fields=["status", "wait_by"], name="agentkit_tool_asks"),  # so that inboxes pass over timers
        ]
        constraints = [models.UniqueConstraint(fields=["turn", "sequence"], name="agentkit_tool_sequence")]

    @property
    def is_open(self) -> bool:
        return self.status in OPEN

    @property
    def is_awaiting_approval(self) -> bool:
        return self.status == self.Status.AWAITING_APPROVAL

    @property
    def is_waiting(self) -> bool:
        return self.status == self.Status.WAITING

    @property
    def files(self) -> list[GivenFile]:
        return list(OutputParts.of(self.output).files or ()) if self.output else []

    @property
    def sources(self) -> list[StoredSource]:
        return list(OutputParts.of(self.output).sources or ()) if self.output else []

    @property
    def images(self) -> list[Block]:
        """Those of its files that the model is shown."""
        return list(OutputParts.of(self.output).images or ()) if self.output else []

    @property
    def wait_terms(self) -> WaitTerms:
        return WaitTerms.of(self.wait or {})

    @property
    def asks_owner(self) -> bool:
        """Whether its `Wait` is for the owner, or the owner's front end, to answer."""
        return self.wait_by in (OWNER, CLIENT)

    @property
    def wait_permission(self) -> str | None:
        return None if self.asks_owner else self.wait_by

    @property
    def who_is_asked(self) -> str | None:
        """As the owner is told it, with no permission's name."""
        return "staff" if self.wait_permission else self.wait_by

    @property
    def turn_in_charge(self) -> "Turn":
        """The turn whose worker runs it, and which parks while it waits."""
        return self.child_turn if self.background else self.turn

    @property
    def is_delegated(self) -> bool:
        return self.effect == "delegated"

    @property
    def may_have_taken_effect(self) -> bool:
        return self.started_at is not None and self.effect in LASTING

    @property
    def is_doubtful(self) -> bool:
        """It may have had its effect without the model learning of it."""
        code = (self.error or {}).get("code")
        lost_result = self.effect in LASTING and code == "unreadable_result"
        unanswered = self.effect != "read" and code in UNANSWERED
        return lost_result or unanswered or self.status == self.Status.INTERRUPTED

    @property
    def approval_rule(self) -> Approval:
        return Approval(permission=self.approval_permission or None, allow_self=self.approval_allows_self)

    @property
    def arguments_to_approve(self) -> dict[str, Any]:
        """A tool call that an earlier release asked about has only what the model wrote."""
        return dict(self.arguments if self.validated_arguments is None else self.validated_arguments)

    @property
    def written_arguments(self) -> dict[str, Any]:
        """What the model wrote, with any changes of the approver's."""
        return dict(self.arguments | (self.edited_arguments or {}))

    @property
    def arguments_text(self) -> str:
        return dumps(self.arguments)

    def outcome_text(self, *, whole: bool = False) -> str:
        """How it ended, as the model reads it."""
        text = f"Error: {self.error['message']}" if self.error else as_text(self.result)
        if len(text) > (limit := settings.MAX_RESULT_CHARS) and not whole:
            text = f"{text[:limit]}\n[This result was cut: these are the first {limit} of its {len(text)} characters.]"
        if self.output:
            text += self._about_output()[:limit]
        if self.edited_arguments:
            return f"[The approver changed the arguments to {dumps(self.validated_arguments)}.]\n{text}"
        return text

    def _about_output(self) -> str:
        who = "which the user is not given" if self.private else "which the user has been given"
        names = [file["name"] for file in self.files]
        sources = [{"title": source["title"], "address": source["address"]} for source in self.sources]
        return "".join(
            f"\n[{kind}, {who}: {dumps(each)}]" for kind, each in (("Files", names), ("Sources", sources)) if each
        )

    def result_block(self, *, whole: bool = False) -> ToolResult:
        """What follows the tool call in a prompt. For a background call that never changes, however it ends."""
        return {
            "type": "tool_result",
            "id": self.tool_call_id,
            "name": self.tool_name,
            "text": SUBMITTED if self.background else self.outcome_text(whole=whole),
            "is_error": self.error is not None and not self.background,
        }
