"""What a replayed tool call gets, and that nothing happens because of it."""

import pytest
from django.db import transaction

import agentkit
from agentkit import ToolContext, ToolOutput, Wait, listen, reasoning, signals, tool
from agentkit.evaluation import replay
from agentkit.models import BoardTask, Decision, Delivery, MemoryBlock, ToolExecution, Turn
from agentkit.toolkits import Block, BoardTools, HandOff, Memory, MemoryTools
from tests.evaluation.conftest import TOOLS, acting, only, ran
from tests.project.desk.models import Effect
from tests.support.helpers import fresh, queued, statuses
from tests.support.provider import call


@pytest.mark.parametrize("name", ["read", "atomic", "idempotent", "external", "refund"])
def test_the_same_call_gets_the_recorded_result_and_its_tool_does_not_run(stored, model, name):
    original = stored(call(name, note="a"), "Done.")
    effects = Effect.objects.count()

    model.will(call(name, note="a", amount=1), "Done again.")
    result = only(replay([original]))

    assert model.prompts[-1].results == [f"{name} a #1"]
    assert ran == []
    assert Effect.objects.count() == effects
    assert result.same_calls is True
    assert result.turn.output_text == "Done again."
    assert queued() == []


@pytest.mark.parametrize(
    ("name", "runs", "told"),
    [
        ("read", True, "read b #1"),
        ("atomic", True, "atomic b #1"),
        ("refund", True, "refund b #1"),
        ("idempotent", False, "was not run"),
        ("external", False, "was not run"),
        ("later", False, "was not run"),
    ],
)
def test_another_call_is_answered_by_its_tools_effect_and_leaves_nothing(stored, model, name, runs, told):
    original = stored("Nothing to do.")

    model.will(call(name, note="b"), "Done.")
    result = only(replay([original]))

    assert told in model.prompts[-1].results[0]
    assert ran == [(name, "b")] * runs
    assert not Effect.objects.exists()
    assert result.turn.status == "completed"
    assert result.same_calls is False
    assert [entry for entry in result.turn.timeline if "approval" in entry] == []


def test_a_rolled_back_tool_gives_its_error_and_its_commit_hooks_never_run(agent, stored, model):
    sent = []

    @tool(effect="atomic")
    def notify() -> str:
        transaction.on_commit(lambda: sent.append("email"))
        return "Told."

    agent(*TOOLS, notify)
    original = stored("Nothing to do.")
    model.will([call("notify"), call("atomic", note="refuse")], "Done.")
    replay([original])

    assert model.prompts[-1].results == ["Told.", "Error: Not that one."]
    assert sent == []
    assert not Effect.objects.exists()


def test_a_call_that_was_made_twice_gets_its_two_results_in_order_and_then_the_last(stored, model):
    original = stored(call("read"), call("atomic"), call("read"), "Done.")

    model.will(call("read"), call("atomic"), call("read"), call("read"), "Done.")
    result = only(replay([original]))

    assert model.prompts[-1].results == ["read  #1", "atomic  #2", "read  #3", "read  #3"]
    assert result.same_calls is False


@pytest.mark.parametrize(
    ("replayed", "is_same"),
    [
        (["read:b", "read:a", "atomic:a", "external:a"], True),
        (["read:a", "read:b", "external:a", "atomic:a"], False),
        (["read:a", "read:b", "atomic:a"], False),
        (["read:a", "read:c", "atomic:a", "external:a"], False),
    ],
)
def test_the_calls_are_the_same_if_only_reads_have_changed_places(stored, model, replayed, is_same):
    def calls(written):
        return [call(each.split(":")[0], note=each.split(":")[1]) for each in written]

    original = stored(calls(["read:a", "read:b", "atomic:a", "external:a"]), "Done.")
    model.will(calls(replayed), "Done.")
    assert only(replay([original])).same_calls is is_same


