"""A background call lives on by itself, and its outcome reaches the agent once."""

from datetime import timedelta
from decimal import Decimal
from io import StringIO

import pytest
from django.core.management import call_command

import agentkit
from agentkit import Approval, Budget, Skill, ToolContext, Wait, groups, reasoning, signals, testing, tool
from agentkit.exceptions import ConfigurationError, Conflict, OutcomeUnknown
from agentkit.models import Conversation, ToolExecution, Turn
from agentkit.tasks import advance_turn
from tests.project import hooks
from tests.project.desk.models import Effect
from tests.support.background import asks_for, outcomes_in
from tests.support.helpers import age, assert_sound, at_every_commit, drain, fresh, queued, recover, statuses, sweep
from tests.support.provider import Reply, call

STAFF = Approval(permission="desk.approve")


def pay(ctx: ToolContext, amount: Decimal = Decimal(5)):
    Effect.objects.create(key=ctx.idempotency_key, note=f"{ctx.conversation.pk} {ctx.turn.pk}")
    return f"Paid {amount}."


@pytest.fixture
def submit(agent, model, chat):
    def submit(function=pay, *, effect="atomic", **options):
        agent(tool(function, name="pay", effect=effect, background=True, **options))
        model.default = asks_for(call("pay"))
        turn = agentkit.run(chat, "Go.").raise_for_status()
        return turn.tool_executions.get()

    return submit


def outcome_of(execution):
    drain()
    assert_sound()
    return fresh(execution).outcome_turn.raise_for_status().output_text


def test_the_conversation_goes_on_while_a_refund_waits_and_hears_of_it_once(submit, model, chat, staff):
    execution = submit(approval=STAFF)
    assert "submitted" in model.prompts[-1].results[0]
    assert execution.status == "awaiting_approval"
    drain()
    assert agentkit.run(chat, "And my other order?").output_text == "Noted."

    agentkit.approve(execution, by=staff)
    assert outcome_of(execution) == "Paid 5."
    assert Effect.objects.get().note == f"{chat.pk} {execution.turn_id}"
    assert fresh(execution).result == "Paid 5."
    assert [turn.internal for turn in chat.turns.all()] == [False, False, True]

    agentkit.run(chat, "Thanks.")
    assert outcomes_in(model.prompts[-1]) == [
        {"tool": "pay", "arguments": {}, "status": "completed", "outcome": "Paid 5."}
    ]
    for earlier, later in zip(model.prompts, model.prompts[1:], strict=False):
        assert later.items[: len(earlier.items)] == earlier.items


def test_a_denial_an_expiry_and_an_error_are_outcomes_too(submit, staff):
    denied = agentkit.deny(submit(approval=STAFF), by=staff, reason="Too late.")
    assert "Too late." in outcome_of(denied)

    expired = submit(approval=Approval(expires_after=60))
    testing.run_queued()
    testing.fast_forward(61)
    assert "Nobody approved" in outcome_of(expired)

    assert outcome_of(submit(lambda: 1 / 0)) == "Error: The tool failed."


def test_a_reminder_is_a_background_timer(submit, chat):
    execution = submit(lambda: Wait(timedelta(days=3), on_timeout="It is Friday."), effect="read")
    drain()
    assert agentkit.run(chat, "Hello?").output_text == "Noted."
    age(3 * 86400)
    sweep()
    assert outcome_of(execution) == "It is Friday."


def test_a_background_wait_can_be_answered(submit):
    execution = submit(lambda: Wait(60))
    drain()
    agentkit.resolve(execution, "Label 7.")
    assert outcome_of(execution) == "Label 7."


