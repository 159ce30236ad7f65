import threading
from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import connection, transaction
from pydantic import BaseModel, field_serializer, field_validator

import agentkit
from agentkit import Budget, providers, tool
from agentkit.exceptions import LimitExceeded
from agentkit.models import Conversation, ModelCall, SpendingCounter
from agentkit.tasks import advance_turn
from tests.conftest import person
from tests.support.helpers import at_commit, at_once, drain, eventually, fresh, in_thread, recover
from tests.support.provider import Raw, Reply, call

# With these, a call reserves $0.60, and the usual reply costs $0.05.
PRICES = {name: {"input": "0", "output": "10000"} for name in ("fake:m", "claude:m")}
SETTINGS = {"max_tokens": 60}
one = tool(lambda: 1, name="one", effect="read")


@pytest.fixture
def capped(configure, agent):
    configure(PRICES=PRICES, SPENDING_CAPS=[{"PER": "owner", "PERIOD": "day", "LIMIT": "1"}])
    return agent(model_settings=SETTINGS)


def counter():
    return SpendingCounter.objects.values_list("spent", "reserved").get()


def test_cached_and_reasoning_tokens_are_kept_apart_and_not_counted_twice(model, configure):
    configure(PRICES={"fake:m": {"input": "2", "cached_input": "0.5", "cache_write": "3", "output": "10"}})
    usage = {
        "prompt_tokens": 1000,
        "completion_tokens": 100,
        "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 100},
        "completion_tokens_details": {"reasoning_tokens": 40},
    }
    model.will(Raw(200, {"choices": [{"message": {"content": "ok"}}], "usage": usage}))
    turn = agentkit.run("bot", "hi")
    assert turn.cost == turn.model_calls.get().cost == Decimal(300 * 2 + 300 + 100 * 3 + 100 * 10) / 10**6
    assert turn.usage == {
        "input_tokens": 1000,
        "output_tokens": 100,
        "cached_input_tokens": 600,
        "cache_write_tokens": 100,
        "reasoning_tokens": 40,
    }


def test_a_known_vendors_price_needs_no_setting(agent, model, configure):
    configure(PROVIDERS={"openai": {"BASE_URL": model.url, "API_KEY": "key"}})
    model.will(Reply(["ok"], usage=(1000, 1000)))
    assert agentkit.run(agent(model="openai:gpt-4o-mini"), "hi").cost == Decimal("0.00075")
    assert agentkit.run(agent(model="openai:no-such-model"), "hi").cost is None


def test_totals_roll_up_and_an_unknown_cost_is_never_zero(agent, model, configure, chat):
    configure(PRICES=PRICES)
    agent(one)
    model.will(Raw(500, headers={"Retry-After": "0"}), call("one"))
    turn = agentkit.run(chat, "hi")
    assert turn.cost == Decimal("0.1")
    assert turn.totals()["cost"] == Decimal("0.1")
    assert turn.totals()["calls"] == 3

    model.will(Reply(calls=[call("one")], usage=None))
    assert agentkit.run(chat, "hi").cost is None
    totals = chat.totals()
    assert totals["cost"] is None
    assert totals["known_cost"] == Decimal("0.15")
    assert totals["usage"]["output_tokens"] == 15


def test_a_cost_budget_holds_across_retries(agent, model, configure):
    configure(PRICES=PRICES)
    model.default = call("one")
    turn = agentkit.run(agent(one, budget=Budget(cost="0.12")), "hi")
    agentkit.retry(turn)
    drain()
    assert fresh(turn).error["code"] == "budget_cost"
    assert len(model.prompts) == 3


def test_with_room_for_one_call_twenty_concurrent_turns_make_one(capped, model, owner):
    model.default = Reply(["ok"], usage=(0, 60))
    turns = [agentkit.send(agentkit.start("bot", owner=owner), "hi") for _ in range(20)]
    at_once([lambda turn=turn: advance_turn(turn.pk) for turn in turns])
    assert sorted(str((fresh(turn).error or {}).get("code")) for turn in turns) == ["None"] + ["spending_cap"] * 19
    assert len(model.prompts) == 1
    assert counter() == (Decimal("0.6"), 0)


@pytest.mark.parametrize("name", ["one", "unknown"])  # the next call opens in the tool's commit, or in the reply's
@pytest.mark.parametrize(("tokens", "requests"), [(50, 2), (51, 1), (200, 1)])
def test_the_next_call_is_made_only_if_it_fits_beside_what_the_last_really_cost(
    agent, configure, model, owner, name, tokens, requests
):
    configure(PRICES=PRICES, SPENDING_CAPS=[{"PER": "owner", "PERIOD": "day", "LIMIT": "0.75"}])
    model.will(Reply(calls=[call(name)], usage=(0, tokens)))
    turn = agentkit.run(agent(one, model_settings={"max_tokens": 25}), "hi", owner=owner)
    assert len(model.prompts) == requests
    assert (turn.error or {}).get("code") == (None if requests == 2 else "spending_cap")
    assert counter() == (turn.model_calls.totals()["known_cost"], 0)


@pytest.mark.parametrize("hook", [field_validator, field_serializer])
def test_a_reply_is_charged_even_if_the_output_type_raises(capped, agent, model, owner, hook):
    class Answer(BaseModel):
        size: str
        look_up = hook("size")(lambda size: {}[size])

    model.will('{"size": "XL"}')
    turn = agentkit.run(agent(model_settings=SETTINGS, output=Answer), "hi", owner=owner)
    assert turn.status == "failed"
    assert turn.error["code"] == "internal_error"
    assert turn.model_calls.get().cost == Decimal("0.05")
    assert counter() == (Decimal("0.05"), 0)


