"""A watcher ends with the same conversation, whether they saw an edit happen or were away."""

import pytest

import agentkit
from agentkit import Wait, tool
from tests.streaming.streams import types, view
from tests.support.helpers import drain
from tests.support.provider import Reply, call

slow = pytest.mark.slow


def on_page(events):
    """The texts that a client is left with, if it drops turns as the reference says."""
    sequences = {}
    shown = []
    for event in events:
        if event.type == "turn":
            sequences[event.data["turn"]] = event.data["sequence"]
            if first := event.data["withdrew_from"]:
                gone = range(first, event.data["sequence"])
                shown = [each for each in shown if sequences.get(each["turn"]) not in gone]
        elif event.type == "message":
            shown.append(event.data)
    return [each["text"] for each in shown if each["text"]]


def until_said(stream, text):
    return stream.until(lambda: text in on_page(stream.events))


@pytest.fixture
def say(model, chat):
    model.default = lambda prompt: prompt.texts("user")[-1].upper()
    return lambda text, **options: agentkit.run(chat, text, **options)


def test_a_watcher_is_told_from_which_turn_to_drop_and_a_newcomer_gets_none_of_it(say, follow, read):
    _, second, _ = map(say, "abc")
    stream = follow()
    until_said(stream, "C")
    say("d", replaces=second)

    assert on_page(until_said(stream, "D")) == list("aAdD")
    assert [event.data["text"] for event in read() if event.type == "message"] == list("aAdD")


@slow
def test_a_reply_that_is_being_written_is_dropped(model, chat, follow, work, gate):
    model.will(Reply(["Half", " done."], before={1: gate}))
    turn = agentkit.send(chat, "Mistyped.")
    stream = follow()
    work()
    stream.until_text("Half")
    agentkit.run(chat, "Edited.", replaces=turn)

    events = until_said(stream, "Done.")
    assert on_page(events) == ["Edited.", "Done."]
    assert "reset" in types(events)
    assert [text for kind, text in view(events) if kind == "text_delta"] == ["Done."]


@slow
def test_a_watcher_can_rejoin_from_any_event_after_an_edit_of_an_edit(agent, model, chat, say, read):
    agent(tool(lambda: Wait(3600), name="pay", effect="atomic"))
    say("a")
    model.will(Reply(["Wait."], [call("pay"), call("pay")]))
    second = say("b")
    seen = read()
    agentkit.add_message(chat, "A notice.", role="assistant")
    say("d", replaces=say("c", replaces=second))

    for count, event in enumerate(seen, 1):
        assert on_page([*seen[:count], *read(event.id)]) == ["a", "A", "A notice.", "d", "D"], event


@slow
def test_pages_count_and_hold_only_the_turns_that_remain(say, read):
    turns = list(map(say, "abcd"))
    new = say("e", replaces=turns[2])
    say("f")

    assert on_page(read(last=1)) == list("fF")
    assert on_page(read(last=3)) == list("bBeEfF")
    assert on_page(read(last=1, before=new.sequence + 1)) == list("eE")
    assert on_page(read(last=1, before=new.sequence)) == list("bB")
    assert on_page(read(last=5, before=turns[3].sequence)) == list("aAbB")


@slow
def test_a_stream_that_is_read_a_few_rows_at_a_time_passes_over_what_was_withdrawn(say, read, set_page_sizes):
    turns = list(map(say, "abcd"))
    say("e", replaces=turns[1])
    set_page_sizes(messages=2)
    assert on_page(read()) == list("aAeE")


def test_a_newcomer_who_shares_another_watchers_rows_gets_the_edit_and_the_rating(say, follow, read, owner):
    first, second = map(say, "ab")
    follow().until_type("turn")  # it reads no further, so its window stays where a newcomer's begins
    agentkit.rate(first, 1, by=owner)
    assert [event.data["rating"] for event in read() if event.type == "turn"] == [1, None]

    say("c", replaces=second)
    assert [event.data["text"] for event in read() if event.type == "message"] == list("aAcC")


@slow
def test_the_present_loses_the_withdrawn_turns_questions_and_queue(agent, model, chat, follow, join):
    agent(tool(lambda: Wait(3600), name="ask"))
    model.will(call("ask"))
    turn = agentkit.run(chat, "Mistyped.")
    agentkit.send(chat, "Queued.")
    stream = follow()
    assert stream.until_type("state")[-1].data["queued"]
    agentkit.send(chat, "Edited.", replaces=turn)
    drain()

    state = stream.until(lambda: stream.events[-1].data.get("is_busy") is False)[-1].data
    assert state["calls"] == state["queued"] == []
    assert join(turn).to_end()[-1].data["error"]["code"] == "withdrawn"
