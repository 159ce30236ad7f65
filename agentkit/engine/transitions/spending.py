"""Spending caps. A model call reserves the most that it could cost, and settles for what it did."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from django.db.models import ExpressionWrapper, F, QuerySet
from django.utils import timezone
from django.utils.translation import gettext

from agentkit.conf import PLATFORM, TenantSettings
from agentkit.definitions.budget import dollars
from agentkit.exceptions import ConfigurationError, LimitExceeded
from agentkit.models import Conversation, ModelCall, ReplayRun, SpendingCounter
from agentkit.models.fields import DollarField
from agentkit.providers import Usage, prices, reply_limits
from agentkit.providers.types import Billing
from agentkit.sql import transactions
from agentkit.sql.locking import for_update
from agentkit.sql.prepared import Prepared

CounterIds = dict[tuple[Any, ...], str]  # by what `_identity` gives


def _counter(per: str, key: str, period: str, starts_on: date) -> QuerySet[SpendingCounter]:
    return SpendingCounter.objects.filter(per=per, key=key, period=period, starts_on=starts_on)


_UNLOCKED = Prepared(SpendingCounter, _counter)
_LOCKED = Prepared(SpendingCounter, lambda per, key, period, day: for_update(_counter(per, key, period, day)))
_EXISTING = Prepared(SpendingCounter, lambda pk: for_update(SpendingCounter.objects.filter(pk=pk)).values_list("pk"))
# As a subtraction, since SQLite is given an amount as text, and would compare it as that.
_WITH_ROOM = Prepared(
    SpendingCounter,
    lambda pk, ceiling: for_update(
        SpendingCounter.objects.alias(
            excess=ExpressionWrapper(F("spent") + F("reserved") - ceiling, DollarField())
        ).filter(pk=pk, excess__lte=0)
    ).values_list("pk"),
)


@dataclass(frozen=True, order=True)
class Cap:
    per: str
    period: str
    limit: Decimal

    @classmethod
    def parse(cls, entry: Any, tenant: TenantSettings = PLATFORM) -> "Cap":
        if not (
            isinstance(entry, Mapping)
            and entry.keys() == {"PER", "PERIOD", "LIMIT"}
            and entry["PER"] in ("owner", "tenant")
            and entry["PERIOD"] in ("day", "month")
        ):
            raise ConfigurationError(
                f'{tenant.where("SPENDING_CAPS")} must each be like {{"PER": "owner" or "tenant", '
                f'"PERIOD": "day" or "month", "LIMIT": "5.00"}}, not {entry!r}.'
            )
        return cls(entry["PER"], entry["PERIOD"], dollars(entry["LIMIT"], "A spending cap's LIMIT"))

    def starts_on(self) -> date:
        if self.period == "run":
            return date(1971, 1, 1)
        # The project's zone, not whichever one is active for this tenant.
        today = datetime.now(timezone.get_default_timezone()).date()
        return today if self.period == "day" else today.replace(day=1)

    def refusal(self) -> LimitExceeded:
        message = {
            ("owner", "day"): gettext("The owner's spending cap of ${limit} a day has no room for another call."),
            ("owner", "month"): gettext("The owner's spending cap of ${limit} a month has no room for another call."),
            ("tenant", "day"): gettext("The tenant's spending cap of ${limit} a day has no room for another call."),
            ("tenant", "month"): gettext("The tenant's spending cap of ${limit} a month has no room for another call."),
            ("replay", "run"): gettext("The replay's spending cap of ${limit} has no room for another call."),
        }[self.per, self.period].format(limit=self.limit)
        return LimitExceeded(message, code="spending_cap")


def caps_on(conversation: Conversation, tenant: TenantSettings) -> Iterator[tuple[Cap, dict[str, str]]]:
    """Each cap that applies, with a filter for the model calls that it counts. They are locked in this order."""
    if conversation.is_replay:
        run = _replay_run_of(conversation)
        yield (
            Cap("replay", "run", Decimal(f"{run.max_cost.normalize():f}")),
            {"turn__conversation__replay__run": run.pk},
        )
        return
    keys = {"owner": conversation.owner_id, "tenant": conversation.tenant}
    # A tenant's own cap on its users doesn't count what they spend with other tenants.
    within = {"tenant": conversation.tenant} if "SPENDING_CAPS" in tenant.own else {}
    for cap in sorted(map(Cap.parse, tenant.spending_caps)):
        if keys[cap.per] not in (None, ""):
            yield cap, {cap.per: str(keys[cap.per]), **within}


def _replay_run_of(conversation: Conversation) -> ReplayRun:
    return ReplayRun.objects.get(results=conversation.replay_id)


def is_capped(conversation: Conversation, tenant: TenantSettings, model: str) -> bool:
    if conversation.is_replay and prices.cost(model, Usage(input_tokens=1, output_tokens=1), tenant=tenant) is None:
        return not _replay_run_of(conversation).allows_unpriced
    return any(caps_on(conversation, tenant))


def most_for(
    model: str, tenant: TenantSettings, input_tokens: int, output_tokens: int, options: Mapping[str, Any] | None = None
) -> Decimal:
    """`options` are the request's settings, which may ask for a dearer tier or a longer cache."""
    options = options or {}
    cache = options.get("cache_control")
    is_kept_an_hour = isinstance(cache, Mapping) and cache.get("ttl") == "1h"
    standard = Billing(hour_cache_write_tokens=input_tokens if is_kept_an_hour else 0)
    asked = replace(standard, tier={})
    asked.note_tier(options)
    usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    costs = [
        prices.cost(model, replace(usage, cache_write_tokens=written), billing, tenant)
        for written in (0, input_tokens)
        for billing in ([standard, asked] if asked.tier else [standard])
    ]
    if None in costs:
        raise ConfigurationError(
            f"Spending is limited here, and the model {model!r} has no known price. "
            f'Add AGENTKIT["PRICES"]["{model}"] = {{"input": "...", "output": "..."}}, in dollars per million tokens.',
            code="unpriced_model",
        )
    return max(cost or Decimal(0) for cost in costs)


