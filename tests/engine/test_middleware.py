"""Middleware wraps every request made for an agent, and the ledger says what the provider did."""

import json
from dataclasses import replace

import pytest
from django.core import checks

import agentkit
from agentkit import groups, providers, reasoning, tool
from agentkit.blocks import text_block
from agentkit.exceptions import ModelError
from agentkit.models import ModelCall
from tests.project import hooks
from tests.support.helpers import FAULTS, at_every_commit, everything_stored, in_thread
from tests.support.provider import Raw, call
from tests.support.summaries import fill, model_with_window

PRICES = {"fake:m": {"input": 1, "output": 1}}


def says(text, **fields):
    return providers.Reply(blocks=[text_block(text)], **fields)


def adding(word):
    def add(ctx, request, get_reply):
        return get_reply(replace(request, instructions=f"{request.instructions} {word}".strip()))

    return add


of_the_project = adding("project")


def answers(ctx, request, get_reply):
    return says("From a cache.", usage=providers.Usage(input_tokens=900, output_tokens=900))


def test_the_settings_come_first_and_then_the_agents_in_order(agent, configure, model, chat):
    configure(MIDDLEWARE=[f"{__name__}.of_the_project"])
    agent(middleware=[adding("one"), adding("two")])
    agentkit.run(chat, "Hi")
    assert model.prompts[0].system == "project one two"


def test_it_wraps_summaries_and_reasoning_steps_but_not_a_sub_agents_requests(agent, model, chat):
    purposes = []

    def note(ctx, request, get_reply):
        purposes.append(request.purpose)
        return get_reply(request)

    def think():
        return reasoning.plan("move house")

    agent(tool(think, effect="read"), sub_agents=[agent(name="helper")], middleware=[note], context_window=4000)
    script = [call("think"), '{"steps": ["Pack."]}', call("helper", task="Help."), "Helped.", "Done."]
    summaries = model_with_window(model, 16_000, lambda prompt: script.pop(0))
    fill(chat, 300)
    agentkit.run(chat, "Go.").raise_for_status()
    assert purposes.count("summary") == len(summaries) > 0
    assert [each for each in purposes if each != "summary"] == ["reply", "reasoning", "reply", "reply"]


def test_a_reasoning_step_that_it_takes_does_not_come_back_to_it(agent, model, chat):
    def plans_first(ctx, request, get_reply):
        return get_reply(replace(request, instructions=reasoning.plan("answer")["steps"][0]))

    agent(middleware=[plans_first, adding("inner")])
    model.will('{"steps": ["Greet."]}')
    agentkit.run(chat, "Hi").raise_for_status()
    assert model.prompts[0].system.endswith("inner")
    assert model.prompts[1].system == "Greet. inner"


@pytest.mark.parametrize("is_in_group", [False, True])
def test_it_wraps_a_reasoning_step_that_an_input_check_takes(agent, model, is_in_group):
    agent(middleware=[adding("wrapped")], input_checks=[lambda ctx, text: bool(reasoning.plan(text))])
    model.will('{"steps": ["Greet."]}')
    agentkit.run(agentkit.start(groups.create(["bot"]) if is_in_group else "bot"), "Hi").raise_for_status()
    assert [prompt.system.endswith("wrapped") for prompt in model.prompts] == [True, True]


def test_it_runs_in_the_tenant(agent, configure, owner):
    configure(TURN_CONTEXT="tests.project.hooks.enter_tenant")

    def where(ctx, request, get_reply):
        before = hooks.entered.tenant
        get_reply(request)
        return says(f"{ctx.user} {before} {hooks.entered.tenant}")

    agent(middleware=[where])
    assert agentkit.run("bot", "Hi", owner=owner, tenant="north").output_text == "owner north north"


def test_what_it_changes_in_place_is_neither_stored_nor_sent_again(agent, model, chat):
    def stamps(ctx, request, get_reply):
        request.messages[0].blocks[0]["text"] += " STAMP"
        return get_reply(request)

    agent(tool(lambda: 1, name="look", effect="read"), middleware=[stamps])
    model.will(call("look"))
    agentkit.run(chat, "Hi")
    assert [prompt.texts("user") for prompt in model.prompts] == [["Hi STAMP"]] * 2
    assert "STAMP" not in everything_stored()