def test_the_same_call_is_refused_until_the_agent_has_heard_the_outcome(agent, model, chat, staff):
    agent(tool(pay, effect="atomic", background=True, approval=STAFF))
    requests = []
    signals.approval_requested.connect(receiver := lambda execution, **_: requests.append(execution))
    model.default = asks_for(call("pay"), call("pay", amount="5.00"), call("pay", amount=6))
    first = agentkit.run(chat, "Go.")
    assert statuses(first) == ["awaiting_approval", "failed", "awaiting_approval"]
    assert len(requests) == 2
    signals.approval_requested.disconnect(receiver)

    model.default = asks_for(call("pay", amount=5))
    assert statuses(agentkit.run(chat, "Go.")) == ["failed"]
    assert statuses(agentkit.run("bot", "Go.")) == ["awaiting_approval"]

    ahead_of_the_outcome = agentkit.send(chat, "Go.")
    paid = agentkit.approve(first.tool_executions.first(), by=staff)
    advance_turn(paid.child_turn.pk)
    assert fresh(paid).status == "completed"
    drain()
    assert ahead_of_the_outcome.tool_executions.get().error["code"] == "repeated_call"
    assert statuses(agentkit.run(chat, "Go.")) == ["awaiting_approval"]


def test_an_outcome_turn_can_not_repeat_a_call_that_may_have_taken_effect(submit, model):
    def unsure():
        raise OutcomeUnknown("The bank did not answer.")

    execution = submit(unsure, effect="external")
    model.will(call("pay"), lambda prompt: prompt.results[0])
    assert "a person must check" in outcome_of(execution)
    assert ToolExecution.objects.filter(background=True).count() == 1


def test_max_calls_counts_those_that_were_submitted(agent, model, chat):
    agent(tool(pay, background=True, max_calls=1))
    model.will(call("pay", amount=1), call("pay", amount=2))
    assert statuses(agentkit.run(chat, "Go.")) == ["pending", "failed"]


def test_it_outlives_its_turn_and_a_retry_does_not_submit_it_again(agent, model, chat, staff):
    agent(tool(pay, effect="atomic", background=True, approval=STAFF), tool(lambda: Wait(60), name="ask"))
    model.default = asks_for(call("pay"), call("ask"))
    turn = agentkit.cancel(agentkit.run(chat, "Go."))
    assert statuses(turn) == ["awaiting_approval", "cancelled"]
    agentkit.retry(turn)
    drain()
    assert outcome_of(agentkit.approve(turn.tool_executions.first(), by=staff)) == "Paid 5."
    assert Effect.objects.count() == 1


def test_it_can_be_cancelled_until_it_runs_and_while_it_waits(submit, staff):
    unrun = agentkit.cancel(submit())
    assert unrun.status == "cancelled"
    assert "did not run" in outcome_of(unrun)

    undecided = agentkit.cancel(submit(approval=STAFF))
    with pytest.raises(Conflict):
        agentkit.approve(undecided, by=staff)
    assert "did not run" in outcome_of(undecided)
    assert not Effect.objects.exists()

    waiting = submit(lambda: Wait(60))
    drain()
    assert "wait for an answer was cancelled" in outcome_of(agentkit.cancel(waiting))
    with pytest.raises(Conflict, match="already cancelled"):
        agentkit.cancel(waiting)


def test_it_can_not_be_cancelled_as_it_runs(submit):
    def tries(ctx: ToolContext):
        with pytest.raises(Conflict, match="begun to run"):
            agentkit.cancel(ToolExecution.objects.get(pk=ctx.idempotency_key))
        return "Ran."

    assert outcome_of(submit(tries, effect="external")) == "Ran."


def test_an_outcome_whose_turn_is_cancelled_in_the_queue_is_left_for_the_next(submit, model, chat):
    execution = submit()
    busy = agentkit.send(chat, "Hello.")
    advance_turn(execution.child_turn.pk)
    outcome_turn = agentkit.cancel(fresh(execution).outcome_turn)
    with pytest.raises(Conflict, match="never began"):
        agentkit.retry(outcome_turn)
    drain()
    assert fresh(busy).status == "completed"
    agentkit.run(chat, "Any news?")
    assert [each["outcome"] for each in outcomes_in(model.prompts[-1])] == ["Paid 5."]