def check_room(conversation: Conversation, tenant: TenantSettings, model: str, max_tokens: int | None) -> None:
    """Refuse a new turn whose first model call could not fit. It takes no lock: `reserve` is what holds the cap."""
    for cap, whose in caps_on(conversation, tenant):
        least = prices.cost(model, Usage(output_tokens=max_tokens or reply_limits.DEFAULT), tenant=tenant) or 0
        counter = next(iter(_UNLOCKED(*_identity(cap, whose).values()).fetch()), None)
        spent = counter.spent if counter else _in_ledger(cap, whose)
        if spent >= cap.limit or spent + least > cap.limit:
            raise cap.refusal()


def reserve(conversation: Conversation, tenant: TenantSettings, amount: Decimal, known: CounterIds) -> dict[str, Any]:
    """`known` has the counters that this worker has seen. They needn't be read, so a commit stays one statement."""
    ids = []
    for cap, whose in caps_on(conversation, tenant):
        identity = _identity(cap, whose)
        key = tuple(identity.values())
        is_assumed = key in known and _assume_room(known[key], cap.limit - amount)
        if not is_assumed:
            counter = next(iter(_LOCKED(*key).fetch()), None) or _create(identity, _in_ledger(cap, whose))
            if counter.spent + counter.reserved + amount > cap.limit:
                raise cap.refusal()
            known[key] = counter.pk
        ids.append(known[key])
    ids = list(dict.fromkeys(ids))  # two caps may share one
    for pk in ids:
        transactions.add_to(SpendingCounter, pk, reserved=amount)
    return {"amount": str(amount), "counters": ids}


def _assume_room(counter_id: str, ceiling: Decimal) -> bool:
    """Make it a premise of this commit, if it still takes any, that the counter is no higher than `ceiling`."""
    # The same commit may settle the last call, and for more than that had reserved.
    unsent = sum(transactions.unsent_additions(SpendingCounter, counter_id).values())
    return transactions.also_assume(_WITH_ROOM(counter_id, ceiling - unsent))


def _create(identity: dict[str, Any], spent: Decimal) -> SpendingCounter:
    return for_update(SpendingCounter.objects.all()).get_or_create(**identity, defaults={"spent": spent})[0]


def settle(reservation: Mapping[str, Any], *, charge: Decimal, release: bool) -> None:
    held = Decimal(reservation["amount"]) if release else 0
    for pk in reservation["counters"]:
        transactions.also_assume(_EXISTING(pk))  # locks them in order, as one statement's writes don't
        transactions.add_to(SpendingCounter, pk, spent=charge, reserved=-held)


def _identity(cap: Cap, whose: dict[str, str]) -> dict[str, Any]:
    """In the order that `_counter` takes them."""
    return {
        "per": cap.per,
        "key": hashlib.sha256("\0".join(whose.values()).encode()).hexdigest(),
        "period": cap.period,
        "starts_on": cap.starts_on(),
    }


def _in_ledger(cap: Cap, whose: dict[str, str]) -> Decimal:
    """What a new counter starts from, so that a cap added in the middle of a period counts all of it."""
    with timezone.override(timezone.get_default_timezone()):
        return ModelCall.objects.filter(**whose).on_days(cap.starts_on()).totals()["known_cost"]
