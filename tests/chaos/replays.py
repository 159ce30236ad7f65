"""Replays of turns that have ended, by the workers. Their model repeats the first call, and then makes new ones."""

from agentkit import evaluation
from agentkit.models import Turn
from tests.support.provider import Reply, call

MODEL = "other"
NOTE = "made in a replay"
NEW_CALLS = {"atomic": "rolled_back", "external": "not_run", "idempotent": "not_run", "refund": "rolled_back"}


class Replayer:
    def __init__(self):
        self.to_replay = []
        self.runs = []

    def is_idle(self):
        return not self.to_replay

    def attend(self):
        for turn in Turn.objects.filter(pk__in=self.to_replay).replayable():
            self.to_replay.remove(turn.pk)
            scorers = [evaluation.same_calls, evaluation.time_change]
            self.runs.append(evaluation.replay([turn], model=f"fake:{MODEL}", scorers=scorers, wait=False))

    def broken_promises(self, keys):
        """That the recorded call left nothing more is found by the audit of its original."""
        yield from (f"{key} left an effect" for key in keys[NOTE])
        for run in self.runs:
            result = run.results.get()
            ways = [answer["how"] for answer in result.calls.values()]
            if ways != ["recorded", *NEW_CALLS.values()] or result.scores.get("time_change") is None:
                yield f"{result} answered its calls by {ways}, and scored {result.scores}"


def reply(prompt, steps):
    if not prompt.results:
        return Reply(calls=[steps[0]], delay=0.01)
    if len(prompt.results) == 1:
        return Reply(calls=[call(tool, note=NOTE, seconds=0.1) for tool in NEW_CALLS], delay=0.01)
    return Reply(["Replayed."], delay=0.01)
