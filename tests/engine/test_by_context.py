import pytest

import agentkit
from agentkit import Agent, Approval, ToolContext, groups, tool
from agentkit.exceptions import ConfigurationError, Conflict
from agentkit.testing import assert_not_called
from tests.project import hooks
from tests.support.helpers import drain, fresh, send_for
from tests.support.provider import call


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    def refund(ctx: ToolContext, amount: int):
        paid.append((ctx.tenant, amount))

    return refund


def test_model_and_tools_follow_the_context(agent, model, configure, owner):
    configure(TURN_CONTEXT="tests.project.hooks.enter_tenant")
    agent(
        model=lambda ctx: ctx.user and f"fake:{hooks.entered.tenant}",
        tools=lambda ctx: (tool(lambda: "A", name=name) for name in [f"of_{hooks.entered.tenant}"]),
        sub_agents=[agent(name="child", model=lambda ctx: f"fake:for-{ctx.turn.input}")],
    )
    model.will([call("of_north"), call("of_south"), call("child", task="x")])
    turn = agentkit.run("bot", "hi", tenant="north", owner=owner)
    plain = agentkit.run("bot", "hi", tenant="south")

    assert [(each.body["model"], each.tools) for each in model.prompts] == [
        ("north", ["of_north", "child"]),
        ("for-x", []),
        ("north", ["of_north", "child"]),
        ("m", ["of_south", "child"]),
    ]
    assert turn.model == "fake:north"
    assert [(each.error or {}).get("code") for each in turn.tool_executions.all()] == [None, "unknown_tool", None]
    assert_not_called(plain, "of_north")


def test_a_speaker_in_a_group_has_its_own(agent, model):
    agent(model=lambda ctx: "fake:chosen", tools=lambda ctx: [tool(lambda: "A", name="a")])
    agentkit.run(groups.create(["bot"], manager_config={"manager_type": "round_robin"}), "hi")
    assert model.prompts[0].body["model"] == "chosen"
    assert "a" in model.prompts[0].tools


def test_a_turn_keeps_its_model_after_an_approval_until_a_retry_moves_it(agent, model, refund, owner):
    names = iter(["fake:first", "fake:second"])
    agent(tool(refund, approval=Approval()), model=lambda ctx: next(names))
    model.will(call("refund", amount=5), call("refund", amount=6))
    turn = agentkit.run("bot", "hi", owner=owner)
    agentkit.approve(turn.tool_executions.get(), by=owner)
    drain()
    agentkit.retry(agentkit.cancel(turn), model="claude:third")
    drain()
    agentkit.run(turn.conversation, "again")
    assert [each.body["model"] for each in model.prompts] == ["first", "first", "third", "second"]


def with_currency(amount: int, currency: str):
    raise AssertionError


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize(
    ("change", "status", "code"),
    [
        (lambda refund: {}, "completed", None),
        (lambda refund: None, "failed", "tool_unavailable"),
        (lambda refund: {"function": with_currency}, "failed", "approval_outdated"),
        (lambda refund: {"approval": Approval(permission="desk.approve")}, "awaiting_approval", None),
    ],
)
def test_an_approved_call_runs_if_its_tool_is_still_the_same_and_is_otherwise_refused_or_asked_about_again(
    agent, model, refund, paid, owner, background, change, status, code
):
    def made(function=refund, approval=Approval()):  # noqa: B008
        return [tool(function, name="refund", approval=approval, background=background)]

    offered = made()
    agent(tools=lambda ctx: offered)
    model.will(call("refund", amount=5))
    turn = send_for("north", owner=owner)
    drain()
    offered = [] if change(refund) is None else [tool(lambda: "A", name="new"), *made(**change(refund))]
    agentkit.approve(execution := turn.tool_executions.get(), by=owner)
    drain()

    assert fresh(execution).status == status
    assert (fresh(execution).error or {}).get("code") == code
    assert paid == [("north", 5)] * (status == "completed")
    assert fresh(turn).status == ("waiting" if status == "awaiting_approval" and not background else "completed")


def test_an_approver_can_edit_the_arguments_of_a_chosen_tool_while_it_is_still_chosen(
    agent, model, refund, paid, api, owner
):
    offered = [tool(refund, approval=Approval(editable=["amount"]))]
    agent(tools=lambda ctx: offered if ctx.user == owner else [])
    model.works_through(call("refund", amount=5), "Done.")
    first, second = (agentkit.run("bot", "hi", owner=owner).tool_executions.get() for _ in range(2))

    assert [each["editable"] for each in api.get("/api/approvals/").json()["results"]] == [["amount"]] * 2
    agentkit.approve(first, by=owner, arguments={"amount": 3})
    drain()
    assert paid == [("", 3)]
    offered.clear()
    with pytest.raises(Conflict, match="The tool has changed"):
        agentkit.approve(second, by=owner, arguments={"amount": 3})


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ({"model": lambda ctx: "gpt"}, "misconfigured", "must return \"provider:name\", not 'gpt'"),
        ({"model": lambda ctx: 1 / 0}, "internal_error", "ZeroDivisionError"),
        ({"tools": lambda ctx: None}, "misconfigured", "must return a list, not NoneType"),
        ({"tools": lambda ctx: [print]}, "misconfigured", "Decorate it with @tool"),
        ({"tools": lambda ctx: 1 / 0}, "internal_error", "ZeroDivisionError"),
    ],
)
def test_a_function_that_fails_fails_the_turn_with_the_cause(agent, model, options, code, cause):
    turn = agentkit.run(agent(**options), "hi")
    assert turn.error["code"] == code
    assert cause in turn.error_detail
    assert model.prompts == []


async def asynchronous(ctx):
    return []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tools": tool(lambda: "A", name="a")}, "needs a list as its tools"),
        ({"tools": asynchronous}, "not an async one"),
        ({"model": asynchronous}, "not an async one"),
    ],
)
def test_what_only_looks_like_such_a_function_is_refused_when_it_is_defined(options, cause):
    with pytest.raises(ConfigurationError, match=cause):
        Agent(name="bot", **options)


def test_a_private_tool_that_is_no_longer_chosen_keeps_its_arguments_private(agent, model, owner):
    def note(text: str):
        return "Noted."

    refund = tool(lambda: "Refunded.", name="refund", approval=Approval())
    chosen = [refund, tool(note, private=True)]
    agent(tools=lambda ctx: chosen)
    model.will(call("refund"), call("note", text="This customer may be a fraud."))
    turn = agentkit.run("bot", "hi", tenant="north", owner=owner)
    chosen.pop()
    agentkit.approve(turn.tool_executions.get(), by=owner)
    drain()
    assert turn.tool_executions.get(tool_name="note").error["code"] == "tool_unavailable"
    assert "fraud" not in repr(agentkit.export(owner))
