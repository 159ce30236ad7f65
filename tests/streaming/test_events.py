import asyncio
import threading
from contextlib import suppress

import pytest
from asgiref.sync import sync_to_async
from django.db import connection, connections
from django.test.utils import CaptureQueriesContext

import agentkit
from agentkit import Approval, tool
from agentkit.models import Message, ModelCall
from tests.conftest import client_of, person
from tests.streaming.streams import types, view
from tests.support.helpers import Crash, drain, eventually, fresh, recover
from tests.support.provider import Reply, call


@tool(effect="read")
def look(number: str) -> dict:
    """Look up an order."""
    return {"number": number}


@tool(effect="atomic", approval=Approval(permission="desk.approve"))
def refund() -> str:
    """Refund an order."""
    return "refunded"


@pytest.fixture
def turn(agent, chat):
    agent(look, refund)
    return agentkit.send(chat, "Hi")


def test_a_turn_that_uses_a_tool_is_told_in_order_to_a_watcher_who_comes_after_its_end(turn, model, join):
    model.will(Reply(["Let me ", "see."], [call("look", number="A1")], reasoning="Hm."), "Shipped.")
    drain()

    asked, first, _, last = (message.pk for message in turn.messages.all())
    execution = {"id": turn.tool_executions.get().pk, "name": "look"}
    assert [(event.type, event.data) for event in join(turn).to_end()] == [
        ("message", {"id": asked, "role": "user", "agent": "", "text": "Hi"}),
        ("status", {"status": "pending", "reason": "ready"}),
        ("status", {"status": "running", "reason": "claimed"}),
        ("reasoning_delta", {"text": "Hm."}),
        ("text_delta", {"text": "Let me see."}),
        ("message", {"id": first, "role": "assistant", "agent": "bot", "text": "Let me see."}),
        ("tool_call", {**execution, "arguments": {"number": "A1"}}),
        ("tool_result", {**execution, "status": "completed", "result": {"number": "A1"}, "error": None}),
        ("text_delta", {"text": "Shipped."}),
        ("message", {"id": last, "role": "assistant", "agent": "bot", "text": "Shipped."}),
        ("done", {"status": "completed", "error": None, "output_text": "Shipped.", "output_data": None}),
    ]


def test_a_watcher_who_joins_in_mid_answer_gets_all_of_it(turn, model, join, work, gate):
    model.will(Reply(["Déjà ", "vu\u2028😀 ", "again"], before={2: gate}))
    work()
    eventually(lambda: any(turn.model_calls.values_list("draft", flat=True)))

    stream = join(turn)
    stream.until_text("Déjà vu\u2028😀 ")
    gate.set()

    assert view(stream.to_end()) == view(join(turn).to_end())
    assert "reset" not in types(stream.events)


def test_a_retried_model_call_takes_back_its_partial_text(turn, model, join, work, gate):
    model.will(Reply(["Wrong ", "start", "!"], before={1: gate, 2: "cut"}), "Right.")
    work()
    stream = join(turn)
    stream.until_text("Wrong ")
    gate.set()

    assert types(stream.to_end())[-4:] == ["reset", "text_delta", "message", "done"]
    assert view(stream.events) == view(join(turn).to_end())


def test_a_crash_takes_back_the_text_that_its_worker_had_written(turn, model, join, work, gate):
    def crash_once_the_reply_is_in(execute, *query):
        if gate.is_set():
            raise Crash
        return execute(*query)

    def doomed():
        with suppress(Crash), connection.execute_wrapper(crash_once_the_reply_is_in):
            drain()

    model.will(Reply(["Lost ", "words"], before={1: gate}), "Found.")
    worker = work(doomed)
    stream = join(turn)
    stream.until_text("Lost ")
    gate.set()
    worker.result(60)
    recover()

    assert types(stream.to_end()).count("reset") == 1
    assert ("status", {"status": "pending", "reason": "recovered"}) in view(stream.events)
    assert view(stream.events) == view(join(turn).to_end())
    assert stream.events[-1].data["output_text"] == "Found."


