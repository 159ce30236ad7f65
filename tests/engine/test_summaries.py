import json
from itertools import pairwise

import agentkit
from agentkit import ToolContext, tool
from agentkit.engine.prompt import assembly
from tests.support.helpers import assert_sound, at_every_commit
from tests.support.provider import Reply, call
from tests.support.summaries import fill, model_with_window


def test_a_conversation_of_two_thousand_messages_keeps_working(agent, model, chat):
    agent(context_window=8000)
    summaries = model_with_window(model, 32_000, lambda prompt: "ok")
    fill(chat, 2000)
    turn = agentkit.run(chat, "the request")

    assert turn.status == "completed"
    assert turn.steps == 1
    assert {each.status for each in turn.model_calls.all()} == {"completed"}
    assert all(f"earlier summary: SUMMARY-{n}\n" in text for n, text in enumerate(summaries[1:], 1))
    last = model.prompts[-1]
    assert last.items[0][1].endswith(f"SUMMARY-{len(summaries)}")
    assert last.items[-1] == ("user", "the request")
    seen = "".join(summaries) + json.dumps(last.body)
    assert all(seen.count(f"message-{n}-") == 1 for n in range(2000))
    assert chat.messages.exclude(kind="summary").count() == 2002
    assert assembly.prompt_of(turn.model_calls.first()).messages[0].blocks[0]["text"] == summaries[0]

    before = len(summaries)
    assert agentkit.run(chat, "again").model_calls.count() == 1
    assert len(summaries) == before


def test_an_overflow_error_starts_a_summary_whatever_the_window_was_thought_to_be(model, chat):
    model_with_window(model, 6000, lambda prompt: "ok")
    fill(chat, 200)
    turn = agentkit.run(chat, "hi")
    assert turn.status == "completed"
    assert turn.model_calls.first().error["code"] == "context_overflow"


def test_tool_traffic_counts_and_a_note_added_meanwhile_is_not_lost(agent, model, chat):
    @tool(private=True)
    def big(ctx: ToolContext):
        if ctx.turn.tool_executions.count() == 2:
            agentkit.add_message(chat, "a NOTE")
        return "y" * 1500

    steps = iter([Reply(calls=[call("big"), call("big")], reasoning="THOUGHT")] * 4)
    summaries = model_with_window(model, 10**6, lambda prompt: next(steps, "ok"))
    agent(big, context_window=3000)
    turn = agentkit.run(chat, "the request")
    assert turn.status == "completed"
    assert "[big gave] yyy" in summaries[0]
    assert all("the request" in each.texts("user") for each in model.prompts if not each.system)
    after_summaries = [each for before, each in pairwise(model.prompts) if before.system and not each.system]
    assert {"THOUGHT" in json.dumps(each.body) for each in after_summaries} == {False}
    assert all(message.internal for message in chat.messages.filter(kind="summary"))

    agentkit.run(chat, "again")
    assert "a NOTE" in json.dumps(model.prompts[-1].body) + summaries[-1]
    assert_sound()


def test_a_crash_while_summarising_loses_nothing(agent, model):
    agent(context_window=1000)
    model_with_window(model, 10**6, lambda prompt: "ok")

    def begin():
        fill(chat := agentkit.start("bot"), 40)
        return agentkit.send(chat, "hi")

    for turn in at_every_commit(begin, "crash-after"):
        covers = [message.metadata["covers"] for message in turn.messages.filter(kind="summary")]
        assert turn.status == "completed"
        assert len(covers) > 0
        assert covers == sorted(set(covers))
