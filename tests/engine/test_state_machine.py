from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import agentkit
from agentkit.exceptions import Conflict
from agentkit.models import ToolExecution
from agentkit.tasks import advance_turn
from tests.conftest import person
from tests.project.desk.models import Effect
from tests.support.helpers import age, assert_sound, at_commit, empty_tables, queued, recover, sweep
from tests.support.provider import call

PLAN = [
    [call("external", note="e"), call("atomic", note="a")],
    None,
    [call("refund", note="r"), call("read")],
    None,
    "Done.",
]


@pytest.mark.parametrize("examples", [8, pytest.param(25, marks=pytest.mark.slow)])
def test_no_order_of_events_breaks_a_conversation(model, configure, examples):
    configure(TIME_SLICE=0, MAX_RECOVERIES=1)
    model.works_through(*PLAN)

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            empty_tables()
            self.staff = person("staff", "approve", "take_over_conversation")
            self.chat = agentkit.start("worker")
            self.turns = [agentkit.send(self.chat, "hi")]

        @precondition(lambda self: len(self.turns) < 4)
        @rule(if_busy=st.sampled_from(["queue", "steer", "interrupt"]))
        def send(self, if_busy):
            self.turns.append(agentkit.send(self.chat, "hi", if_busy=if_busy))

        @rule(times=st.integers(1, 4))
        def step(self, times):
            for _ in range(times):
                for turn_id in queued():
                    advance_turn(turn_id)

        @rule(number=st.integers(1, 4), fault=st.sampled_from(["crash-before", "crash-after", "drop-after"]))
        def crash(self, number, fault):
            with at_commit(number, fault):
                self.step(1)

        @rule(options=st.sampled_from([(), (), ("--no-resume",)]))
        def sweep(self, options):
            age()
            sweep(*options)

        @rule(verb=st.sampled_from(["cancel", "retry", "deliver"]), back=st.integers(0, 3))
        def act_on_a_turn(self, verb, back):
            turn = self.turns[-1 - back % len(self.turns)]
            try:
                advance_turn(turn.pk) if verb == "deliver" else getattr(agentkit, verb)(turn)
            except Conflict:
                assert verb != "deliver"

        @rule(verb=st.sampled_from(["approve", "deny"]))
        def decide(self, verb):
            for execution in ToolExecution.objects.awaiting_decision():
                getattr(agentkit, verb)(execution, by=self.staff)

        @rule()
        def add_message(self):
            agentkit.add_message(self.chat, "note")

        @rule()
        def change_hands(self):
            if self.chat.held_by:
                agentkit.hand_back(self.chat, by=self.staff)
            else:
                agentkit.reply(self.chat, "I'm here.", by=self.staff)

        @invariant()
        def a_held_conversation_has_no_turn_at_work(self):
            assert not (self.chat.held_by and self.chat.turns.unended().exists())

        @invariant()
        def the_rows_are_sound_and_no_effect_is_doubled(self):
            assert_sound()
            assert model.rejections == []
            done = Counter(Effect.objects.values_list("key", flat=True))
            for execution in ToolExecution.objects.exclude(tool_name="read"):
                if execution.tool_name == "external":
                    assert (execution.status == "completed") <= done[execution.pk] <= 1
                else:
                    assert done[execution.pk] == (execution.status == "completed")
                if execution.tool_name == "refund" and done[execution.pk]:
                    assert execution.decided_by == self.staff

        def teardown(self):
            for _ in range(10):
                if self.chat.turns.unended().exists():
                    recover()
                    self.decide("approve")
            assert not self.chat.turns.unended().exists()
            self.the_rows_are_sound_and_no_effect_is_doubled()

    run_state_machine_as_test(Machine, settings=settings(max_examples=examples, stateful_step_count=25))
