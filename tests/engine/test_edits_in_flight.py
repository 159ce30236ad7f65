"""An edit that meets work under way, another edit, an approver or a crash."""

import threading
from contextlib import suppress

import pytest
from django.db import OperationalError, connection

import agentkit
from agentkit import ToolContext
from agentkit.exceptions import Conflict
from agentkit.models import ToolExecution
from tests.engine.edits import STAFF, done_before, edit, errors_of, has_read, pay, paying, payments
from tests.support.helpers import (
    assert_sound,
    at_commit,
    at_every_commit,
    at_once,
    drain,
    eventually,
    fresh,
    in_thread,
    recover,
)
from tests.support.provider import Reply, call

pytestmark = pytest.mark.slow


def test_a_reply_that_arrives_after_the_edit_is_dropped(agent, model, chat):
    agent(paying())
    gate = threading.Event()
    model.will(Reply(["Too late."], [call("pay")], before={0: gate}))
    turn = agentkit.send(chat, "Mistyped.")
    worker = in_thread(drain)
    eventually(lambda: model.prompts)
    assert edit(turn).output_text == "Done."
    gate.set()
    worker.result(30)

    agentkit.run(chat, "Next.")
    assert model.prompts[-1].items == [("user", "Edited."), ("assistant", "Done."), ("user", "Next.")]
    assert payments() == []
    assert_sound()


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("effect", ["external", "idempotent", "atomic"])
def test_a_tool_that_is_running_during_the_edit_has_its_effect_once(agent, model, chat, effect, background):
    if effect == "atomic" and connection.vendor == "sqlite":
        pytest.skip("an atomic tool holds SQLite's only lock")
    entered = threading.Event()
    gate = threading.Event()

    def pay_slowly(ctx: ToolContext):
        if not entered.is_set():
            entered.set()
            gate.wait(30)
        return pay(ctx)

    agent(paying(effect, pay_slowly, background=background))
    model.default = lambda prompt: "Done." if prompt.results or has_read(prompt, "has ended") else call("pay")
    turn = agentkit.send(chat, "Mistyped.")
    worker = in_thread(drain)
    assert entered.wait(30)
    new = edit(turn)
    gate.set()
    worker.result(30)

    assert errors_of(turn) == ["not_run" if effect == "atomic" else "interrupted"]
    assert errors_of(new) == [None if effect == "atomic" else "repeated_call"]
    assert payments() == [5]
    assert_sound()


def test_of_two_edits_at_once_one_is_made(model, chat):
    turn = agentkit.run(chat, "Mistyped.")

    def try_to_edit():
        with suppress(Conflict):
            return agentkit.send(chat, "Edited.", replaces=turn)

    (made,) = filter(None, at_once([try_to_edit] * 2))
    drain()
    assert fresh(turn).withdrawn_by == made
    assert model.prompts[-1].items == [("user", "Edited.")]


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("order", ["approved first", "edited first", "at once"])
def test_an_approval_that_races_an_edit_pays_at_most_once(agent, model, chat, staff, order, background):
    agent(paying(approval=STAFF, background=background))
    model.default = lambda prompt: "Done." if prompt.results or has_read(prompt, "has ended") else call("pay")
    turn = agentkit.run(chat, "Mistyped.")

    def approve():
        with suppress(Conflict):
            agentkit.approve(turn.tool_executions.get(), by=staff)
        if order == "at once":
            drain()

    steps = [approve, lambda: agentkit.send(chat, "Edited.", replaces=turn)]
    if order == "at once":
        at_once(steps)
    else:
        for step in steps if order == "approved first" else reversed(steps):
            step()
    drain()
    for execution in ToolExecution.objects.awaiting_decision():
        agentkit.approve(execution, by=staff)
    drain()

    assert payments() == [5]
    assert_sound()


@pytest.fixture
def begin(agent, model):
    """A turn that has paid, and has left an approval open in the background."""
    agent(paying(), agentkit.tool(pay, name="pay_later", background=True, approval=STAFF))
    model.works_through(call("pay"), "Done.")

    def begin():
        model.will([call("pay"), call("pay_later")])
        return agentkit.run("bot", "Mistyped.")

    return begin


@pytest.mark.parametrize("fault", ["crash-before", "crash-after", "drop-before", "drop-after"])
def test_an_edit_is_made_whole_or_not_at_all(begin, model, fault):
    turn = begin()
    with at_commit(1, fault) as happened, suppress(OperationalError):
        agentkit.send(turn.conversation, "Edited.", replaces=turn, idempotency_key="k")
    assert happened
    is_made = fault.endswith("after")
    assert fresh(turn).is_withdrawn == is_made
    assert errors_of(turn) == [None, "not_run" if is_made else None]
    assert turn.conversation.messages.exclude(withdrawn_at_turn=None).exists() == is_made

    new = agentkit.send(turn.conversation, "Edited.", replaces=turn, idempotency_key="k")
    recover()
    assert errors_of(new) == ["repeated_call"]
    assert len(done_before(model.prompts[-1])) == 1
    assert_sound()


@pytest.mark.parametrize("fault", ["crash-after", "drop-before", "drop-after"])
def test_the_new_turn_refuses_the_repeat_whichever_commit_goes_wrong(begin, model, fault):
    def send_edit():
        turn = begin()
        return agentkit.send(turn.conversation, "Edited.", replaces=turn)

    for new in at_every_commit(send_edit, fault):
        assert new.status == "completed"
        assert errors_of(new) == ["repeated_call"]
        assert payments() == [5]
        assert not has_read(model.prompts[-1], "Mistyped")
