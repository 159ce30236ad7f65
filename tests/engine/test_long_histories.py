import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agentkit
from agentkit import ToolContext, tool
from agentkit.blocks import text_of
from agentkit.engine.prompt import assembly, summaries
from agentkit.models import Message, Turn
from tests.engine.counting import database_work, python_steps
from tests.support.provider import call
from tests.support.summaries import fill, model_with_window


def in_memory(shapes):
    history = [Message(sequence=n, turn_id=turn_id, kind=kind) for n, (turn_id, kind) in enumerate(shapes, 1)]
    for message in history:
        message.size = 30
    return history


def test_planning_a_summary_of_added_messages_is_linear():
    def lines(count):
        history = in_memory([(None, "text")] * count)
        with python_steps() as steps:
            assert summaries.plan(history, Turn(), window=10 * count)["covers"] == count // 2
        return steps.lines

    assert lines(1000) <= 12 * lines(100)


@pytest.mark.slow
@settings(max_examples=40)
@given(st.lists(st.sampled_from([(None, "text"), ("a", "tool_call"), ("a", "tool_result")])), st.integers(1, 300))
def test_no_plan_parts_a_call_from_its_result_whatever_was_added_between_them(rest, window):
    shapes = [("a", "tool_call"), *rest]
    if plan := summaries.plan(in_memory(shapes), Turn(), window):
        left = [kind for turn_id, kind in shapes[plan["covers"] :] if turn_id]
        assert left[:1] != ["tool_result"]


@pytest.mark.slow
def test_a_turn_costs_in_proportion_to_its_history_however_many_summaries_it_needs(agent, model):
    agent(context_window=2000)
    made = model_with_window(model, 10**6, lambda prompt: "ok")

    def cost_of(count):
        fill(chat := agentkit.start("bot"), count)
        with database_work() as cost, python_steps() as steps:
            agentkit.run(chat, "hi").raise_for_status()
        return cost.rows, steps.lines

    cost_of(50)  # so that imports are not counted
    (few_rows, few_lines) = cost_of(300)
    (rows, lines) = cost_of(3000)
    assert len(made) > 50
    assert rows <= 12 * few_rows
    assert lines <= 12 * few_lines


@pytest.mark.slow
def test_what_a_worker_sends_after_each_summary_is_what_the_rows_give(agent, model, chat):
    @tool
    def big(ctx: ToolContext):
        agentkit.add_message(chat, "a note")
        return "y" * 900

    steps = iter([call("big")] * 4 + ["ok"] + [call("big")] * 4)
    made = model_with_window(model, 10**6, lambda prompt: next(steps, "ok"))
    agent(big, context_window=1000)
    fill(chat, 20)
    calls = [each for text in ("first", "second") for each in agentkit.run(chat, text).model_calls.all()]
    assert len(made) > 3
    for model_call, sent in zip(calls, model.prompts, strict=True):
        stored = [text_of(message.blocks) for message in assembly.prompt_of(model_call).messages]
        assert list(filter(None, stored)) == [text for role, text in sent.items if role != "call"]
