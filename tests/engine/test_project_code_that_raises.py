"""Whatever the project's code raises, and wherever, the turn's record stays true."""

from contextlib import contextmanager
from functools import partial

import pytest
from celery.exceptions import SoftTimeLimitExceeded
from django.db import transaction
from django.db.models import Value
from django.db.models.expressions import RawSQL
from pydantic import BaseModel, field_validator

import agentkit
from agentkit import Approval, signals, tool
from tests.project.desk.models import Effect
from tests.support.helpers import assert_sound, drain, fresh, recover, statuses
from tests.support.provider import call


@contextmanager
def in_a_transaction(turn):
    """As for row-level security."""
    with transaction.atomic():
        yield


@pytest.fixture(params=["no context", "an atomic context"])
def any_context(request, configure):
    if request.param == "an atomic context":
        configure(TURN_CONTEXT=f"{__name__}.in_a_transaction")


@pytest.mark.slow
@pytest.mark.parametrize("place", ["check", "when", "argument", "output", "instructions"])
def test_a_soft_time_limit_in_the_projects_code_is_a_crash(any_context, agent, model, chat, place):
    strikes = [SoftTimeLimitExceeded()]

    def passing(here, value):
        if here == place and strikes:
            raise strikes.pop()
        return value

    class Order(BaseModel):
        number: int
        validate_number = field_validator("number")(lambda value: passing("argument", value))

    class Answer(BaseModel):
        paid: bool
        validate_paid = field_validator("paid")(lambda value: passing("output", value))

    @tool(approval=Approval(when=lambda: passing("when", False)))
    def pay(order: Order):
        Effect.objects.create(key="paid")

    agent(
        pay,
        output=Answer,
        output_checks=[lambda context, answer: passing("check", True)],
        instructions=lambda context: passing("instructions", "Pay."),
    )
    model.works_through(call("pay", order={"number": 1}), '{"paid": true}')
    turn = agentkit.send(chat, "hi")
    with pytest.raises(SoftTimeLimitExceeded):
        drain()
    assert fresh(turn).status == "running"

    recover()
    assert fresh(turn).output_data == {"paid": True}
    assert statuses(turn) == ["completed"]
    assert Effect.objects.count() == 1
    assert_sound()


@pytest.fixture
def heard():
    names = []

    def hear(signal, **_):
        names.append("tool_finished" if signal is signals.tool_finished else "turn_finished")

    for signal in (signals.tool_finished, signals.turn_finished):
        signal.connect(hear)
    yield names
    for signal in (signals.tool_finished, signals.turn_finished):
        signal.disconnect(hear)


def break_down(why):
    raise RuntimeError(why)


@pytest.mark.parametrize(
    "options", [{"terminal": True}, {"terminal": True, "timeout": 30}, {}], ids=["terminal", "in a thread", "plain"]
)
def test_an_atomic_tools_commit_hook_that_raises_loses_no_signal(any_context, agent, model, heard, options):
    @tool(effect="atomic", **options)
    def pay():
        Effect.objects.create(key="paid")
        transaction.on_commit(partial(break_down, "no mail server"))
        transaction.on_commit(lambda: heard.append("its next hook"))

    model.will(call("pay"))
    turn = agentkit.run(agent(pay), "hi")
    assert turn.status == "completed"
    assert statuses(turn) == ["completed"]
    assert heard == ["its next hook", "tool_finished", "turn_finished"]
    assert Effect.objects.count() == 1


@pytest.mark.slow
@pytest.mark.parametrize("effect", ["external", "read"])
def test_another_tools_commit_hook_that_raises_loses_no_signal(any_context, agent, model, heard, effect):
    model.will(call("pay"))
    pay = tool(lambda: transaction.on_commit(partial(break_down, "no mail server")), name="pay", effect=effect)
    assert agentkit.run(agent(pay), "hi").status == "completed"
    assert heard == ["tool_finished", "turn_finished"]


def test_a_hook_that_raises_does_not_lose_the_next_turns_message(agent, model, chat):
    agent(tool(lambda: transaction.on_commit(partial(break_down, "")), name="pay", effect="atomic", terminal=True))
    model.will(call("pay"))
    turns = [agentkit.send(chat, text) for text in ("first", "second")]
    drain()
    assert [fresh(turn).status for turn in turns] == ["completed", "completed"]


def rows_that_break_off():
    yield {"paid": 1}
    break_down("the connection to the bank dropped")


UNREADABLE = {
    "a missing column": lambda: Effect.objects.values(total=RawSQL("no_such_column", [])),
    "a missing table, in a dictionary": lambda: {"rows": Effect.objects.values(n=RawSQL("SELECT 1 FROM gone", []))},
    "a value that can't be sent": lambda: Effect.objects.values(n=Value(object(), Effect._meta.pk)),
    "instances": lambda: Effect.objects.all(),
    "a generator": rows_that_break_off,
}


@pytest.mark.slow
@pytest.mark.parametrize("what", UNREADABLE)
def test_a_payment_whose_lazy_result_raises_is_not_repeated(any_context, agent, model, what):
    payments = []

    @tool
    def pay(amount: int):
        payments.append(amount)
        return UNREADABLE[what]()

    Effect.objects.create(key="earlier")
    model.will(call("pay", amount=5), call("pay", amount="5"))
    turn = agentkit.run(agent(pay), "hi")
    assert [each.error["code"] for each in turn.tool_executions.all()] == ["unreadable_result", "repeated_call"]
    assert payments == [5]
    assert turn.status == "completed"
