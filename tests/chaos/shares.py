"""Each tenant's own key and limit, and the audit of both. The run and its workers import this."""

import re
from collections import Counter, defaultdict
from datetime import datetime
from itertools import cycle, pairwise

from agentkit.models import Turn
from tests.chaos.tenants import TENANTS

# Together they are below the workers' nine slots, so that each is reached.
LIMITS = {"north": 3, "south": 4}

is_mistaken = cycle([False] * 9 + [True])


def key_of(tenant):
    return f"the-key-of-{tenant}"


def settings_for(tenant):
    return {"PROVIDERS": {"fake": {"API_KEY": key_of(tenant)}}, "MAX_RUNNING_TURNS": LIMITS[tenant]}


def now_and_then_the_other_tenants(tenant):
    """The TENANT_SETTINGS of a `--wrong-tenant` run, which shows that both audits can fail."""
    other = next(each for each in TENANTS if each != tenant)
    return settings_for(other if next(is_mistaken) else tenant) | {"MAX_RUNNING_TURNS": None}


def with_wrong_key(prompts):
    """A request's tenant is known from the numbered inputs in it, and from the conversation that they were sent to."""
    tenants = {}
    for turn in Turn.objects.filter(input__regex=r"^Request [0-9]+").select_related("conversation__root"):
        tenants[turn.input.split()[1]] = (turn.conversation.root or turn.conversation).tenant
    for prompt in prompts:
        whose = {tenants[number] for number in re.findall(r"Request (\d+)", " ".join(prompt.texts("user")))}
        if [f"Bearer {key_of(tenant)}" for tenant in whose] != [key := prompt.headers.get("authorization")]:
            yield f"a request of {whose or 'no known tenant'} carried {key!r}"


def running_at_each_claim():
    """Yields a tenant, a turn that was claimed, and how many of the tenant's turns were running with it."""
    changes = defaultdict(list)
    for turn in Turn.objects.filter(conversation__replay=None).select_related("conversation"):
        moves = [entry for entry in turn.timeline if "status" in entry]
        for move, following in pairwise(moves):
            if move["reason"] == "claimed":
                times = [datetime.fromisoformat(each["at"]) for each in (move, following)]
                changes[turn.conversation.tenant] += [(times[0], 1, turn.pk), (times[1], -1, turn.pk)]
    running = Counter()
    for tenant, its_changes in changes.items():
        for _, change, turn_id in sorted(its_changes):
            running[tenant] += change
            if change > 0:
                yield tenant, turn_id, running[tenant]


def over_the_limit():
    for tenant, turn_id, count in running_at_each_claim():
        if count > LIMITS[tenant]:
            yield f"{turn_id} made {count} running turns for {tenant}, whose limit is {LIMITS[tenant]}"