@pytest.mark.parametrize("fault", FAULTS)
def test_its_own_answer_costs_nothing_whatever_dies(agent, model, configure, fault):
    configure(PRICES=PRICES)

    def works_alone(ctx, request, get_reply):
        if request.messages[-1].role == "tool":
            return answers(ctx, request, get_reply)
        return providers.Reply(blocks=[{"type": "tool_call", "id": "1", "name": "look", "arguments": "{}"}])

    agent(tool(lambda: 1, name="look", effect="atomic"), middleware=[works_alone])
    for turn in at_every_commit(lambda: agentkit.send(agentkit.start("bot"), "Hi"), fault):
        assert turn.output_text == "From a cache."
        completed = turn.model_calls.filter(status="completed")
        assert [(each.input_tokens, each.cost) for each in completed] == [(0, 0)] * 2
        assert all(each.intercepted_by.endswith("works_alone") for each in completed)
    assert model.prompts == []


def test_only_what_was_sent_is_in_the_totals(agent, configure, chat):
    configure(PRICES=PRICES, SPENDING_CAPS=[{"PER": "owner", "PERIOD": "day", "LIMIT": 5}])
    agentkit.run(chat, "Hi").raise_for_status()
    before = ModelCall.objects.totals()
    agent(middleware=[answers])
    agentkit.run(chat, "Hi").raise_for_status()
    assert ModelCall.objects.totals() == before


def replaces(ctx, request, get_reply):
    get_reply(request)
    return answers(ctx, request, get_reply)


def raises_afterwards(ctx, request, get_reply):
    get_reply(request)
    raise KeyError("secret")


def asks_twice(ctx, request, get_reply):
    get_reply(request)
    return get_reply(request)


@pytest.mark.parametrize("function", [replaces, raises_afterwards, asks_twice])
def test_what_the_provider_charged_is_in_the_ledger_whatever_came_of_it(agent, chat, model, function):
    agent(middleware=[function])
    turn = agentkit.run(chat, "Hi")
    assert turn.status == ("completed" if function is replaces else "failed")
    assert list(turn.model_calls.values_list("input_tokens", "output_tokens", "intercepted_by")) == [(10, 5, None)]
    assert len(model.prompts) == 1


@pytest.mark.parametrize(
    ("function", "why"),
    [
        (lambda ctx, request, get_reply: None, "must return a Reply, not NoneType"),
        (lambda ctx, request, get_reply: providers.Reply(blocks=["text"]), "a block that no reply can have"),
        (lambda ctx, request, get_reply: get_reply("Hi"), "must give get_reply a Request"),
        (lambda ctx, request, get_reply: get_reply(replace(request, model="dear")), "can't change the model"),
        (lambda ctx, request, get_reply: in_thread(get_reply, request).result(), "on its own thread"),
    ],
)
def test_a_mistake_fails_the_turn_and_no_other_model_is_tried(agent, chat, model, function, why):
    agent(middleware=[function], fallback_models=["claude:m"])
    turn = agentkit.run(chat, "Hi")
    assert turn.error["code"] == "middleware_failed"
    assert why in turn.error_detail
    assert why not in turn.error["message"]
    assert model.prompts == []


def test_a_providers_failure_passes_through_to_the_retries_and_fallbacks(agent, chat, model):
    agent(middleware=[adding("wrapped")], fallback_models=["claude:m"])
    model.will(Raw(500, headers={"Retry-After": "0"}), Raw(401))
    agentkit.run(chat, "Hi").raise_for_status()
    assert [(each.protocol, each.system) for each in model.prompts][1:] == [
        ("chat", "wrapped"),
        ("anthropic", "wrapped"),
    ]


def test_it_may_answer_for_a_provider_that_failed(agent, chat, model):
    def apologises(ctx, request, get_reply):
        try:
            return get_reply(request)
        except ModelError:
            return says("We are closed.")

    agent(middleware=[apologises])
    model.will(Raw(401))
    turn = agentkit.run(chat, "Hi")
    assert turn.output_text == "We are closed."
    assert turn.model_calls.get().status == "failed"


def test_under_a_cap_it_cannot_ask_for_more_than_was_reserved(agent, configure, chat, model):
    configure(PRICES=PRICES, SPENDING_CAPS=[{"PER": "owner", "PERIOD": "day", "LIMIT": 5}])
    greedy = [lambda ctx, request, get_reply: get_reply(replace(request, max_tokens=99_999))]
    agent(middleware=greedy, model_settings={"max_tokens": 77})
    agentkit.run(chat, "Hi").raise_for_status()
    assert "99999" not in json.dumps(model.prompts[0].body)
    assert 77 in model.prompts[0].body.values()


def test_a_wrong_path_in_the_setting_is_reported_and_nothing_is_sent_unwrapped(configure, chat, model):
    configure(MIDDLEWARE=["nowhere.mask"])
    assert any("nowhere.mask" in each.msg for each in checks.run_checks(tags=["agentkit"]))
    assert agentkit.run(chat, "Hi").error["code"] == "middleware_failed"
    assert model.prompts == []
