import time
from datetime import timedelta

import pytest

import agentkit
from agentkit import Agent, Budget, tool
from agentkit.exceptions import ConfigurationError
from agentkit.models import Turn
from agentkit.testing import fast_forward
from tests.support.helpers import FAULTS, at_every_commit, drain, fresh, recover, send_for
from tests.support.provider import Raw, Reply, call
from tests.support.troubles import parked_for

DOWN = Raw(503, headers={"Retry-After": "0"})
BAD_KEY = Raw(401)
FILTERED = Raw(400, {"error": {"code": "content_filter"}})


@pytest.fixture(autouse=True)
def _patient(agent, configure):
    configure(MODEL_RETRIES=1)
    agent(outage_timeout=timedelta(minutes=10), fallback_models=["chat:spare"])


def asked(model):
    return " ".join(prompt.body["model"] for prompt in model.prompts)


def test_a_turn_parks_while_every_model_is_down_asks_each_once_a_round_and_then_goes_on(model):
    model.default = DOWN
    turn = send_for("north")
    drain()
    assert fresh(turn).timeline[-1]["reason"] == "outage"
    assert asked(model) == "m m spare spare"
    fast_forward(120)
    assert asked(model) == "m m spare spare m spare"
    model.default = "Back."
    fast_forward(120)
    assert fresh(turn).output_text == "Back."
    assert fresh(turn).outage_since is None


def test_it_fails_with_the_providers_error_when_the_time_is_up_and_a_retry_has_all_of_it_again(model):
    model.default = DOWN
    turn = send_for("north")
    fast_forward(599)
    assert parked_for(fresh(turn)) <= 1
    fast_forward(1)
    assert fresh(turn).error["code"] == "provider_unavailable"
    agentkit.retry(turn)
    drain()
    assert fresh(turn).status == "waiting"


def test_without_a_timeout_it_fails_at_once(agent, model):
    model.default = DOWN
    assert agentkit.run(agent(), "hi").error["code"] == "provider_unavailable"


def test_turns_that_failed_together_come_back_spread_over_several_sweeps(agent, model, configure):
    configure(MODEL_RETRIES=0)
    agent(outage_timeout=600)
    model.default = Raw(429, headers={"Retry-After": "30"})
    for _ in range(20):
        send_for("north")
    drain()
    waits = [parked_for(turn) for turn in Turn.objects.all()]
    assert 30 < min(waits) < max(waits) <= 90
    assert max(waits) - min(waits) > 15


@pytest.mark.parametrize(
    ("steps", "ending"),
    [
        ([BAD_KEY, BAD_KEY], "authentication_failed"),
        ([DOWN, DOWN, FILTERED], "content_filter"),
        ([DOWN, DOWN, BAD_KEY, "The first is back."], None),
        ([BAD_KEY, DOWN, DOWN, BAD_KEY, "The spare is back."], None),
        ([DOWN, DOWN, DOWN, DOWN, BAD_KEY, BAD_KEY], "authentication_failed"),
    ],
)
def test_it_waits_only_for_what_may_come_back(model, steps, ending):
    model.will(*steps)
    turn = send_for("north")
    fast_forward(120)
    assert fresh(turn).has_ended
    assert (fresh(turn).error or {}).get("code") == ending
    assert len(model.prompts) == len(steps)


def test_a_second_outage_after_a_reply_has_its_own_timeout_and_retries(agent, model):
    agent(tool(lambda: "A", name="a"), outage_timeout=100)
    model.will(DOWN, DOWN, call("a"), DOWN, DOWN)
    turn = send_for("north")
    fast_forward(100)
    assert fresh(turn).status == "waiting"
    assert len(model.prompts) == 5


def test_rounds_of_timeouts_dont_use_up_the_turns_own_time(agent, model, configure):
    configure(MODEL_RETRIES=0, PROVIDERS=model.settings(TIMEOUT=0.05))
    agent(outage_timeout=3600, budget=Budget(seconds=60))
    model.default = Reply(["Late."], delay=5)
    turn = send_for("north")
    drain()
    left = fresh(turn).seconds_left
    fast_forward(120)
    assert len(model.prompts) == 2
    assert fresh(turn).seconds_left == left


def test_an_outage_during_a_summary_is_waited_out_too(agent, model):
    chat = agentkit.start(agent(outage_timeout=600, context_window=1000))
    for _ in range(6):
        agentkit.add_message(chat, "word " * 150)
    model.will(DOWN, DOWN)
    turn = agentkit.send(chat, "hi")
    drain()
    assert fresh(turn).status == "waiting"
    fast_forward(120)
    assert fresh(turn).status == "completed"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_any_commit_loses_no_turn(agent, model, configure, fault):
    configure(MODEL_RETRIES=0)
    agent(outage_timeout=timedelta(days=1), fallback_models=["chat:spare"])

    def begin():
        model.default = DOWN
        return send_for("north")

    for turn in at_every_commit(begin, fault):
        assert turn.timeline[-1]["reason"] == "outage"
        model.default = "Back."
        recover()
        assert fresh(turn).output_text == "Back."


@pytest.mark.parametrize("timeout", [0, -1, "60", True, float("nan"), timedelta(days=2)])
def test_a_bad_timeout_is_refused(timeout):
    with pytest.raises(ConfigurationError, match="up to a day, as its outage_timeout"):
        Agent(name="bot", outage_timeout=timeout)


def test_a_long_retry_after_keeps_a_turn_no_longer_than_its_timeout(model):
    model.default = Raw(503, headers={"Retry-After": "900"})
    turn = send_for("north")
    drain()
    assert 590 < parked_for(fresh(turn)) < 601
    fast_forward(timedelta(seconds=601))
    assert fresh(turn).error["code"] == "provider_unavailable"


def test_time_that_its_first_attempts_take_does_not_count_against_the_timeout(agent, model):
    def slowly_down(prompt):
        time.sleep(0.3)
        return DOWN

    agent(outage_timeout=0.2)
    model.will(DOWN, slowly_down)
    turn = send_for("north")
    drain()
    assert fresh(turn).status == "waiting"
