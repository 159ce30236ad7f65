"""Once a call's outcome is unknown, nothing in its tree of turns makes the same call again."""

import threading
import uuid
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

import agentkit
from agentkit import Agent, Approval, reasoning, tool
from agentkit.exceptions import OutcomeUnknown
from agentkit.models import ToolExecution
from agentkit.tasks import advance_turn
from tests.support.helpers import Crash, assert_sound, drain, fresh, in_thread, queued, recover, statuses
from tests.support.provider import call


@pytest.fixture
def paid():
    return []


def lose_the_outcome():
    raise OutcomeUnknown("The bank did not answer.")


@pytest.fixture(params=[lose_the_outcome, object], ids=["interrupted", "unreadable result"])
def pay(request, paid):
    """A tool that pays, and can't say so."""

    def pay(amount: Decimal, currency: str = "EUR"):
        paid.append(amount)
        return request.param()

    return tool(pay)


def by_task(model, **plans):
    """Each turn, known by its input, works through its own plan."""

    def reply(prompt):
        plan = [*plans[next(text for role, text in prompt.items if role == "user")], "Done."]
        step = plan[len(prompt.results)] if len(prompt.results) < len(plan) else "Done."
        return step() if callable(step) else step

    model.default = reply


def codes():
    return [each.error["code"] for each in ToolExecution.objects.filter(tool_name="pay").order_by("completed_at")]


def test_a_sibling_that_is_already_running_is_refused(agent, model, chat, pay, paid):
    is_asking = threading.Event()
    first_has_paid = threading.Event()

    def later():
        is_asking.set()
        assert first_has_paid.wait(30)
        return call("pay", amount="10.00", currency="EUR")

    agent(sub_agents=[Agent(name="helper", tools=[pay])])
    by_task(model, hi=[[call("helper", task="A"), call("helper", task="B")]], A=[call("pay", amount=10)], B=[later])
    turn = agentkit.send(chat, "hi")
    advance_turn(*queued())
    second = in_thread(advance_turn, turn.children.get(input="B").pk)
    assert is_asking.wait(30)
    advance_turn(turn.children.get(input="A").pk)
    first_has_paid.set()
    second.result(30)
    drain()

    assert paid == [10]
    assert codes()[1] == "repeated_call"
    assert fresh(turn).status == "completed"
    assert_sound()


def test_a_parent_is_refused_after_its_child_and_a_child_after_its_parent(agent, model, pay, paid):
    agent(pay, sub_agents=[Agent(name="helper", tools=[pay])])
    by_task(
        model,
        hi=[call("pay", amount=1), call("helper", task="A"), call("pay", amount=2)],
        A=[call("pay", amount=1), call("pay", amount=2)],
    )
    agentkit.run("bot", "hi")
    assert paid == [1, 2]
    assert codes()[1::2] == ["repeated_call"] * 2


def test_a_turn_is_refused_after_its_own_nested_run(agent, model, pay, paid):
    agentkit.register(pay)
    agent(pay, tool(lambda: reasoning.run_tool("pay", {"amount": 10})["status"], name="settle"))
    model.will([call("settle"), call("pay", amount=10)], call("settle"))
    agentkit.run("bot", "hi")
    assert paid == [10]
    assert codes()[1:] == ["repeated_call"] * 2


def test_an_approved_call_is_refused_if_its_sibling_fell_into_doubt_while_it_waited(agent, model, staff, pay, paid):
    guarded = tool(pay.function, approval=Approval(permission="desk.approve"))
    agent(sub_agents=[Agent(name="helper", tools=[guarded])])
    refund = [call("pay", amount=10)]
    by_task(model, hi=[[call("helper", task="A"), call("helper", task="B")]], A=refund, B=refund)
    agentkit.send(agentkit.start("bot"), "hi")
    drain()
    for execution in ToolExecution.objects.awaiting_decision():
        agentkit.approve(execution, by=staff)
    drain()
    assert paid == [10]
    assert codes()[1] == "repeated_call"


def test_a_call_that_completed_may_be_repeated_by_a_sibling(agent, model, paid):
    agent(sub_agents=[Agent(name="helper", tools=[tool(lambda: paid.append(10), name="pay")])])
    by_task(model, hi=[[call("helper", task="A"), call("helper", task="B")]], A=[call("pay")], B=[call("pay")])
    agentkit.run("bot", "hi")
    assert paid == [10, 10]


class Line(BaseModel):
    price: Decimal
    count: int = Field(1, alias="howMany")
    reference: uuid.UUID = Field(default_factory=uuid.uuid4)


class Order(BaseModel):
    line: Line = Field(default_factory=lambda: Line(price=5))


@pytest.mark.parametrize(
    ("hint", "first", "second", "is_repeat"),
    [
        (float, 10, "10.0", True),
        (set[int], [1, 2], [2, 1, 1], True),
        (dict[str, Decimal], {"a": 1, "b": 2}, {"b": "2.0", "a": 1}, True),
        (list[Line], [{"price": 5}], [{"price": "5.00", "howMany": 1}], True),
        (list[Line], [{"price": 5}], [{"price": 5, "howMany": 2}], False),
        (Line, {"price": 5}, {"price": 5, "retry": True}, True),
        (Order, {}, {"line": {"price": 5}}, True),
        (Order, {}, {"line": {"price": 6}}, False),
        (set[int], [2, 1], [3, 1], False),
        (Annotated[str, AfterValidator(lambda text: text.split())], "A1 A2", "A1 A3", False),
        (dict[str, int], {"a": 1}, {"a": 1, "b": 2}, False),
        (Annotated[int, Field(alias="what")], 1, 2, False),
        (Annotated[int, Field(alias="what")], 1, "1", True),
        (str, "007", "7", False),
    ],
)
def test_a_repeat_is_known_by_its_normalised_arguments(agent, model, hint, first, second, is_repeat):
    def pay(value: hint, reference: Annotated[uuid.UUID, Field(default_factory=uuid.uuid4)]):
        lose_the_outcome()

    name = next(iter(tool(pay).spec()["parameters"]["properties"]))
    model.will(call("pay", **{name: first}), call("pay", **{name: second}))
    turn = agentkit.run(agent(tool(pay)), "hi")
    assert statuses(turn) == ["interrupted", "failed" if is_repeat else "interrupted"]


@pytest.mark.parametrize(
    ("function", "rule"),
    [
        (lambda **arguments: lose_the_outcome(), {"default": "EUR"}),
        (lambda **arguments: lose_the_outcome(), {"$ref": "#/$defs/currency"}),
        (lambda currency="EUR": lose_the_outcome(), {}),
    ],
)
def test_a_schema_tools_default_spelt_out_is_the_same_call(agent, model, function, rule):
    schema = {"type": "object", "properties": {"currency": {"type": "string", **rule}}}
    schema["$defs"] = {"currency": {"default": "EUR"}}
    model.will(call("pay"), call("pay", currency="EUR"), call("pay", currency="USD"))
    agentkit.run(agent(tool(function, name="pay", schema=schema)), "hi")
    assert codes() == ["outcome_unknown", "repeated_call", "outcome_unknown"]


def test_an_idempotent_call_that_began_and_cannot_be_run_again_is_interrupted(agent, model, chat):
    def before(amount: int):
        raise Crash

    def after(cents: int):
        raise AssertionError

    agent(tool(before, name="pay", effect="idempotent"))
    model.will(call("pay", amount=1))
    turn = agentkit.send(chat, "hi")
    with pytest.raises(Crash):
        drain()
    agent(tool(after, name="pay", effect="idempotent"))
    recover()
    assert statuses(turn) == ["interrupted"]
