"""A replay's tool calls beside its original's. Those of sub-agents are left out: a task that differs shows as much."""

from dataclasses import dataclass

from agentkit.models import ReplayResult, ToolExecution, Turn


@dataclass(frozen=True)
class Pair:
    """One side is None for a call that only the other made."""

    original: ToolExecution | None
    replayed: ToolExecution | None
    how: str = ""  # the replayed one was answered. Empty if it was refused

    @property
    def is_the_same(self) -> bool:
        return bool(self.original and self.replayed)


def pairs_of(result: ReplayResult) -> list[Pair]:
    """In the replay's order, and then those that it did not make."""
    unpaired = {each.pk: each for each in result.original.tool_executions.all()}
    pairs = []
    for replayed in result.turn.tool_executions.all() if result.turn else ():
        answer = result.calls.get(replayed.pk, {})
        # One that was refused, on either side, has not been matched with a recording.
        alike = (pk for pk, each in unpaired.items() if _is_written_alike(each, replayed))
        pk = answer["original"] if answer.get("original") in unpaired else next(alike, "")
        pairs.append(Pair(unpaired.pop(pk, None), replayed, answer.get("how", "")))
    return [*pairs, *(Pair(each, None) for each in unpaired.values())]


def _is_written_alike(one: ToolExecution, other: ToolExecution) -> bool:
    return one.tool_name == other.tool_name and one.arguments == other.arguments


def has_same_calls(result: ReplayResult) -> bool:
    """Reads may come in any order. A replay that did not complete is never the same."""
    if result.turn is None or result.turn.status != Turn.Status.COMPLETED:
        return False
    pairs = pairs_of(result)
    if any(not pair.is_the_same or _was_refused_anew(pair) for pair in pairs):
        return False
    writes = [pair.original.sequence for pair in pairs if pair.original and pair.original.effect != "read"]
    return writes == sorted(writes)


def _was_refused_anew(pair: Pair) -> bool:
    """As when the agent no longer has the tool, or its parameters have changed."""
    assert pair.original
    assert pair.replayed
    return not pair.how and (pair.replayed.error or {}).get("code") != (pair.original.error or {}).get("code")
