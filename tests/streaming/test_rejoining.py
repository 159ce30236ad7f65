import threading

import pytest

import agentkit
from agentkit import tool
from tests.streaming.streams import types, view
from tests.support.helpers import drain, fresh
from tests.support.provider import Raw, Reply, call


@tool(effect="read")
def look(number: int) -> int:
    """Look up an order."""
    return number


def test_rejoining_from_any_event_gives_no_gap_and_no_repeat(agent, chat, model, join, work):
    agent(look, fallback_models=["fake:other"])
    gates = [threading.Event() for _ in range(5)]
    calls = [call("look", number=1), call("look", number=2)]
    model.will(
        Reply(["Let ", "me ", "see."], calls, reasoning="Hm.", before={2: gates[0], 3: gates[1]}),
        Reply(["It is ", "lost", "!"], before={1: gates[2], 2: "cut"}),
        Reply(["It ", "has ", "shipped."], before={1: gates[3], 2: gates[4]}),
    )
    turn = agentkit.send(chat, "Hi")
    work()
    stream = join(turn)
    for text, gate in zip(["Let ", "Let me ", "It is ", "It "], gates, strict=False):
        stream.until_text(text)
        gate.set()
    stream.until_text("It has ")

    def rejoined_after(count, events):
        again = join(turn, events[count - 1].id)
        again.events = events[:count]
        return again

    rejoined = [rejoined_after(count, stream.events) for count in range(1, len(stream.events) + 1)]
    for again in rejoined:
        assert view(again.until_text("It has ")) == view(stream.events)
    gates[4].set()

    live = stream.to_end()
    replayed = join(turn).to_end()
    assert types(live).count("reset") == 1
    assert view(live) == view(replayed)
    rejoined += [rejoined_after(count, events) for events in (live, replayed) for count in range(1, len(events))]
    for again in rejoined:
        assert view(again.to_end()) == view(replayed)
        assert types(again.events).count("reset") <= 1


def test_rejoining_after_the_final_event_tells_an_event_source_to_stop(chat, api, join):
    turn = agentkit.run(chat, "Hi")
    last = join(turn).to_end()[-1].id

    assert api.get(f"/api/turns/{turn.pk}/events/", headers={"Last-Event-ID": last}).status_code == 204
    assert api.get(f"/api/turns/{turn.pk}/events/", {"last_event_id": last}).status_code == 204


def test_a_retried_turn_carries_on_from_its_final_event(chat, model, join):
    model.will(Raw(400), "Better.")
    turn = agentkit.run(chat, "Hi")
    done = join(turn).to_end()[-1]
    agentkit.retry(turn)
    drain()

    assert done.data["status"] == "failed"
    assert types(join(turn, done.id).to_end()) == ["status", "status", "status", "text_delta", "message", "done"]
    assert types(join(turn).to_end()).count("done") == 1


@pytest.mark.parametrize("event_id", ["7", "1.1.0.0.0.0", "-1.0.0.0.0.0.", "²" + ".0" * 5 + ".", "9" * 5000])
def test_an_id_that_no_event_had_is_refused(chat, api, event_id):
    turn = agentkit.send(chat, "Hi")

    response = api.get(f"/api/turns/{turn.pk}/events/", headers={"Last-Event-ID": event_id})

    assert response.status_code == 400
    assert list(response.json()) == ["last_event_id"]


@pytest.mark.parametrize("event_id", ["0.0.9.0.0.0.", "0.99.0.0.0.0.", "1.1.0.999.999.1.call_x"])
def test_an_id_from_another_turn_still_leads_to_the_end(chat, join, event_id):
    assert join(agentkit.run(chat, "Hi"), event_id).to_end()[-1].type == "done"


def test_disconnecting_does_not_cancel(chat, model, join, work, gate):
    model.will(Reply(["One ", "two"], before={1: gate}))
    turn = agentkit.send(chat, "Hi")
    worker = work()
    stream = join(turn)
    stream.until_text("One ")
    stream.close()
    gate.set()
    worker.result(60)

    assert fresh(turn).status == "completed"
    assert fresh(turn).output_text == "One two"


def test_a_watcher_can_leave_after_five_tokens_rejoin_and_see_a_cancel(chat, model, api, join, work, gate):
    model.will(Reply(list("123456789"), before={5: gate, 8: threading.Event()}))
    turn = agentkit.send(chat, "Hi")
    worker = work()
    first = join(turn)
    first.until_text("12345")
    first.close()
    gate.set()

    second = join(turn, first.events[-1].id)
    assert set(types(second.until_text("678"))) == {"text_delta"}
    assert api.post(f"/api/turns/{turn.pk}/cancel/").status_code == 200

    *_, reset, done = second.to_end()
    assert reset.type == "reset"
    assert done.data["status"] == "cancelled"
    assert model.hung_up.wait(30)
    worker.result(60)
    assert list(turn.model_calls.values_list("status", "draft")) == [("cancelled", None)]
