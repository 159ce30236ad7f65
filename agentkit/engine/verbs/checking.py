"""Staff's record that they have looked into an interrupted tool call. No prompt or stream reads it."""

from typing import Any

from django.utils import timezone
from django.utils.translation import gettext

from agentkit import identity
from agentkit.engine.verbs import inputs
from agentkit.exceptions import Conflict, NotAllowed
from agentkit.models import ToolExecution

PERMISSION = "agentkit.check_toolexecution"
LONGEST_NOTE = 2000


def mark_checked(execution: ToolExecution, *, by: Any, note: str = "") -> ToolExecution:
    """Record that somebody has found out what became of an interrupted tool call. The first check stands."""
    note = inputs.text(note, "note", LONGEST_NOTE)
    rows = ToolExecution.objects.filter(pk=execution.pk)
    if not may_check(by, rows.values_list("turn__conversation__tenant", flat=True).get()):
        raise NotAllowed(gettext("Marking a call as checked needs the permission {name}.").format(name=PERMISSION))
    now = timezone.now()
    is_first = rows.unchecked().update(checked_by=by.pk, checked_at=now, check_note=note, updated_at=now)
    checked = rows.get()
    if is_first:
        return checked
    if checked.status == ToolExecution.Status.INTERRUPTED:
        raise Conflict(gettext("This call has already been checked."))
    message = gettext("Only an interrupted call can be marked as checked. This one is {status}.")
    raise Conflict(message.format(status=checked.get_status_display()))


def may_check(user: Any, tenant: str) -> bool:
    return identity.is_user(user) and identity.has_permission(user, PERMISSION, tenant)