def test_cancelling_an_outcome_turn_does_not_let_the_turn_ahead_of_it_pay_again(agent, model, chat):
    agent(tool(pay, effect="atomic", background=True), tool(lambda: Wait(60), name="ask"))
    model.will([call("pay"), call("ask")], call("pay"), "Done.")
    turn = agentkit.run(chat, "Go.")
    drain()
    paid, asked = turn.tool_executions.all()
    agentkit.cancel(paid.outcome_turn)
    agentkit.resolve(asked)
    drain()
    assert statuses(turn) == ["completed", "completed", "failed"]
    model.will(call("pay"))
    assert statuses(agentkit.run(chat, "Again.")) == ["pending"]


def test_an_outcome_that_a_filter_blocks_still_says_how_the_call_ended(submit, model, chat):
    submit()
    model.default = Reply(["No."], finish="filter")
    drain()
    model.default = "Yes."
    agentkit.run(chat, "Any news?")
    assert "background call to pay has ended, and is completed" in str(model.prompts[-1].items)
    assert "Paid 5." not in str(model.prompts[-1].items)


def test_its_context_is_that_of_the_turn_which_asked_for_it(agent, model, configure):
    configure(TURN_CONTEXT="tests.project.hooks.enter_shop_in_metadata")
    agent(tool(lambda: hooks.entered.tenant, name="pay", background=True))
    model.default = asks_for(call("pay"))
    assert outcome_of(agentkit.run("bot", "Go.", metadata={"shop": "north"}).tool_executions.get()) == "north"


def test_outcomes_in_the_queue_do_not_turn_the_user_away(agent, model, chat, configure):
    configure(MAX_QUEUED_TURNS=1)
    agent(tool(pay, background=True), tool(lambda: Wait(60), name="ask"))
    model.will([call("pay"), call("ask")])
    agentkit.run(chat, "Go.")
    drain()
    assert agentkit.send(chat, "Hello?").sequence == 3


def test_a_full_queue_does_not_turn_an_outcome_away(submit, chat, configure):
    configure(MAX_QUEUED_TURNS=1)
    execution = submit()
    agentkit.send(chat, "One.")
    agentkit.send(chat, "Two.")
    advance_turn(execution.child_turn.pk)
    assert outcome_of(execution) == "Paid 5."


def test_the_outcome_turn_is_held_to_the_spending_cap_and_the_outcome_is_kept(submit, model, chat, configure):
    execution = submit()
    prices = {"fake:m": {"input": "1", "output": "1"}}
    configure(PRICES=prices, SPENDING_CAPS=[{"PER": "owner", "PERIOD": "day", "LIMIT": "0"}])
    drain()
    assert fresh(execution).outcome_turn.error["code"] == "spending_cap"
    configure(SPENDING_CAPS=[])
    agentkit.run(chat, "Any news?")
    assert len(outcomes_in(model.prompts[-1])) == 1


def test_the_outcome_turn_is_held_to_the_budget(agent, model, chat):
    agent(tool(pay, background=True), tool(lambda: 1, name="look"), budget=Budget(steps=2))
    model.will(call("pay"), "Submitted.")
    model.default = call("look")
    execution = agentkit.run(chat, "Go.").tool_executions.get()
    drain()
    assert fresh(execution).outcome_turn.error["code"] == "budget_steps"


def test_a_chain_of_timers_ends_even_if_it_branches(agent, model, chat, configure):
    configure(MAX_BACKGROUND_CHAIN=4)

    @tool(effect="read", background=True)
    def again(number: int):
        return Wait(0, on_timeout="Again.")

    def sets_two(prompt):
        number = len(model.prompts)
        return "Set." if prompt.results else [call("again", number=number), call("again", number=-number)]

    agent(again)
    model.default = sets_two
    for sent in (1, 2):
        agentkit.send(chat, "Go.")
        drain()
        assert ToolExecution.objects.filter(background=True).count() == sent * (2 + 4)
    assert "MAX_BACKGROUND_CHAIN" in model.prompts[-1].results[0]
    assert not Turn.objects.unended().exists()


def test_only_so_many_may_be_open_in_a_conversation(agent, model, chat, configure):
    configure(MAX_BACKGROUND_CALLS=2)
    agent(tool(pay, background=True))
    model.will([call("pay", amount=amount) for amount in (1, 2, 3)])
    assert statuses(agentkit.run(chat, "Go.")) == ["pending", "pending", "failed"]
    assert "MAX_BACKGROUND_CALLS" in model.prompts[-1].results[2]


