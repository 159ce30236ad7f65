"""One stream has all of a conversation, and can be left and rejoined anywhere."""

import threading

import pytest
from django.core.files.base import ContentFile
from django.db import connection

import agentkit
from agentkit import Approval, Wait, tool
from agentkit.streaming import bus, conversation_events
from agentkit.streaming.conversation_events import ConversationCursor
from agentkit.streaming.conversation_state import Window
from agentkit.toolkits import HandOff
from tests.streaming.streams import types, view
from tests.support.helpers import drain
from tests.support.provider import Raw, Reply, call

look = tool(lambda: 1, name="look", effect="read")


def story(events):
    """What happened. A `state` event is about the present, so it depends on when one looks."""
    return view([event for event in events if event.type != "state"])


def said_in(events):
    return [event.data["text"] for event in events if event.type == "message"]


def state_in(events):
    return next((event.data for event in reversed(events) if event.type == "state"), {})


def until_said(stream, text):
    return stream.until(lambda: text in said_in(stream.events) and not state_in(stream.events).get("is_busy", True))


def until_state(stream, **wanted):
    return state_in(stream.until(lambda: state_in(stream.events).items() >= wanted.items()))


def live_through_everything(agent, chat, model, clerk):
    """Yields after each thing that a page must show."""
    agent(look, tool(lambda: Wait(3600), name="ship", background=True), toolkits=[HandOff()])
    model.will(Reply(["Let me ", "see."], [call("look"), call("ship")]), "It ships.", Raw(400), "Better.")
    first = agentkit.send(chat, "One", files=[ContentFile(b"text", name="a.txt")])
    agentkit.send(chat, "And this.", if_busy="steer")
    agentkit.cancel(agentkit.send(chat, "Never mind."))
    yield
    agentkit.add_message(chat, "A notice.", role="assistant")
    drain()
    yield
    failed = agentkit.run(chat, "Two")
    agentkit.retry(failed)
    drain()
    yield
    model.will(call("ask_for_a_person", reason="Cross."), "I have asked.", "It has gone.", "Goodbye.")
    agentkit.run(chat, "A person, please.")
    agentkit.send(chat, "Hurry.")
    yield
    agentkit.reply(chat, "I'm here.", by=clerk)
    agentkit.resolve(first.tool_executions.get(tool_name="ship"), "Label 7.")
    drain()
    yield
    agentkit.hand_back(chat, by=clerk, note="Be kind.")
    agentkit.send(chat, "Thanks.")
    drain()


@pytest.fixture
def everything(agent, chat, model, clerk):
    list(live_through_everything(agent, chat, model, clerk))


def test_it_has_every_turn_added_message_and_change_of_hands_and_nothing_meant_for_staff(everything, read):
    events = read()

    assert [text for text in said_in(events) if text] == [
        *("One", "A notice.", "And this.", "Let me see.", "It ships.", "Two", "Better.", "A person, please."),
        *("I have asked.", "Hurry.", "I'm here.", "It has gone.", "Thanks.", "Goodbye."),
    ]
    hands = [(event.data["change"], event.data["author"]) for event in events if event.type == "hands"]
    assert hands == [("requested", None), ("taken", "clerk"), ("handed_back", "clerk")]
    assert [event.data["text"] for event in events if event.data.get("author") and "text" in event.data] == [
        "I'm here."
    ]
    assert [event.data["unsent"]["text"] for event in events if event.data.get("unsent")] == ["Never mind."]
    assert types(events).count("turn") == types(events).count("done") == 7
    for secret in ("Be kind.", "Cross.", "Label 7."):
        assert secret not in str(events)


def test_rejoining_from_any_event_gives_no_gap_and_no_repeat(everything, read):
    events = read()

    for count in range(1, len(events) + 1):
        assert story(events[:count] + read(events[count - 1].id)) == story(events), count


def test_a_page_that_polls_gets_what_one_that_came_later_does(agent, chat, model, clerk, read):
    events = read()
    for _ in live_through_everything(agent, chat, model, clerk):
        events += read(events[-1].id)
    events += read(events[-1].id)

    assert story(events) == story(read())


@pytest.mark.parametrize(("turns", "messages"), [(2, 200), (100, 1), (3, 2)])
def test_the_size_of_the_pages_that_rows_are_read_in_changes_nothing(everything, read, set_page_sizes, turns, messages):
    whole = read()
    set_page_sizes(turns=turns, messages=messages)
    assert view(read()) == view(whole)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_earlier_turns_can_be_read_a_few_at_a_time(everything, read, size):
    events = read(last=size)
    while (first := next(event.data["sequence"] for event in events if event.type == "turn")) > 1:
        events = read(last=size, before=first) + events

    assert story(events) == story(read())


