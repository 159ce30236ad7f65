"""What a price depends on besides the tokens, and what is reserved for it under a cap."""

from decimal import Decimal

import pytest

import agentkit
from agentkit.models import SpendingCounter
from tests.support import wire
from tests.support.provider import Raw, Reply

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("vendors")]

OK = Reply(["ok"], usage=(1000, 1000))


def with_usage(body, **usage):
    return Raw(200, {**body, "usage": body["usage"] | usage})


@pytest.fixture
def cap(configure):
    return lambda limit: configure(SPENDING_CAPS=[{"PER": "owner", "PERIOD": "day", "LIMIT": limit}])


@pytest.mark.parametrize(
    ("asked", "served", "cost"),
    [("auto", "priority", "0.0225"), ("priority", "default", "0.01125"), ("priority", None, "0.0225")],
)
def test_the_tier_that_was_served_sets_the_price(agent, model, asked, served, cost):
    model.will(Raw(200, wire.responses_body(OK) | {"service_tier": served}))
    assert agentkit.run(agent(model="openai:gpt-5", model_settings={"service_tier": asked}), "hi").cost == Decimal(cost)


def test_claudes_fast_mode_and_hour_long_cache_cost_more(model):
    body = wire.anthropic_body(OK)
    hour = {"cache_creation_input_tokens": 1000, "cache_creation": {"ephemeral_1h_input_tokens": 400}}
    model.will(with_usage(body, speed="fast"), with_usage(body, **hour))
    assert agentkit.run("bot", "hi", model="anthropic:claude-opus-4-8").cost == Decimal("0.06")
    per_million = 1000 * 3 + 1000 * 15 + 600 * Decimal("3.75") + 400 * 6
    assert agentkit.run("bot", "hi", model="anthropic:claude-sonnet-4-5").cost == per_million / 10**6


@pytest.mark.parametrize(
    ("name", "usage", "cost"),
    [
        ("openrouter:new/model:nitro", {"cost": 0.000669}, Decimal("0.000669")),
        ("openrouter:m", {"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 20}}, 21),
        ("openrouter:anthropic/claude-sonnet-4.5:nitro", {}, Decimal("0.018")),
        ("openrouter:m", {"cost": -1}, None),
        ("openrouter:m", {"cost": float("nan")}, None),
        ("openrouter:priced", {"cost": 1}, Decimal("0.002")),
        ("fake:m", {"cost": 1}, None),
    ],
)
def test_openrouters_own_figure_is_used_unless_the_project_has_a_price(model, configure, name, usage, cost):
    configure(PRICES={"openrouter:priced": {"input": "1", "output": "1"}})
    model.will(with_usage(wire.chat_body(OK), **usage))
    turn = agentkit.run("bot", "hi", model=name)
    assert turn.status == "completed"
    assert turn.cost == cost


def test_a_dearer_tier_is_reserved_for(agent, owner, cap):
    cap("0.12")  # 8,192 tokens of reply cost $0.08, or twice that
    turn = agentkit.run(agent(model="openai:gpt-5", model_settings={"service_tier": "priority"}), "hi", owner=owner)
    assert turn.error["code"] == "spending_cap"
    assert agentkit.run(agent(model="openai:gpt-5"), "hi", owner=owner).status == "completed"


def test_under_a_cap_a_thinking_budget_is_added_to_the_limit_and_reserved(agent, model, owner, configure, cap):
    configure(PRICES={"claude:m": {"input": "0", "output": "1"}})
    cap("1")
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 10_000}}
    turn = agentkit.run(agent(model="claude:m", model_settings=thinking), "hi", owner=owner)
    assert model.prompts[0].body["max_tokens"] == 18_192
    assert Decimal(turn.model_calls.get().reservation["amount"]) == Decimal("0.018192")


@pytest.mark.parametrize(("limit", "sent"), [("5", 32_000), ("0.5", 8192)])
def test_a_model_that_thinks_by_default_gets_more_room_where_the_cap_has_it(model, owner, cap, limit, sent):
    cap(limit)
    agentkit.run("bot", "hi", owner=owner, model="anthropic:claude-opus-5")
    assert model.prompts[0].body["max_tokens"] == sent


def test_a_malformed_reply_is_charged_what_it_cost(model, owner, configure, cap):
    configure(PRICES={"fake:m": {"input": "0", "output": "1"}}, MODEL_RETRIES=0)
    cap("1")
    model.will(Reply(["Let me"], reason="MALFORMED_FUNCTION_CALL"))
    turn = agentkit.run("bot", "hi", owner=owner)
    assert turn.cost == SpendingCounter.objects.get().spent == Decimal("0.000005")