def test_the_model_reads_what_the_original_did_after_a_denial_an_edit_or_a_submission(stored, chat, model, staff):
    steps = [call("refund", note="a", amount=9), call("later", note="a"), "Done."]
    edited = stored(*steps, "It has ended.", changes={"amount": 5})
    model.will(call("refund", note="b"), "Sorry.")
    denied = agentkit.run(chat, "more")
    agentkit.deny(denied.tool_executions.get(), by=staff, reason="Too old.")
    stored("Sorry.", said="well?")
    read_then = [model.prompts[2].results, model.prompts[-2].results]

    model.script.clear()
    model.will(*steps, call("refund", note="b"), "Sorry.")
    run = replay([edited, denied])

    assert [model.prompts[-3].results, model.prompts[-1].results] == read_then
    assert [result.same_calls for result in run.results.all()] == [True, True]
    assert ran == []
    assert Decision.objects.count() == 2


def test_a_call_that_the_new_agent_refuses_is_a_difference_and_one_that_the_old_refused_is_no_recording(
    agent, stored, model
):
    original = stored([call("external"), call("fresh")], "Done.")
    agent(acting("fresh", "read"), name="v2")

    model.will([call("external"), call("fresh")], "Done.")
    result = only(replay([original], agent="v2"))

    assert statuses(result.turn) == ["failed", "completed"]
    assert ran == [("fresh", "")]
    assert result.same_calls is False


def test_a_recorded_interruption_gives_staff_nothing_more_to_check(agent, stored, model):
    @tool
    def pay() -> str:
        raise agentkit.exceptions.OutcomeUnknown("The bank hung up")

    agent(pay)
    original = stored(call("pay"), "I don't know.")
    model.will(call("pay"), "I don't know.")
    result = only(replay([original]))

    assert statuses(result.turn) == ["interrupted"]
    assert [each.turn for each in ToolExecution.objects.unchecked()] == [original]


def test_nothing_is_waited_for_and_no_person_is_asked_for(agent, stored, model, chat):
    def ask() -> Wait:
        return Wait(3600, by="owner", prompt="Which?")

    agent(tool(ask, effect="read"), tool(ask, name="book", effect="atomic"), toolkits=[HandOff()])
    original = stored("Hello.")
    model.will([call("ask"), call("book"), call("ask_for_a_person", reason="Angry")], "Done.")
    result = only(replay([original]))

    assert statuses(result.turn) == ["cancelled"] * 3
    assert result.turn.status == "completed"
    assert not fresh(chat).is_with_people
    assert not fresh(result.turn.conversation).is_with_people


def test_a_sub_agent_with_the_same_task_is_not_run_and_one_with_another_is_replayed_too(agent, stored, model):
    agent(name="bot", sub_agents=[agent(*TOOLS, name="clerk")])
    original = stored(call("clerk", task="Pay."), call("refund", note="a"), "Paid.", "All done.")

    model.will(call("clerk", task="Pay."), "All done.")
    same = only(replay([original]))
    model.will([call("clerk", task="Pay up."), call("clerk", task="Pay.")])
    model.will([call("refund", note="a"), call("external", note="b"), call("atomic", note="c")], "Paid up.", "Done.")
    other = only(replay([original]))

    assert same.same_calls is True
    assert not same.turn.children.exists()
    assert statuses(other.turn.children.get()) == ["completed", "cancelled", "completed"]
    assert model.prompts[-1].results == ["Paid up.", "Paid."]
    assert ran == [("atomic", "c")]
    assert Effect.objects.count() == 1


def test_a_reasoning_step_inside_a_read_cannot_have_an_effect_either(agent, stored, model):
    agentkit.register(acting("wire", "external"))

    @tool(effect="read")
    def look() -> str:
        return reasoning.run_tool("wire", {})["status"]

    agent(look)
    original = stored("Hello.")
    model.will(call("look"), "Done.")
    replay([original])

    assert model.prompts[-1].results == ["cancelled"]
    assert ran == []


