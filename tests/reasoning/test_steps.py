import json

import pytest

import agentkit
from agentkit import Approval, Budget, reasoning, register, signals, tool
from agentkit.exceptions import InvalidInput, TurnFailed
from agentkit.models import ModelCall, ToolExecution, Turn
from tests.project import celery_app
from tests.support.helpers import Crash, at_every_commit, drain, fresh, recover
from tests.support.provider import Raw, Reply, call


@pytest.fixture(autouse=True)
def add(agent):
    @register
    @tool(effect="read")
    def add(a: int, b: int) -> int:
        return a + b

    return add


def test_plan_gives_at_most_six_steps_retries_and_is_in_the_ledger(model, owner):
    model.will(Raw(500, headers={"Retry-After": "0"}), json.dumps({"steps": list("abcdefgh")}))
    result = reasoning.plan("move house", "by May", model="claude:big", ledger="move", owner=owner)
    assert result == {"steps": list("abcdef"), "model": "claude:big"}
    assert list(ModelCall.objects.values_list("label", "owner")) == [("move", owner.pk)] * 2
    assert "by May" in model.prompts[0].items[0][1]


def test_a_step_can_be_sent_to_celery(model, owner):
    model.will('{"done": false, "critique": "No date."}')
    reasoning.reflect.delay("book", ["booked"], owner=str(owner.pk))
    with celery_app.connection_for_read() as broker:
        message = broker.default_channel.basic_get("celery", no_ack=True)
    args, kwargs, _ = message.payload
    assert celery_app.tasks[message.headers["task"]](*args, **kwargs) == {
        "done": False,
        "critique": "No date.",
        "model": "fake:m",
    }


def test_step_makes_one_valid_decision_and_runs_nothing(model):
    model.will('{"tool": "subtract"}', '{"thought": "t", "tool": "add", "arguments": {"a": 1}}', '{"final": "3"}')
    chosen = reasoning.step("sum", [], ["add"], instructions="Be quick.")
    assert chosen == {"thought": "t", "tool": "add", "arguments": {"a": 1}, "final": None, "model": "fake:m"}
    assert reasoning.step("sum", "1+2=3")["final"] == "3"
    assert ToolExecution.objects.count() == 0
    assert model.prompts[0].system.startswith("Be quick.")


@pytest.mark.parametrize(
    ("reply", "chosen", "fell_back"),
    [
        ('{"route": "Sales ", "reasoning": "r"}', "sales", False),
        ('{"route": "not sales"}', "help", True),
        ("Hmm", "help", True),
    ],
)
def test_route_takes_a_valid_choice_or_says_that_it_fell_back(model, reply, chosen, fell_back):
    model.default = reply
    result = reasoning.route("buy", {"help": "Problems", "sales": "Buying"})
    assert result["route"] == chosen
    assert result["fell_back"] == fell_back


def test_errors_are_raised_and_not_disguised(model):
    with pytest.raises(InvalidInput, match="at least one route"):
        reasoning.route("buy", [])
    with pytest.raises(InvalidInput, match="Did you mean 'add'"):
        reasoning.run_tool("ad", {})
    model.will(Raw(401))
    with pytest.raises(TurnFailed, match="authentication_failed"):
        reasoning.route("buy", ["a"])


def test_compress_history(model):
    assert [reasoning.compress_history(empty) for empty in ([], "", " ")] == ["", "", ""]
    assert model.prompts == []
    model.will("one two three four")
    assert reasoning.compress_history(["a long story"], max_words=3) == "one two three"


def test_run_tool_validates_records_and_cannot_get_round_an_approval(model, owner, staff):
    assert reasoning.run_tool("add", {"a": 1, "b": "2"})["result"] == 3
    assert reasoning.run_tool("add", {"a": 1})["error"]["code"] == "invalid_arguments"
    runs = []
    register(tool(lambda: runs.append(1), name="refund", approval=Approval(permission="desk.approve")))
    result = reasoning.run_tool("refund", {}, owner=owner)
    assert result["status"] == "awaiting_approval"
    assert runs == []
    execution = agentkit.approve(ToolExecution.objects.get(pk=result["execution"]), by=staff)
    drain()
    assert fresh(execution.turn).status == "completed"
    assert runs == [1]
    assert model.prompts == []


