from typing import Any, Self

from django.conf import settings as django_settings
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from agentkit.blocks import ToolResult
from agentkit.conf import settings
from agentkit.definitions.approval import Approval
from agentkit.models.base import ChangingRow, RowQuerySet
from agentkit.models.fields import DatabaseNow, IdField, JSONTextField
from agentkit.text import as_text

OPEN = ("pending", "awaiting_approval", "running")
# Effects that a rollback can't undo.
LASTING = ("external", "idempotent")


class ToolExecutionQuerySet(RowQuerySet["ToolExecution"]):
    def open(self) -> Self:
        return self.filter(status__in=OPEN)

    def begun(self) -> Self:
        """Those whose tool was called. One that its owner may not use is started too, and then denied."""
        return self.exclude(started_at=None).exclude(status=ToolExecution.Status.DENIED)

    def doubtful(self) -> Self:
        """As `is_doubtful`."""
        lost_result = Q(status=ToolExecution.Status.FAILED, effect__in=LASTING, error__code="unreadable_result")
        return self.filter(lost_result | Q(status=ToolExecution.Status.INTERRUPTED))

    def awaiting_decision(self) -> Self:
        in_time = Q(approval_expires_at=None) | Q(approval_expires_at__gt=DatabaseNow())
        return self.filter(in_time, status=ToolExecution.Status.AWAITING_APPROVAL)


class ToolExecution(ChangingRow):
    class Status(models.TextChoices):
        PENDING = "pending", _("pending")
        AWAITING_APPROVAL = "awaiting_approval", _("awaiting approval")
        RUNNING = "running", _("running")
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
    result = JSONTextField(null=True, blank=True)
    error = models.JSONField(null=True, blank=True)
    error_detail = models.TextField(blank=True)
    late_outcome = JSONTextField(null=True, blank=True)

    # Copied from the tool, since a sweeper or a web process may not know it, or may know another version.
    effect = models.CharField(_("effect"), max_length=16, blank=True)
    private = models.BooleanField(_("private"), default=False)
    approval_permission = models.CharField(_("approval permission"), max_length=200, blank=True)
    approval_allows_self = models.BooleanField(default=False)
    approval_expires_at = models.DateTimeField(_("approval expires at"), null=True, blank=True)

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

    started_at = models.DateTimeField(_("started at"), null=True, blank=True)
    completed_at = models.DateTimeField(_("completed at"), null=True, blank=True)

    objects = ToolExecutionQuerySet.as_manager()

    class Meta:
        verbose_name = _("tool execution")
        verbose_name_plural = _("tool executions")
        base_manager_name = "objects"
        ordering = ["sequence"]
        indexes = [
            models.Index(fields=["status", "created_at"], name="agentkit_tool_status"),
            models.Index(fields=["created_at"], name="agentkit_tool_created"),
        ]
        constraints = [models.UniqueConstraint(fields=["turn", "sequence"], name="agentkit_tool_sequence")]

    @property
    def is_open(self) -> bool:
        return self.status in OPEN

    @property
    def is_awaiting_approval(self) -> bool:
        return self.status == self.Status.AWAITING_APPROVAL

    @property
    def is_delegated(self) -> bool:
        return self.effect == "delegated"

    @property
    def may_have_taken_effect(self) -> bool:
        return self.started_at is not None and self.effect in LASTING

    @property
    def is_doubtful(self) -> bool:
        """It may have had its effect without the model learning of it."""
        lost_result = self.effect in LASTING and (self.error or {}).get("code") == "unreadable_result"
        return lost_result or self.status == self.Status.INTERRUPTED

    @property
    def approval_rule(self) -> Approval:
        return Approval(permission=self.approval_permission or None, allow_self=self.approval_allows_self)

    @property
    def arguments_to_approve(self) -> dict[str, Any]:
        """A call that an earlier release asked about has only what the model wrote."""
        return dict(self.arguments if self.validated_arguments is None else self.validated_arguments)

    def result_block(self, *, whole: bool = False) -> ToolResult:
        """The outcome as the model reads it."""
        text = f"Error: {self.error['message']}" if self.error else as_text(self.result)
        if len(text) > (limit := settings.MAX_RESULT_CHARS) and not whole:
            text = f"{text[:limit]}\n[This result was cut: these are the first {limit} of its {len(text)} characters.]"
        return {
            "type": "tool_result",
            "id": self.tool_call_id,
            "name": self.tool_name,
            "text": text,
            "is_error": self.error is not None,
        }
