"""What staff are told before they retry a turn."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Q
from django.utils.translation import gettext as _

from agentkit.models import ToolExecution, Turn


def is_retriable(turn: Turn) -> bool:
    """By its own row. `retry` may still refuse, for what has happened in its conversation since."""
    is_child = turn.parent_turn_id is not None or turn.is_side_turn
    is_unfinished = turn.has_ended and turn.status != Turn.Status.COMPLETED
    return is_unfinished and not (is_child or turn.is_withdrawn or turn.conversation.is_replay)


def calls_left_as_they_are(turns: Sequence[Turn]) -> list[dict[str, Any]]:
    """The tool calls of these turns and of their children, each with what a retry means for it."""
    ids = [turn.absorbed_by_id or turn.pk for turn in turns if is_retriable(turn)]
    tree = Turn.objects.filter(Q(pk__in=ids) | Q(root_turn__in=ids)).order_by().values("pk")
    executions = ToolExecution.objects.filter(turn__in=tree).select_related("turn__conversation__owner")
    return [{"execution": each, "fate": _fate_of(each)} for each in executions.defer("result").order_by("created_at")]


def _fate_of(execution: ToolExecution) -> str:
    if execution.is_open:
        return _("It goes on in the background, whether or not you retry.")
    if execution.is_doubtful:
        return _("It may have had its effect, so check by hand. It will not run again.")
    if execution.status != ToolExecution.Status.CANCELLED:
        return _("It keeps its result, and is not run again.")
    if execution.validated_arguments is not None and execution.started_at is None:
        return _(
            "It never ran, and its request for approval does not come back. The agent may ask again, or may answer "
            "without it."
        )
    return _("It was stopped, and does not go on. The agent may ask again, or may answer without it.")