def test_the_outcome_of_a_sub_agents_call_goes_to_the_agent_at_the_top(agent, model, chat):
    agent(sub_agents=[agent(tool(pay, effect="atomic", background=True), name="cashier")])
    model.will(call("cashier", task="Go."))
    model.default = asks_for(call("pay"))
    assert agentkit.run(chat, "Pay.").status == "completed"
    execution = ToolExecution.objects.get(background=True)
    assert outcome_of(execution) == "Paid 5."
    assert fresh(execution).outcome_turn.conversation == chat


@pytest.mark.parametrize("is_deleted", [False, True])
def test_the_outcome_of_a_members_call_goes_to_its_group(agent, model, owner, is_deleted):
    agent(tool(pay, effect="atomic", background=True))
    group = groups.create(["bot"], by=owner)
    model.will(call("pay"))
    turn = agentkit.run(group, "Pay.", owner=owner)
    if is_deleted:
        group.delete()
    drain()
    assert sum("Paid 5." in message.text for message in turn.conversation.messages.filter(internal=True)) == 1
    assert ("Paid 5." in str(model.prompts[-1].items)) != is_deleted
    assert not Turn.objects.exclude(status="completed").exists()


def test_a_tool_of_a_loaded_skill_runs_in_the_background(agent, model, chat):
    tools = [tool(pay, background=True)]
    agent(skills=[Skill("money", "Money", "Pay.", "Paying.", tools=tools, on_demand=True)])
    model.will(call("load_skill", key="money"), call("pay"))
    model.default = asks_for()
    assert outcome_of(agentkit.run(chat, "Pay.").tool_executions.last()) == "Paid 5."


def test_a_reasoning_step_gets_the_result_itself():
    agentkit.register(tool(pay, background=True))
    assert reasoning.run_tool("pay", {})["result"] == "Paid 5."


def test_a_call_whose_tool_is_gone_ends_after_the_grace_and_the_agent_is_told(submit, agent):
    execution = submit()
    agent()
    drain()
    assert fresh(execution).status == "pending"
    recover()
    assert "did not run" in outcome_of(execution)


def test_its_side_turn_sends_no_signals(submit):
    heard = []
    signals.turn_finished.connect(receiver := lambda turn, **_: heard.append(turn.agent_name))
    outcome_of(submit())
    signals.turn_finished.disconnect(receiver)
    assert heard == ["bot", "bot"]


@pytest.mark.parametrize("whose", ["conversation", "owner"])
def test_deletion_ends_it_with_no_outcome_turn(submit, chat, owner, whose):
    submit(lambda: Wait(60))
    drain()
    (chat if whose == "conversation" else owner).delete()
    assert queued() == []
    assert not Conversation.objects.exists()
    assert not Turn.objects.exists()


def test_pruning_spares_a_conversation_with_a_reminder_to_come(submit):
    submit(lambda: Wait(60))
    drain()
    call_command("prune_conversations", "--older-than", "0", stdout=StringIO())
    assert ToolExecution.objects.get().status == "waiting"


def test_it_can_not_be_terminal():
    with pytest.raises(ConfigurationError, match="both background and terminal"):
        tool(pay, background=True, terminal=True)


@pytest.mark.parametrize("effect", ["atomic", pytest.param("external", marks=pytest.mark.slow)])
@pytest.mark.parametrize("fault", ["crash-before", "crash-after", "drop-before", "drop-after"])
def test_it_runs_once_and_is_heard_of_once_whichever_commit_fails(agent, model, fault, effect):
    agent(tool(pay, effect=effect, background=True))
    model.default = asks_for(call("pay"))
    for turn in at_every_commit(lambda: agentkit.send(agentkit.start("bot"), "Go."), fault):
        execution = turn.tool_executions.get()
        assert Effect.objects.count() == 1 or (execution.status == "interrupted" and not Effect.objects.exists())
        assert execution.status == "completed" or effect == "external"
        assert execution.outcome_turn.status == "completed"
        assert len(outcomes_in(model.prompts[-1])) == 1
