"""A tool returns a `Wait`, and exactly one answer counts."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from typing import Annotated, Literal

import pytest
from asgiref.sync import async_to_sync
from django.db import connection, transaction
from pydantic import BaseModel, Field, field_validator

import agentkit
from agentkit import Approval, ToolContext, Wait, reasoning, tool
from agentkit.exceptions import ConfigurationError, Conflict, InvalidInput, NotAllowed
from agentkit.models import Conversation, Decision, ToolExecution, Turn
from tests.conftest import person
from tests.project import hooks
from tests.project.desk.models import Effect
from tests.support.helpers import (
    age,
    assert_sound,
    at_every_commit,
    at_once,
    drain,
    fresh,
    in_thread,
    queued,
    statuses,
    sweep,
)
from tests.support.provider import call

HOUR = timedelta(hours=1)


class ExportDone(BaseModel):
    url: str
    pages: int = 1

    @field_validator("url")
    @classmethod
    def is_secure(cls, url):
        if not url.startswith("https:"):
            raise ValueError("it must be https")
        return url


def last_result(prompt):
    return prompt.results[-1]


@pytest.fixture
def waiting(agent, model, chat):
    """Gives the execution of a tool that has returned this `Wait`. The model answers with its result."""

    def waiting(options=None, **terms):
        agent(tool(lambda: Wait(HOUR, **terms), name="export", **{"effect": "idempotent", **(options or {})}))
        model.works_through(call("export"), last_result)
        return agentkit.run(chat, "Export.").tool_executions.get()

    return waiting


def answer_of(execution):
    drain()
    assert_sound()
    return fresh(execution.turn).raise_for_status().output_text


def let_time_pass(seconds=3601):
    age(seconds)
    sweep()


def test_the_turn_parks_with_no_claim_and_no_message_until_it_is_answered(waiting):
    execution = waiting(expects=ExportDone)
    turn = agentkit.wait_for(execution.turn, timeout=None)
    assert execution.status == "waiting"
    assert turn.status == "waiting"
    assert turn.claim == ""
    assert turn.wake_at == execution.wait_expires_at
    assert queued() == []

    assert agentkit.resolve(execution.pk, {"url": "https://x"}).status == "completed"
    assert answer_of(execution) == '{"url":"https://x","pages":1}'


def test_an_error_reaches_the_model(waiting):
    execution = waiting(expects=ExportDone)
    async_to_sync(agentkit.aresolve)(execution, error="The vendor refused.")
    assert answer_of(execution) == "Error: The vendor refused."


@dataclass
class Point:
    x: int


@pytest.mark.parametrize(
    ("expects", "wrong", "reason", "right"),
    [
        (ExportDone, {}, "url: Field required", {"url": "https://x", "pages": 2}),
        (ExportDone, {"url": "http://x"}, "it must be https", {"url": "https://x", "pages": 2}),
        (Literal["home", "work"], "moon", "'home' or 'work'", "work"),
        (list[ExportDone], [{"url": "http://x"}], "0.url: .* must be https", []),
        (ExportDone | None, {"url": "http://x"}, "must be https", None),
        (dict[str, date], {"by": "soon"}, "valid date", {"by": "2026-01-31"}),
        (Annotated[int, Field(gt=0)], 0, "less than or equal to the minimum", 1),
        (list[Point], [{"x": "far"}], "0.x: Input should be a valid integer", [{"x": 1}]),
        (float, "NaN", "finite", 1.5),
        (None, object(), "must be JSON data", None),
        (None, "x" * 1_000_001, "The limit is 1000000", "x"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "",
)
def test_an_answer_that_does_not_fit_is_refused_and_the_wait_goes_on(waiting, expects, wrong, reason, right):
    execution = waiting(expects=expects)
    with pytest.raises(InvalidInput, match=reason):
        agentkit.resolve(execution, wrong)
    assert fresh(execution).status == "waiting"
    assert agentkit.resolve(execution, right).result == right


def test_a_class_that_a_deploy_has_moved_is_stood_in_for_by_its_schema(waiting, monkeypatch):
    execution = waiting(expects=ExportDone)
    monkeypatch.delitem(globals(), "ExportDone")
    with pytest.raises(InvalidInput, match="'url' is a required property"):
        agentkit.resolve(execution, {})
    assert agentkit.resolve(execution, {"url": "x"}).status == "completed"


class Shop(BaseModel):
    name: str

    @field_validator("name")
    @classmethod
    def is_this_one(cls, name):
        return f"{name} in {hooks.entered.tenant}"


def test_an_answer_is_validated_in_its_turns_context_and_the_callers_is_left_alone(agent, model, configure):
    configure(TURN_CONTEXT="tests.project.hooks.enter_shop_in_metadata")
    agent(tool(lambda: Wait(HOUR, Shop), name="ask"))
    model.will(call("ask"))
    turn = agentkit.run("bot", "Ask.", metadata={"shop": "north"})
    with hooks.enter_shop_in_metadata(Turn(conversation=Conversation(metadata={"shop": "south"}))):
        assert agentkit.resolve(turn.tool_executions.get(), {"name": "Mill"}).result == {"name": "Mill in north"}
        assert hooks.entered.tenant == "south"


def test_what_is_no_answer_is_named(waiting):
    execution = waiting()
    with pytest.raises(InvalidInput, match="not both"):
        agentkit.resolve(execution, "done", error="failed")
    with pytest.raises(InvalidInput, match="or its id, not 7"):
        agentkit.resolve(7)
    with pytest.raises(ToolExecution.DoesNotExist, match="no tool execution"):
        agentkit.resolve("tool_\0")


@pytest.mark.parametrize(
    ("terms", "reason"),
    [
        ({"timeout": None}, "timeout"),
        ({"timeout": -1}, "from zero"),
        ({"timeout": float("nan")}, "timeout"),
        ({"timeout": timedelta.max}, "3650 days"),
        ({"timeout": 1, "by": "onwer"}, '"owner", "client"'),
        ({"timeout": 1, "expects": {"type": "string"}}, "not a JSON Schema"),
        ({"timeout": 1, "prompt": "x" * 10_001}, "The limit is 10000"),
    ],
)
def test_a_wait_is_checked_as_it_is_made(terms, reason):
    with pytest.raises(ConfigurationError, match=reason):
        Wait(**terms)


@pytest.mark.parametrize(
    ("returned", "reason"), [(Wait(1, Literal[()]), "Wait.expects is"), ({"then": Wait(1)}, "returned by itself")]
)
def test_a_wait_that_can_not_be_kept_fails_its_call_with_the_cause(agent, model, returned, reason):
    agent(tool(lambda: returned, name="ask"))
    model.will(call("ask"))
    assert reason in agentkit.run("bot", "Ask.").tool_executions.get().error_detail


def test_at_its_timeout_it_fails_and_the_same_call_is_not_made_again(waiting, model):
    execution = waiting()
    model.will(call("export"))
    let_time_pass(3000)
    assert queued() == []
    age(601)
    with pytest.raises(Conflict, match="expired"):
        agentkit.resolve(execution, "late")
    sweep()
    assert "may have taken effect" in answer_of(execution)
    assert [each.error["code"] for each in ToolExecution.objects.all()] == ["wait_expired", "repeated_call"]


def test_a_question_that_had_no_effect_may_be_asked_again(waiting, model):
    execution = waiting(options={"effect": "read"})
    model.will(call("export"))
    let_time_pass()
    drain()
    assert statuses(execution.turn) == ["failed", "waiting"]


@pytest.mark.parametrize("on_timeout", ["Time is up.", False, 0])
def test_with_on_timeout_it_is_a_timer(waiting, on_timeout):
    execution = waiting(on_timeout=on_timeout)
    let_time_pass()
    answer_of(execution)
    assert fresh(execution).status == "completed"
    assert fresh(execution).result == on_timeout


@pytest.mark.parametrize("end", [lambda execution: agentkit.resolve(execution, "Go."), lambda _: let_time_pass()])
def test_the_answer_to_a_terminal_tool_ends_the_turn(waiting, model, end):
    execution = waiting(on_timeout="Go.", options={"terminal": True})
    end(execution)
    assert answer_of(execution) == "Go."
    assert len(model.prompts) == 1


def test_of_many_answers_at_once_one_counts(waiting):
    execution = waiting()

    def answer(number):
        with suppress(Conflict):
            return agentkit.resolve(execution, number).result

    (winner,) = filter(None, at_once([lambda number=number: answer(number) for number in range(1, 7)]))
    assert answer_of(execution) == str(winner)


def test_an_answer_in_time_counts_although_the_turn_runs_only_after_the_timeout(waiting):
    execution = waiting(on_timeout="late")
    agentkit.resolve(execution, "in time")
    let_time_pass()
    assert answer_of(execution) == "in time"


def test_an_answer_and_a_cancel_each_win_if_they_come_first(waiting):
    cancelled = waiting()
    agentkit.cancel(cancelled.turn)
    with pytest.raises(Conflict, match="it is cancelled"):
        agentkit.resolve(cancelled, 1)
    assert fresh(cancelled).error["code"] == "wait_cancelled"

    answered = agentkit.resolve(waiting(), 1)
    agentkit.cancel(answered.turn)
    assert fresh(answered).result == 1
    assert_sound()


def test_an_answer_that_races_a_cancel_is_kept_only_if_it_was_accepted(waiting):
    def answer(execution):
        with suppress(Conflict):
            return agentkit.resolve(execution, "done")

    for _ in range(5):
        execution = waiting()
        accepted, _ = at_once([partial(answer, execution), partial(agentkit.cancel, execution.turn)])
        assert fresh(execution).status == ("completed" if accepted else "cancelled")
        assert fresh(execution.turn).status == "cancelled"
    assert_sound()


def test_an_answer_is_rolled_back_with_its_callers_transaction(waiting):
    execution = waiting()
    with transaction.atomic():
        agentkit.resolve(execution, "first")
        transaction.set_rollback(True)
    assert queued() == []
    with transaction.atomic():
        agentkit.resolve(execution, "second")
        with pytest.raises(Conflict):
            agentkit.resolve(execution, "third")
        assert queued() == []
    assert answer_of(execution) == "second"


def answers_itself(*answers, effect="idempotent"):
    @tool(effect=effect)
    def export(ctx: ToolContext) -> Wait:
        Effect.objects.create(key=ctx.idempotency_key)
        for answer in answers:
            with suppress(Conflict):
                agentkit.resolve(ctx.idempotency_key, **answer)
        return Wait(0 if len(answers) > 1 else HOUR, expects=ExportDone)

    return export


@pytest.mark.parametrize(
    ("first", "said"),
    [({"result": {"url": "https://1"}}, '{"url":"https://1","pages":1}'), ({"error": "No."}, "Error: No.")],
)
def test_the_first_answer_that_comes_before_the_tool_returns_is_kept_and_beats_the_timeout(agent, model, first, said):
    agent(answers_itself(first, {"result": {"url": "https://2"}}))
    model.works_through(call("export"), last_result)
    assert agentkit.run("bot", "Export.").output_text == said


def test_a_second_early_answer_is_told_to_try_again(agent, model):
    def export(ctx: ToolContext):
        agentkit.resolve(ctx.idempotency_key, "queued")
        with pytest.raises(Conflict) as refusal:
            agentkit.resolve(ctx.idempotency_key, "done")
        return refusal.value.code

    agent(tool(export))
    model.will(call("export"))
    assert agentkit.run("bot", "Export.").tool_executions.get().result == "answer_unchecked"


def test_an_early_answer_that_does_not_fit_is_dropped_with_a_note_and_the_wait_goes_on(agent, model):
    agent(answers_itself({"result": {"url": "http://1"}}))
    model.works_through(call("export"), last_result)
    execution = agentkit.run("bot", "Export.").tool_executions.get()
    assert execution.status == "waiting"
    assert "it must be https" in execution.error_detail
    agentkit.resolve(execution, {"url": "https://2"})
    assert "https://2" in answer_of(execution)


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one writer")
@pytest.mark.parametrize("is_committed", [True, False])
def test_a_tool_that_returns_while_an_answer_is_uncommitted_waits_to_see(agent, model, chat, is_committed):
    entered, answered, returned = threading.Event(), threading.Event(), threading.Event()

    @tool(effect="idempotent")
    def export():
        entered.set()
        answered.wait(30)
        returned.set()
        return Wait(HOUR)

    agent(export)
    model.works_through(call("export"), last_result)
    turn = agentkit.send(chat, "Export.")
    worker = in_thread(drain)
    entered.wait(30)
    with transaction.atomic():
        agentkit.resolve(turn.tool_executions.get(), "early")
        answered.set()
        returned.wait(30)
        transaction.set_rollback(not is_committed)
    worker.result(30)
    assert statuses(turn) == ["completed" if is_committed else "waiting"]


def test_a_call_that_has_not_begun_takes_no_answer(waiting):
    with pytest.raises(Conflict, match="it is awaiting approval"):
        agentkit.resolve(waiting(options={"approval": Approval()}), "forged")


@pytest.mark.parametrize(
    ("by", "allowed"), [(None, []), ("owner", ["owner"]), ("client", ["owner"]), ("desk.approve", ["staff"])]
)
def test_only_the_person_who_is_asked_may_answer(waiting, owner, staff, by, allowed):
    execution = waiting(by=by)
    people = {"owner": owner, "staff": staff, "gone": person("gone", "approve", is_active=False), "nobody": "staff"}
    for name in people.keys() - set(allowed):
        with pytest.raises(NotAllowed):
            agentkit.resolve(execution, 1, by=people[name])
    agentkit.resolve(execution, 1, by=people[allowed[0]] if allowed else None)
    assert [(each.verdict, each.decided_by.username) for each in Decision.objects.all()] == [
        ("answered", name) for name in allowed
    ]


def test_reads_wait_together_and_may_be_answered_in_any_order(agent, model, chat):
    agent(tool(lambda: Wait(HOUR), name="ask", effect="read"), tool(lambda: "after", name="write"))
    model.will([call("ask"), call("ask"), call("write")], lambda prompt: " ".join(prompt.results))
    first, second, _ = agentkit.run(chat, "Ask.").tool_executions.all()
    agentkit.resolve(second, "2")
    drain()
    assert statuses(first.turn) == ["waiting", "completed", "pending"]
    agentkit.resolve(first, "1")
    assert answer_of(first) == "1 2 after"


def test_run_returns_when_a_sub_agent_waits(agent, model, chat):
    agent(sub_agents=[agent(tool(lambda: Wait(HOUR), name="export"), name="clerk")])
    model.will(call("clerk", task="Export."), call("export"), last_result, last_result)
    turn = agentkit.run(chat, "Export.")
    agentkit.resolve(ToolExecution.objects.get(status="waiting"), "Here.")
    drain()
    assert fresh(turn).output_text == "Here."


def test_a_reasoning_loop_says_that_it_has_stopped_for_a_wait(model):
    agentkit.register(tool(lambda: Wait(HOUR), name="export"))
    model.will(call("export"))
    assert reasoning.loop("Export.", ["export"])["stopped"] == "wait"


@pytest.mark.parametrize("fault", ["crash-before", "crash-after", "drop-before", "drop-after"])
def test_an_atomic_tool_with_an_early_answer_runs_once_whichever_commit_fails(agent, model, fault):
    agent(answers_itself({"result": {"url": "https://1"}}, effect="atomic"))
    model.works_through(call("export"), last_result)
    for turn in at_every_commit(lambda: agentkit.send(agentkit.start("bot"), "Export."), fault):
        assert "https://1" in turn.output_text
        assert Effect.objects.count() == 1
        assert [entry["wait"]["state"] for entry in turn.timeline if "wait" in entry] == ["started", "ended"]


@pytest.mark.parametrize("fault", ["crash-before", "crash-after", "drop-before", "drop-after"])
def test_a_timer_fires_once_whichever_commit_fails(agent, model, fault):
    agent(tool(lambda: Wait(0, on_timeout="Ring."), name="alarm", effect="idempotent"))
    model.works_through(call("alarm"), last_result)
    for turn in at_every_commit(lambda: agentkit.send(agentkit.start("bot"), "Wake me."), fault):
        assert turn.output_text == "Ring."
        assert Turn.objects.count() == 1