@pytest.mark.skipif(connection.vendor == "sqlite", reason="its one lock makes every writer wait")
@pytest.mark.parametrize("deleted", ["owner", "conversations"])
def test_a_deletion_that_cancels_a_turn_does_not_hold_up_others_under_the_same_cap(configure, agent, model, deleted):
    configure(PRICES=PRICES, SPENDING_CAPS=[{"PER": "tenant", "PERIOD": "day", "LIMIT": "5"}])
    bot = agent(model_settings=SETTINGS)
    gate = threading.Event()
    model.will(Reply(["Never"], before={0: gate}), "Done.")
    leaver = person("leaver")
    worker = in_thread(advance_turn, agentkit.send(agentkit.start(bot, owner=leaver, tenant="acme"), "Hi").pk)
    eventually(lambda: model.prompts)

    with transaction.atomic():
        (leaver if deleted == "owner" else Conversation.objects.all()).delete()
        assert in_thread(lambda: agentkit.run(bot, "Hi", tenant="acme")).result(10).output_text == "Done."
    assert counter()[1] == 0
    gate.set()
    worker.result(30)
    assert counter()[1] == 0


def test_a_cap_refuses_new_turns_until_the_next_day_whatever_is_deleted(capped, model, owner, chat):
    model.will(Reply(["ok"], usage=(0, 60)))
    agentkit.run(chat, "hi")
    chat.delete()
    with pytest.raises(LimitExceeded, match=r"cap of \$1 a day"):
        agentkit.run("bot", "hi", owner=owner)
    assert agentkit.run("bot", "hi", owner=person("other")).status == "completed"

    for row in SpendingCounter.objects.all():
        row.write(starts_on=row.starts_on - timedelta(days=1))
    ModelCall.objects.update(created_at=row.created_at - timedelta(days=1))
    assert agentkit.run("bot", "hi", owner=owner).status == "completed"


def test_a_cap_added_later_counts_what_the_period_has_already_cost(agent, configure, model):
    configure(PRICES=PRICES)
    model.will(Reply(["ok"], usage=(0, 60)))
    agentkit.run(agent(model_settings=SETTINGS), "hi", tenant="acme")
    configure(SPENDING_CAPS=[{"PER": "tenant", "PERIOD": "month", "LIMIT": "1"}])
    with pytest.raises(LimitExceeded):
        agentkit.run("bot", "hi", tenant="acme")
    assert agentkit.run("bot", "hi", tenant="ACME").status == "completed"


def test_a_dead_workers_reservation_is_released(capped, chat):
    turn = agentkit.send(chat, "hi")
    with at_commit(2, "crash-after"):
        drain()
    assert counter() == (0, Decimal("0.6"))
    recover()
    assert fresh(turn).status == "completed"
    assert counter() == (Decimal("0.05"), 0)


def test_a_cancelled_call_keeps_its_tokens_and_is_charged(capped, model, chat):
    model.will(Reply(["a", "b"], before={3: threading.Event()}))
    turn = agentkit.send(chat, "hi", model="claude:m")
    worker = in_thread(drain)
    eventually(lambda: turn.model_calls.filter(draft__isnull=False).exists())
    agentkit.cancel(turn)
    worker.result(10)
    assert turn.model_calls.get().status == "cancelled"
    assert turn.model_calls.get().input_tokens == 10
    assert fresh(turn).usage["input_tokens"] == 10
    assert counter() == (Decimal("0.6"), 0)


@pytest.mark.parametrize("stop", [agentkit.cancel, lambda turn: turn.conversation.delete()])
def test_no_other_call_takes_the_room_of_a_stopped_one_before_its_worker_has_billed_it(capped, agent, owner, stop):
    has_replied = threading.Event()
    may_go_on = threading.Event()

    def slow(ctx, request, get_reply):
        reply = get_reply(request)
        has_replied.set()
        may_go_on.wait(30)
        return reply

    turn = agentkit.send(agentkit.start(agent(model_settings=SETTINGS, middleware=[slow]), owner=owner), "hi")
    worker = in_thread(drain)
    has_replied.wait(30)
    stop(turn)
    with pytest.raises(LimitExceeded):
        agentkit.send(agentkit.start("bot", owner=owner), "hi")
    may_go_on.set()
    worker.result(30)
    assert counter() == (Decimal("0.6"), 0)


@pytest.mark.parametrize("is_sent", [True, False])
def test_a_cancelled_call_in_which_the_model_wrote_nothing_gives_its_room_back(capped, agent, model, owner, is_sent):
    meanwhile = []

    def cancelling(ctx, request, get_reply):
        in_thread(agentkit.cancel, ctx.turn).result(10)
        meanwhile.append(counter())
        return get_reply(request) if is_sent else providers.Reply(blocks=[{"type": "text", "text": "Cached."}])

    model.will(Raw(500))
    turn = agentkit.run(agent(model_settings=SETTINGS, middleware=[cancelling]), "hi", owner=owner)
    assert turn.status == "cancelled"
    assert meanwhile == [(Decimal("0.6"), 0)]
    assert counter() == (0, 0)


def test_under_a_cap_an_unpriced_fallback_is_refused_naming_the_setting(capped, agent, model, owner):
    model.will(Raw(401))
    turn = agentkit.run(agent(model_settings=SETTINGS, fallback_models=["fake:other"]), "hi", owner=owner)
    assert turn.error["code"] == "unpriced_model"
    assert len(model.prompts) == 1
    assert counter() == (0, 0)
    assert 'AGENTKIT["PRICES"]["fake:other"]' in turn.error["message"]


def test_under_a_cap_every_reply_has_a_limit(capped, agent, model, owner, configure):
    configure(PRICES={"fake:m": {"input": "1", "output": "1"}})
    agentkit.run(agent(), "hi", owner=owner)
    assert model.prompts[0].body["max_tokens"] == 8192
