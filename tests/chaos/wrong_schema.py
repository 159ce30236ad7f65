"""The TURN_CONTEXT of a `--wrong-schema` run, which shows that the audit can fail."""

import itertools
from types import SimpleNamespace

from tests.chaos.tenants import TENANTS
from tests.project.hooks import in_tenants_schema

is_mistaken = itertools.cycle([False, False, True])


def now_and_then_in_the_other_schema(turn):
    if not next(is_mistaken):
        return in_tenants_schema(turn)
    other = next(tenant for tenant in TENANTS if tenant != turn.conversation.tenant)
    return in_tenants_schema(SimpleNamespace(conversation=SimpleNamespace(tenant=other)))