@pytest.mark.parametrize("scope", ["owner", "conversation"])
def test_memory_and_boards_are_read_and_never_changed(agent, stored, model, chat, owner, scope):
    agent(toolkits=[BoardTools()])
    original = stored(call("task_create", subject="Call back"), "Noted.")
    memory = Memory(owner=owner) if scope == "owner" else Memory(conversation=chat)
    memory.set("pet", "cat")
    agent(name="v2", toolkits=[MemoryTools(Block("notes", "None yet."), scope=scope), BoardTools()])

    edits = [call("memory_append", label="notes", text="More."), call("task_create", subject="Other")]
    model.will([*edits, call("memory_set", key="pet", value="dog"), call("task_list")], "Done.")
    result = only(replay([original], agent="v2"))

    assert statuses(result.turn) == ["completed"] * 4
    assert "None yet." in model.prompts[-1].texts("user")[0]
    assert "cat" in model.prompts[-1].texts("user")[0]
    assert "Call back" in model.prompts[-1].results[-1]
    assert [(block.label, block.version) for block in MemoryBlock.objects.all()] == [("pet", 1)]
    assert BoardTask.objects.count() == 1


def test_no_signal_is_sent_and_no_listener_is_called(agent, stored, model):
    agent(*TOOLS, sub_agents=[agent(*TOOLS, name="clerk")])
    original = stored(call("refund"), "Done.")
    heard = []

    def hear(**arguments):
        heard.append(arguments)

    every = [signals.turn_started, signals.turn_finished, signals.tool_started, signals.tool_finished]
    for number, signal in enumerate([*every, signals.approval_requested]):
        signal.connect(hear)
        listen(signal, name=f"hear{number}")(hear)
    model.will([call("refund"), call("refund", note="b"), call("clerk", task="Look.")], call("read"), "Seen.", "Done.")
    replay([original], scorers=[lambda original, replayed: 1])

    assert heard == []
    assert not Delivery.objects.exists()
    stored("For real.")
    assert heard


def test_a_tool_is_given_the_originals_context_and_can_tell_that_it_is_a_replay(agent, stored, model, owner):
    @tool(effect="read")
    def whoami(ctx: ToolContext) -> list:
        return [ctx.user.username, ctx.tenant, str(ctx.subject), ctx.conversation.metadata, ctx.conversation.is_replay]

    agent(whoami)
    conversation = agentkit.start("bot", owner=owner, tenant="acme", subject=owner, metadata={"shop": 1})
    original = stored("Hello.", conversation=conversation)
    model.will(call("whoami"), "Done.")

    assert only(replay(original)).turn.tool_executions.get().result == ["owner", "acme", "owner", {"shop": 1}, True]


def test_a_recorded_result_keeps_its_files_and_a_terminal_one_is_the_answer(agent, stored, model, tmp_path):
    (tmp_path / "label.txt").write_text("To: Ann")

    @tool
    def label() -> ToolOutput:
        return ToolOutput("Printed.", files=[tmp_path / "label.txt"])

    agent(label, acting("close", "external", terminal=True))
    original = stored(call("label"), call("close"))
    read_then = model.prompts[-1].results
    model.will(call("label"), call("close"))
    run = replay([original])

    assert model.prompts[-1].results == read_then
    assert only(run).turn.output_text == original.output_text
    run.delete()
    assert original.attachments.get().read() == b"To: Ann"
    assert list(Turn.objects.all()) == [original]


def test_a_turn_that_its_code_runs_is_part_of_the_replay_and_none_reaches_a_real_conversation(
    agent, stored, model, chat, owner
):
    @tool(effect="read")
    def consult(ctx: ToolContext) -> str:
        return agentkit.run("helper", "Pay.", owner=ctx.user).output_text

    @tool(effect="read")
    def meddle() -> str:
        return agentkit.send(chat, "Psst.").pk

    agent(*TOOLS, name="helper")
    agent(consult, meddle)
    original = stored("Hello.")
    model.will([call("consult")], call("external"), "Tried.", call("meddle"), "Done.")
    run = replay([original])

    assert statuses(only(run).turn) == ["completed", "failed"]
    assert ran == []
    assert list(owner.agentkit_conversations.filter(internal=False)) == [chat]
    assert owner.agentkit_model_calls.count() == 1
    run.delete()
    assert list(Turn.objects.all()) == [original]


@pytest.mark.parametrize(("amount", "is_same"), [(100, True), (50, False)])
def test_a_call_is_compared_with_what_the_model_asked_for_and_not_with_an_approvers_change(
    stored, model, amount, is_same
):
    original = stored(call("refund", amount=100), "Done.", changes={"amount": 50})
    model.will(call("refund", amount=amount, note=""), "Done.")
    assert only(replay([original])).same_calls is is_same