@pytest.mark.parametrize(
    ("decide", "state", "status"), [(agentkit.approve, "approved", "completed"), (agentkit.deny, "denied", "denied")]
)
def test_a_stream_stays_open_through_an_approval(turn, model, join, staff, decide, state, status):
    model.will(call("refund"))
    drain()
    stream = join(turn)
    stream.until(lambda: ("status", {"status": "waiting", "reason": "approval"}) in view(stream.events))
    execution = decide(turn.tool_executions.get(), by=staff)
    drain()

    approval = {"id": execution.pk, "name": "refund", "by": "staff", "expires_at": None}
    told = [(event.type, event.data) for event in stream.to_end() if event.type in ("approval", "tool_result")]
    assert told[:2] == [("approval", {**approval, "state": each}) for each in ("requested", state)]
    assert [data["status"] for _, data in told[2:]] == [status]
    assert stream.events[-1].data["status"] == "completed"


def test_the_python_iterators_give_the_same_events_as_http(turn, model, join):
    async def awatched(**options):
        events = [event async for event in agentkit.awatch(turn, **options)]
        await sync_to_async(connections.close_all)()
        return events

    model.will(Reply(["One"], [call("look", number="A1")], reasoning="Hm."))
    drain()

    events = join(turn).to_end()
    assert list(agentkit.watch(turn)) == asyncio.run(awatched()) == events
    assert list(agentkit.watch(turn, after=events[4].id)) == asyncio.run(awatched(after=events[4].id)) == events[5:]
    assert list(agentkit.watch(turn, after=events[-1].id)) == []


def test_the_async_iterator_follows_a_turn_while_it_runs(turn, model, work, gate):
    async def texts():
        async for event in agentkit.awatch(turn):
            if event.type == "text_delta":
                yield event.data["text"]
                gate.set()
        await sync_to_async(connections.close_all)()

    async def collect():
        return [text async for text in texts()]

    model.will(Reply(["One ", "two"], before={1: gate}))
    work()

    assert asyncio.run(collect()) == ["One ", "two"]


def test_deleting_a_conversation_ends_its_stream(turn, chat, model, join, work, api, gate):
    model.will(Reply(["Going ", "gone"], before={1: gate}))
    work()
    stream = join(turn)
    stream.until_text("Going ")

    assert api.delete(f"/api/conversations/{chat.pk}/").status_code == 204

    *_, reset, done = stream.to_end()
    assert reset.type == "reset"
    assert done.type == "done"
    assert done.data["error"]["code"] == "deleted"
    assert api.get(f"/api/turns/{turn.pk}/events/").status_code == 404


def test_storage_grows_with_the_text_and_not_with_its_pieces(chat, model):
    model.default = Reply(list("x" * 1000))
    with CaptureQueriesContext(connection) as queries:
        for _ in range(3):
            agentkit.run(chat, "More")

    assert len(queries) < 3 * 100
    assert Message.objects.count() == 6
    assert list(ModelCall.objects.values_list("draft", flat=True)) == [None] * 3
    assert {len(turn.timeline) for turn in chat.turns.all()} == {3}


def test_a_user_may_hold_only_so_many_streams(turn, chat, api, join, configure):
    configure(MAX_OPEN_STREAMS=2)
    streams = [join(turn), join(turn)]
    streams[0].until_type("status")  # the other counts too, though nothing has been read from it

    for path in (f"turns/{turn.pk}/events/", f"turns/{turn.pk}/?wait=1", f"ai-sdk/{chat.pk}/stream"):
        response = api.get(f"/api/{path}")
        assert response.status_code == 429
        assert response.json()["code"] == "too_many_streams"
    other = person("other")
    theirs = client_of(other).get(f"/api/turns/{agentkit.run('bot', 'Hi', owner=other).pk}/events/")
    assert b"event: done" in theirs.getvalue()

    for stream in streams:
        stream.close()
        join(turn).until_type("status")


def test_nothing_keeps_reading_the_rows_once_the_last_watcher_has_left(turn, join):
    stream = join(turn)
    stream.until_type("status")
    stream.close()

    eventually(lambda: "agentkit-hub" not in [thread.name for thread in threading.enumerate()])
    assert fresh(turn).status == "pending"
