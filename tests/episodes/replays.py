"""Replays every turn that was played: by the workers with the recorded model, and here with one that differs."""

import json
from collections import Counter
from dataclasses import replace
from itertools import count

from agentkit import evaluation
from agentkit.models import Conversation, Decision, Message, ReplayResult, Turn
from tests.chaos.tenants import effects_everywhere
from tests.episodes import recordings
from tests.episodes.model import RecordedModel
from tests.support.provider import Reply, call

SHARE_THAT_DIFFERS = 0.2
TURNS_A_KILL = 100
OTHER_WRITE = "cancel_reservation"


class DifferingModel(RecordedModel):
    """In the chosen turns it leaves out the calls, changes an argument, or makes a write of its own."""

    def __init__(self, recorded, chosen):
        vars(self).update(vars(recorded), matched=[], mismatches=[])
        self.chosen = chosen  # by the episode's id and the turn's number: one of three ways
        self.new_calls = Counter()

    def reply(self, prompt):
        turn_number = sum(message["role"] == "user" for message in prompt.body["messages"])
        way = self.chosen.get((prompt.body["model"], turn_number))
        if way is None:
            return super().reply(prompt)
        if prompt.body["messages"][-1]["role"] == "tool":
            return "It went another way."
        recorded = super().reply(prompt)
        if recorded.calls and way == 0:
            return "I won't."
        if recorded.calls and way == 1:
            first = recorded.calls[0]
            other = replace(first, arguments=json.dumps({**json.loads(first.arguments), "unrecorded": True}))
        else:
            other = call(OTHER_WRITE, reservation_id="NONE")
        self.new_calls[other.name] += 1
        return Reply(calls=[other])


class Replays:
    def __init__(self, run, random):
        self.cluster = run.cluster
        self.recorded = run.model
        self.random = random
        self.numbers = {
            turn_id: (customer.episode.id, number)
            for customer in run.customers
            for number, turn_id in enumerate(customer.turn_ids, 1)
        }
        self.kills = 0

    def play(self):
        self.before = what_owners_have()
        self.effects_before = Counter(effect.note for effect in effects_everywhere())
        turns = Turn.objects.filter(conversation__replay=None).order_by("created_at")

        self.same_model = DifferingModel(self.recorded, {})
        self.cluster.provider.default = self.same_model.reply
        self.same = evaluation.replay(turns, scorers=[evaluation.same_calls], wait=False)
        self._kill_at = count(min(TURNS_A_KILL, len(self.numbers) // 2), TURNS_A_KILL)
        self._next_kill = next(self._kill_at)
        self.cluster.wait_for(lambda: self.same.has_ended, "every replay to be scored", meanwhile=self._kill_if_due)

        self.chosen = self.random.sample(sorted(self.numbers), max(int(len(self.numbers) * SHARE_THAT_DIFFERS), 1))
        ways = {self.numbers[turn_id]: index % 3 for index, turn_id in enumerate(self.chosen)}
        self.other_model = DifferingModel(self.recorded, ways)
        self.cluster.provider.default = self.other_model.reply
        self.other = evaluation.replay(turns, scorers=[evaluation.same_calls])

    def _kill_if_due(self):
        if self.same.results.scored().count() >= self._next_kill:
            self._next_kill = next(self._kill_at)
            self.cluster.replace(self.random.choice(self.cluster.workers))
            self.kills += 1

    def report(self):
        """Prints the counts, and returns the findings."""
        left = Counter(effect.note for effect in effects_everywhere()) - self.effects_before
        new_calls = self.other_model.new_calls
        new_reads = Counter({f"replayed {name}": n for name, n in new_calls.items() if not recordings.is_write(name)})
        ways = Counter(answer["how"] for result in ReplayResult.objects.all() for answer in result.calls.values())
        reported = {result.original_id for result in self.other.results.differing()}
        print(f"{self.same.results.scored().count():6} turns replayed by the workers, with {self.kills} kills")
        print(f"{len(self.same_model.matched):6} of their prompts were as recorded")
        print(f"{self.other.results.scored().count():6} replayed here, of which {len(reported)} differ")
        print(f"{ways.total():6} replayed tool calls: {', '.join(f'{n} {how}' for how, n in ways.most_common())}")
        return {
            "turns not replayed": [f"{run.skipped} in {run}" for run in (self.same, self.other) if run.skipped],
            "replayed prompts unlike the recording": [*self.same_model.mismatches, *self.other_model.mismatches],
            "replays unlike their original": [
                f"{result.original_id}: {result.turn.error or result.turn.output_text[:80]}"
                for result in self.same.results.select_related("original", "turn")
                if result.scores != {"same_calls": True} or result.turn.output_text != result.original.output_text
            ],
            "differences missed or made up": sorted(reported ^ set(self.chosen)),
            "rows left by a replay, but for its new reads": [*(left - new_reads), *(new_reads - left)],
            "owners' rows changed by a replay": [
                name for name, rows in what_owners_have() if (name, rows) not in self.before
            ],
        }


def what_owners_have():
    tables = {
        "conversations": Conversation.objects.filter(replay=None),
        "turns": Turn.objects.filter(conversation__replay=None),
        "messages": Message.objects.filter(conversation__replay=None),
        "decisions": Decision.objects.all(),
    }
    return [(name, list(rows.order_by("pk").values_list())) for name, rows in tables.items()]