def test_loop_gives_its_steps_and_why_it_stopped(model):
    adding = Reply(["I must add."], [call("add", a=1, b=2)])
    model.will(adding, "It is 3.")
    result = reasoning.loop("1+2?", ["add"], instructions="Be exact.")
    step = {"thought": "I must add.", "tool": "add", "arguments": {"a": 1, "b": 2}, "observation": "3"}
    assert result == {"answer": "It is 3.", "steps": [step], "stopped": "final", "turn": result["turn"]}
    assert Turn.objects.get().options["definition"]["instructions"] == model.prompts[0].system == "Be exact."

    model.default = adding
    result = reasoning.loop("1+2?", ["add"], max_steps=2)
    assert result["answer"] == "3"
    assert result["steps"] == [step, step]
    assert result["stopped"] == "max_steps"


def test_steps_given_as_tools_are_children_that_count_against_the_root(agent, model, chat, api):
    agent(reasoning.plan, reasoning.reflect, reasoning.route, budget=Budget(tokens=60))
    model.will(call("plan", goal="g"), '{"steps": ["a"]}', call("reflect", goal="g"), '{"done": true}')
    turn = agentkit.run(chat, "hi")
    assert [each.result.get("steps") or each.result["done"] for each in turn.tool_executions.all()] == [["a"], True]
    assert turn.error["code"] == "budget_tokens"
    assert model.prompts[0].tools == ["plan", "reflect", "route"]
    children = api.get(f"/api/turns/{turn.pk}/tree/").json()["children"]
    assert [each["agent"] for each in children] == ["agentkit-plan", "agentkit-reflect"]
    assert api.get(f"/api/turns/{children[1]['id']}/").status_code == 404  # its input may hold private results


def test_an_agent_can_plan_first_and_a_crash_does_not_make_it_plan_twice(agent, model):
    agent(toolkits=[reasoning.Planning()])
    model.default = lambda prompt: '{"steps": ["Look", "Answer"]}' if prompt.system else prompt.items[0][1]
    for turn in at_every_commit(lambda: agentkit.send(agentkit.start("bot"), "hi"), "crash-after"):
        assert turn.output_text.endswith("1. Look\n2. Answer")
        assert turn.children.count() == 1


def test_an_agent_can_reflect_before_it_finishes_but_is_not_failed_by_its_critic(agent, model):
    bot = agent(toolkits=[reasoning.Reflection()])
    model.will("Draft.", '{"done": false, "critique": "Add the date."}', "Friday.", '{"done": true}')
    assert agentkit.run(bot, "When?").output_text == "Friday."
    assert "Add the date." in model.prompts[2].items[-1][1]
    model.default = lambda prompt: '{"done": false}' if prompt.system else "My best."
    assert agentkit.run(bot, "When?").output_text == "My best."


def test_a_tool_that_is_run_again_after_a_crash_does_not_repeat_its_run_tool(agent, model, chat):
    mails = []
    runs = []
    register(tool(lambda: mails.append(1), name="mail"))

    @tool(effect="idempotent")
    def notify():
        runs.append(reasoning.run_tool("mail", {})["status"])
        if len(runs) == 1:
            raise Crash

    agent(notify)
    model.will(call("notify"))
    agentkit.send(chat, "hi")
    with pytest.raises(Crash):
        drain()
    recover()
    assert mails == [1]
    assert runs == ["completed", "completed"]


def test_nested_tools_obey_the_depth_and_keep_their_errors_from_the_owner(agent, model, chat, api):
    levels = []

    @register
    @tool
    def deeper():
        levels.append(1)
        reasoning.run_tool("deeper", {})
        raise agentkit.ToolError("SECRET")

    agent(tool(lambda: reasoning.run_tool("deeper", {})["status"], name="begin"))
    model.will(call("begin"))
    tree = api.get(f"/api/turns/{agentkit.run(chat, 'hi').pk}/tree/")
    assert len(levels) == 3
    assert tree.json()["children"][0]["error"]["code"] == "tool_error"
    assert "SECRET" not in tree.text


def test_a_step_can_be_called_by_a_receiver_of_turn_finished(chat):
    titles = []

    def entitle(turn, **_):
        if turn.agent_name == "bot":
            titles.append(reasoning.compress_history(turn.messages.all()))

    signals.turn_finished.connect(entitle)
    try:
        agentkit.run(chat, "hi")
    finally:
        signals.turn_finished.disconnect(entitle)
    assert titles == ["Done."]