def test_a_conversation_of_hundreds_of_turns_is_whole(chat, clerk, read):
    agentkit.take_over(chat, by=clerk)
    texts = [str(number) for number in range(210)]
    for text in texts:
        agentkit.send(chat, text)

    assert said_in(read()) == texts
    assert said_in(read(last=3)) == texts[-3:]


def test_one_connection_follows_queued_turns_and_a_take_over_in_mid_reply(chat, model, clerk, follow, read, work):
    gate = threading.Event()
    model.will(
        Reply(["First ", "answer."], before={1: gate}), Reply(["Second ", "never"], before={1: threading.Event()})
    )
    stream = follow()
    until_state(stream, is_busy=False)
    for text in ("One", "Two", "Three"):
        agentkit.send(chat, text)
    work()

    stream.until(lambda: story(stream.events)[-1:] == [("text_delta", "First ")])
    stream.until(lambda: [each["text"] for each in state_in(stream.events)["queued"]] == ["Two", "Three"])
    gate.set()
    stream.until(lambda: story(stream.events)[-1:] == [("text_delta", "Second ")])
    agentkit.reply(chat, "I'm here.", by=clerk)
    until_said(stream, "I'm here.")

    assert said_in(stream.events) == ["One", "First answer.", "Two", "Three", "I'm here."]
    assert until_state(stream, held_by="clerk")["queued"] == []
    assert story(stream.events) == story(read())


def test_the_state_says_what_waits_for_whom_even_beneath_a_sub_agent(agent, chat, model, owner, follow):
    confirm = tool(lambda size: 1, name="confirm", approval=Approval(), schema={"type": "object"})
    refund = tool(lambda: 1, name="refund", approval=Approval(permission="desk.approve"), background=True)
    agent(refund, sub_agents=[agent(confirm, name="cashier")])
    model.will([call("refund"), call("cashier", task="Ask.")], call("confirm", size=9))
    stream = follow()
    turn = agentkit.send(chat, "Go.")
    drain()

    stream.until(lambda: len(state_in(stream.events).get("calls", ())) == 2)
    for_staff, for_owner = state_in(stream.events)["calls"]
    assert (for_staff["name"], for_staff["by"], for_staff["background"]) == ("refund", "staff", True)
    assert (for_owner["name"], for_owner["by"], for_owner["arguments"]) == ("confirm", "owner", {"size": 9})

    agentkit.deny(turn.children.get(agent_name="cashier").tool_executions.get(), by=owner)
    until_state(stream, calls=[for_staff])
    agentkit.cancel(turn.tool_executions.get(tool_name="refund"))
    until_state(stream, calls=[])


def test_it_ends_when_the_conversation_is_deleted(chat, follow):
    stream = follow()
    until_state(stream, is_busy=False)
    chat.delete()

    assert stream.to_end()[-1].type == "deleted"


def test_it_ends_in_time_so_that_access_is_checked_again(follow, monkeypatch):
    monkeypatch.setattr(conversation_events, "LIFETIME", 0)

    assert follow().to_end() == []


@pytest.mark.parametrize(
    "query", [{"last_event_id": "7"}, {"last_event_id": "0.0.0.0.0.0."}, {"last": 0}, {"before": "x"}, {"follow": "?"}]
)
def test_a_query_that_makes_no_sense_is_refused(chat, api, query):
    response = api.get(f"/api/conversations/{chat.pk}/events/", query)

    assert response.status_code == 400
    assert list(response.json()) == list(query)


@pytest.mark.parametrize("event_id", ["0.0.9.0.0.0..1", "99.99.0.0.0.0..99", "1.1.0.999.999.1.call_x.0"])
def test_an_id_from_another_conversation_still_leads_to_the_present(chat, read, event_id):
    agentkit.run(chat, "Hi")

    assert read(event_id)[-1].type == "state"


def test_every_change_that_its_stream_shows_is_announced_on_a_channel_that_it_listens_to(
    agent, chat, model, clerk, monkeypatch
):
    """With Redis the rows are seldom polled, so a change without a notice would show ten seconds late."""
    window = Window(conversation_id=chat.pk, first_turn=0, after_message=0)
    cursor = ConversationCursor()
    heard = set()
    seen = []
    unannounced = []
    monkeypatch.setattr(bus, "notify_after_commit", heard.add)

    def look():
        state = window.load()
        has_changed = list(cursor.advance_in(state)) or (seen and state.present != seen[-1].present)
        if has_changed and heard.isdisjoint(window.channels(seen[-1])):
            unannounced.append((seen[-1].present, state.present))
        seen.append(state)
        heard.clear()

    def after_commit(run_hooks=connection.run_and_clear_commit_hooks):
        look()
        run_hooks()

    look()
    with monkeypatch.context() as patch:
        patch.setattr(connection, "run_and_clear_commit_hooks", after_commit)
        list(live_through_everything(agent, chat, model, clerk))
    assert unannounced == []
    assert len(seen) > 30
