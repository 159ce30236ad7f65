from collections.abc import Sequence
from typing import Any

from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _

from agentkit import ids
from agentkit.models.base import Row, RowQuerySet
from agentkit.models.fields import ExactCharField, IdField
from agentkit.models.tool_execution import ToolExecution


class DecisionQuerySet(RowQuerySet["Decision"]):
    def record_missing(self, decided: Sequence[ToolExecution]) -> None:
        """A decision that an earlier release took during a deploy is only on its execution."""
        on_record = self.filter(conversation_id__in={each.turn.conversation_id for each in decided})
        known = set(on_record.values_list("execution_id", "created_at"))
        self.bulk_create(Decision.on(each) for each in decided if (each.pk, each.decided_at) not in known)


class Decision(Row):
    """Who approved, denied or answered a tool call. It outlives the conversation, so it holds nobody's words."""

    class Verdict(models.TextChoices):
        APPROVED = "approved", _("approved")
        DENIED = "denied", _("denied")
        ANSWERED = "answered", _("answered")
        DECLINED = "declined", _("declined")

    id = IdField("dec")
    # Plain ids, which stay when their rows are deleted.
    execution_id = models.CharField(_("tool execution"), max_length=ids.LENGTH)
    turn_id = models.CharField(_("turn"), max_length=ids.LENGTH)
    conversation_id = models.CharField(_("conversation"), max_length=ids.LENGTH)
    tenant = ExactCharField(_("tenant"), max_length=200, blank=True)
    agent_name = models.CharField(_("agent"), max_length=64)
    tool_name = models.CharField(_("tool name"), max_length=200)
    permission = models.CharField(_("approval permission"), max_length=200, blank=True)
    verdict = models.CharField(_("verdict"), max_length=16, choices=Verdict)
    decided_by = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        "+",
        verbose_name=_("decided by"),
        null=True,
        blank=True,
        db_constraint=False,  # during a deploy, code that doesn't know this table must still be able to delete a user
    )

    objects = DecisionQuerySet.as_manager()

    class Meta:
        verbose_name = _("decision")
        verbose_name_plural = _("decisions")
        base_manager_name = "objects"
        default_permissions = ("view",)
        indexes = [
            models.Index(fields=["execution_id"], name="agentkit_decision_execution"),
            models.Index(fields=["conversation_id"], name="agentkit_decision_conversation"),
            models.Index(fields=["created_at"], name="agentkit_decision_created"),
        ]

    @classmethod
    def on(cls, execution: ToolExecution) -> "Decision":
        """The record of the decision that an execution holds."""
        assert execution.decided_at
        is_denied = (execution.error or {}).get("code") == "denied" and execution.started_at is None
        return cls._about(
            execution,
            permission=execution.approval_permission,
            verdict=cls.Verdict.DENIED if is_denied else cls.Verdict.APPROVED,
            decided_by_id=execution.decided_by_id,
            created_at=execution.decided_at,
        )

    @classmethod
    def answer_to(cls, execution: ToolExecution, by: Any) -> "Decision":
        verdict = cls.Verdict.DECLINED if execution.error else cls.Verdict.ANSWERED
        return cls._about(execution, permission=execution.wait_permission or "", verdict=verdict, decided_by_id=by.pk)

    @classmethod
    def _about(cls, execution: ToolExecution, **fields: Any) -> "Decision":
        turn = execution.turn
        return cls(
            execution_id=execution.pk,
            turn_id=turn.pk,
            conversation_id=turn.conversation_id,
            tenant=turn.conversation.tenant,
            agent_name=turn.agent_name,
            tool_name=execution.tool_name,
            **fields,
        )
