import json

import pytest

import agentkit
from agentkit import ToolError, tool
from tests.project.desk.models import Effect
from tests.support.helpers import statuses
from tests.support.provider import Call, Reply, call

NASTY = "a\x00b\ud800c \\u0000 😀"
TAMED = "a\ufffdb\ufffdc \\u0000 😀"


@pytest.mark.parametrize("alias", ["chat", "responses", "claude"])
def test_nul_and_lone_surrogates_anywhere(agent, model, alias):
    @tool
    def echo(data: dict[str, str]):
        return [data, {NASTY: NASTY}]

    @tool
    def balk(quietly: bool):
        raise (RuntimeError if quietly else ToolError)(NASTY)

    calls = [
        call("echo", data={NASTY: NASTY}),
        call("balk", quietly=True),
        call("balk", quietly=False),
        Call(NASTY, id=NASTY),
    ]
    model.will(Reply([NASTY], calls), NASTY)
    turn = agentkit.run(
        agent(echo, balk, model=f"{alias}:m", instructions=NASTY), NASTY, title=NASTY, metadata={NASTY: NASTY}
    )

    assert turn.status == "completed"
    assert turn.input == TAMED
    assert turn.output_text == TAMED
    echoed, quiet, loud, unknown = turn.tool_executions.all()
    assert echoed.arguments == {"data": {TAMED: TAMED}}
    assert echoed.result == [{TAMED: TAMED}] * 2
    assert TAMED in quiet.error_detail
    assert loud.error["message"] == TAMED
    assert unknown.tool_name == TAMED
    assert agentkit.run(turn.conversation, "again").status == "completed"


def test_a_surrogate_pair_split_between_chunks_is_joined(model):
    model.will(Reply(["\ud83d", "\ude00"]))
    assert agentkit.run("bot", "hi").output_text == "😀"


@pytest.mark.parametrize(
    "arguments",
    [
        '{"x": NaN}',
        '{"x": 1e999}',
        '{"x": ' + "[" * 40 + "]" * 40 + "}",
        '{"x": ' + "[" * 5000,
        f'{{"x": {"9" * 5000}}}',
    ],
    ids=lambda text: text[:12],
)
def test_arguments_that_no_table_could_hold_are_refused(agent, model, arguments):
    model.will(Call("take", arguments))
    turn = agentkit.run(agent(tool(lambda **_: 1, name="take", schema={"type": "object"})), "hi")
    assert turn.status == "completed"
    assert turn.tool_executions.get().error["code"] == "invalid_arguments"


def circular():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize("value", [object, circular, Effect, lambda: b"\xff", lambda: 10**5000])
def test_a_result_with_no_json_form_is_reported_and_its_effect_not_repeated(agent, model, value):
    runs = []
    model.will(call("get"), call("get"))
    turn = agentkit.run(agent(tool(lambda: runs.append(1) or value(), name="get")), "hi")
    assert turn.status == "completed"
    assert statuses(turn) == ["failed", "failed"]
    assert runs == [1]
    assert "can't be stored as JSON" in turn.tool_executions.first().error_detail
    assert "The tool ran" in model.prompts[1].results[0]


def test_a_long_result_is_cut_for_the_model_and_stored_once(agent, model, configure):
    configure(MAX_RESULT_CHARS=100)
    model.will(call("get"))
    turn = agentkit.run(agent(tool(lambda: "x" * 5000, name="get")), "hi")
    assert model.prompts[1].results == [
        "x" * 100 + "\n[This result was cut: these are the first 100 of its 5000 characters.]"
    ]
    assert len(turn.tool_executions.get().result) == 5000
    assert "xxx" not in json.dumps(list(turn.messages.values_list("blocks")))


def test_a_huge_result_does_not_reach_the_database_whole(agent, model):
    model.will(call("get"))
    turn = agentkit.run(agent(tool(lambda: ["😀" * 1000] * 20_000, name="get")), "hi")
    assert turn.status == "completed"
    assert len(turn.tool_executions.get().result) == 1_000_006
