"""Each tenant's line: its turns that wait for a worker, oldest first. `engine/fair_share.py` serves the lines.

A hint for a turn in a line may be spent on any turn in any line. So there must be a hint under way for each turn that
could be claimed. A turn sends one as it joins. If that is dropped, because its tenant is at its limit, another is sent
when one of that tenant's turns stops running.
"""

import hashlib
from collections.abc import Collection, Iterator
from datetime import timedelta
from functools import partial

from django.db.models import Exists
from django.utils import timezone

from agentkit.conf import settings
from agentkit.engine import dispatch
from agentkit.models import Turn
from agentkit.models.tenant_limit import TenantLimit, may_be_limited
from agentkit.sql import transactions
from agentkit.sql.prepared import Prepared
from agentkit.sql.retries import retrying

LAST_KEY = 2**62 - 1
KEPT_WAITING = timedelta(seconds=0.2)

_IN_ORDER = Turn.objects.select_related("conversation").order_by("line", "in_line_since")
_FIRST_BETWEEN = Prepared(Turn, lambda low, high: _IN_ORDER.filter(line__gt=low, line__lte=high)[:1])


def key_of(tenant: str) -> int:
    return int.from_bytes(hashlib.sha256(tenant.encode()).digest()) & LAST_KEY


def has_line(turn: Turn) -> bool:
    """Where a project is set up for tenants, the turns that have none share a line too."""
    return bool(turn.conversation.tenant or settings.TENANT_RESOLVER or settings.TENANT_SETTINGS)


def offer_to_workers(turn: Turn) -> None:
    """For a turn that has become claimable. One that this process drives by itself gets no hint, and joins no line."""
    if dispatch.after_commit(turn):
        join(turn)


def join(turn: Turn) -> None:
    if turn.line is None and has_line(turn):
        turn.write(line=key_of(turn.conversation.tenant), in_line_since=timezone.now())


def leave(turn: Turn) -> None:
    if turn.line is not None:
        turn.write(line=None, in_line_since=None)


def heads(after: int = -1) -> Iterator[Turn]:
    """The first turn of each line, once round from a key. Each costs one look into an index, however long its line."""
    for low, high in ((after, LAST_KEY), (-1, after)):
        while low < high and (found := retrying(_FIRST_BETWEEN(low, high).fetch)):
            assert found[0].line is not None
            low = found[0].line
            yield found[0]


def first_behind(head: Turn, passed_over: Collection[str]) -> Turn | None:
    return _IN_ORDER.filter(line=head.line).exclude(pk__in=passed_over).first()


def others_are_kept_waiting(turn: Turn) -> bool:
    """Whether another tenant has a turn that could run, and that no worker was free to take."""
    since = timezone.now() - KEPT_WAITING
    passed_over = {turn.conversation.tenant, *retrying(TenantLimit.objects.full)}
    return any(
        head.in_line_since and head.in_line_since < since and head.conversation.tenant not in passed_over
        for head in heads()
    )


def note_move(turn: Turn, status: Turn.Status) -> None:
    """Before any change of status. A turn that stops running leaves room for another of its tenant's."""
    leave(turn)
    tenant = turn.conversation.tenant
    stops = bool(turn.claim) and status != Turn.Status.PENDING  # a pending one sends a hint of its own
    if stops and tenant and may_be_limited():
        hint_again(tenant, 1)


def hint_again(tenant: str, count: int) -> None:
    """For the first turns of a tenant that has, or once had, a limit."""
    transactions.on_commit(partial(_publish_first, tenant, count))


def _publish_first(tenant: str, count: int) -> None:
    waiting = _IN_ORDER.filter(Exists(TenantLimit.objects.filter(tenant=tenant)), line=key_of(tenant))
    for turn_id in waiting.values_list("pk", flat=True)[:count]:
        if not dispatch.publish(turn_id):
            return
