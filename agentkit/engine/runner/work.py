"""A claimed turn's rows, as its worker holds them between commits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from operator import attrgetter
from typing import Any, Protocol

from django.db.models import Q
from django.utils.functional import cached_property

from agentkit.definitions.agents import Agent
from agentkit.engine import prompt, snapshots, summaries
from agentkit.engine.runner.calls import Call, read_call, vet
from agentkit.engine.runner.claims import Claim
from agentkit.engine.runner.context import project_code_with_context
from agentkit.engine.transitions import executions, ledger, transcript
from agentkit.engine.transitions.executions import Result
from agentkit.models import Message, ModelCall, Snapshot, ToolExecution, Turn, db
from agentkit.models.prepared import Prepared
from agentkit.providers import prices

DEFAULT_WINDOW = 128_000
MOST_BYTES_A_TOKEN = 6
NEGLIGIBLE = 0.02

_TURN = Prepared(Turn, lambda pk: Turn.objects.filter(pk=pk))
_EXECUTIONS = Prepared(ToolExecution, lambda pk: ToolExecution.objects.filter(turn=pk))
_DOUBTFUL = Prepared(
    ToolExecution,
    lambda root: ToolExecution.objects.filter(turn__in=Turn.objects.filter(Q(pk=root) | Q(root_turn=root))).doubtful(),
)


class Action(Protocol):
    """Something slow, done between two commits. It ends by handing its outcome to `commit`."""

    def __call__(self, commit: "Commit", /) -> "Action | None": ...


# Records what an action did. It may be called again after a lost connection, and must then record nothing twice.
Outcome = Callable[[], None]
Commit = Callable[[Outcome], Action | None]


def nothing() -> None:
    """The outcome of no action."""


def again(commit: Commit) -> Action | None:
    """The action of having nothing slow to do."""
    return commit(nothing)


class Work:
    """A cache of the rows, never more: after any failed transaction it is read again."""

    turn: Turn
    snapshot: Snapshot
    history: list[Message]
    calls: list[Call]  # open ones, in the order asked
    doubtful: list[Call]  # those that may have had their effect without the model learning of it
    model_call: ModelCall | None
    stored_snapshots: dict[str, str]

    def __init__(self, claim: Claim, agent: Agent, should_yield: Callable[[], str | None]) -> None:
        self.claim, self.agent, self.should_yield = claim, agent, should_yield
        self.is_stale = True
        self.actions_done = 0
        self.files: dict[str, bytes | None] = {}  # by attachment, so that storage is read once for the claim
        self.retry_in: float = 0  # seconds to wait before the model is asked again
        self.has_given_up_summarising = False  # for as long as the prompt fits without

    def refresh(self) -> None:
        if self.is_stale:
            # Under the lock, so that a commit whose acknowledgement was lost has landed or failed by now.
            with self.claim.fence() as conversation:
                (turn,) = _TURN(self.claim.turn_id).fetch()
                turn.conversation = conversation
                self.read(turn)
            self.interpret()

    def read(self, turn: Turn, *, has_run: bool = True) -> None:
        """Load the rest of a locked turn's rows."""
        self.turn, self._seen = turn, turn.conversation.last_message_sequence
        self.history = prompt.history_of(turn)
        self.has_omissions = any(message.is_omission for message in self.history)
        self.stored_snapshots = snapshots.ids_by_digest(turn.conversation) if has_run or turn.sequence > 1 else {}
        self._own = _EXECUTIONS(turn.pk).fetch() if has_run else []
        self.model_call = ledger.running_call(turn) if has_run else None

    def interpret(self) -> None:
        """Make of the rows what the loop needs. This calls the project's code, so no lock may be held."""
        turn = self.turn
        self.snapshot = turn.snapshot or self._draft
        self.assembler, self.last_call_sequence = prompt.Assembler(), len(self._own)
        for execution in self._own:
            execution.turn = turn
        self.calls = [self.vet(execution) for execution in self._own if execution.is_open]
        self.doubtful = self._read_calls([execution for execution in self._own if execution.is_doubtful])
        # The first look-up imports a large package.
        self._windows = {model: prices.context_window(model) for model in (turn.model, *self.agent.fallback_models)}
        self.is_stale = False

    @cached_property
    def _draft(self) -> Snapshot:
        return snapshots.draft(self.agent, partial(project_code_with_context, self.turn))

    @property
    def model(self) -> str:
        return [self.turn.model, *self.agent.fallback_models][: self.turn.fallbacks + 1][-1]

    @property
    def context_window(self) -> int:
        return self.turn.context_window or self.agent.context_window or self._windows[self.model] or DEFAULT_WINDOW

    @property
    def prompt_tokens(self) -> int:
        """An estimate."""
        return (self.snapshot.size + sum(map(attrgetter("size"), self.history))) // summaries.BYTES_A_TOKEN

    def summary_could_help(self) -> bool:
        """Not if the turn's own input is too long by itself, or if all the rest is next to nothing beside it."""
        request = summaries.size_of_request(self.history, self.turn)
        window = self.agent.context_window or self._windows[self.model] or DEFAULT_WINDOW
        if not self.turn.steps and request > window * MOST_BYTES_A_TOKEN:
            return False
        return summaries.size_of_rest(self.history, self.turn) >= (self.snapshot.size + request) * NEGLIGIBLE

    def previous_error(self) -> str | None:
        """The code that the turn before this one ended with."""
        earlier = self.turn.conversation.turns.filter(sequence__lt=self.turn.sequence)
        error = earlier.values_list("error", flat=True).last()
        return error["code"] if error else None

    def vet(self, execution: ToolExecution) -> Call:
        return vet(self.turn, execution, self.agent, self.snapshot)

    def _read_calls(self, rows: list[ToolExecution]) -> list[Call]:
        return [read_call(self.turn, execution, self.agent) for execution in rows]

    def learn_of_doubts(self) -> Action | None:
        """Before a call starts, look for those that the rest of the tree has left in doubt. The tree's lock is held.

        If any is new, it must be read before the calls are screened. That runs validators, so it is an action.
        """
        turn = self.turn
        names = {call.execution.tool_name for call in self.calls if call.tool and not call.tool.delegates_to}
        if not (names and (turn.root_turn_id or turn.has_children)):
            return None
        known = {call.execution.pk for call in self.doubtful}
        in_tree = _DOUBTFUL(turn.root_turn_id or turn.pk).fetch()
        if not (new := [each for each in in_tree if each.tool_name in names and each.pk not in known]):
            return None

        def learn(commit: Commit) -> Action | None:
            self.doubtful += db.persist(partial(self._read_calls, new))
            return commit(nothing)

        return learn

    @contextmanager
    def transaction(self, *, trusting_cache: bool) -> Iterator[None]:
        self.refresh()
        self.is_stale, turn = True, self.turn
        with (self.claim.fence_if_unchanged if trusting_cache else self.claim.fence)(turn) as conversation:
            turn.conversation = conversation
            self._catch_up()
            before = (turn.updated_at, conversation.last_message_sequence)
            yield
            self._seen = conversation.last_message_sequence
            if (turn.updated_at, self._seen) == before:
                turn.write()  # or an earlier try at this commit, still on its way, would find nothing changed
        self.is_stale = False

    def _catch_up(self) -> None:
        """Read what others may do to a running turn: decide on its calls, and answer those that it delegated."""
        turn = self.turn
        if turn.conversation.last_message_sequence != self._seen:
            self.history += turn.messages.filter(sequence__gt=self._seen)
        waiting = [call for call in self.calls if call.execution.is_awaiting_approval or call.execution.is_delegated]
        if waiting:
            rows = turn.tool_executions.in_bulk([call.execution.pk for call in waiting])
            for call in waiting:
                call.execution = rows[call.execution.pk]
        self.calls = [call for call in self.calls if call.execution.is_open]

    def open_call(self, execution_id: str) -> Call | None:
        return next((call for call in self.calls if call.execution.pk == execution_id), None)

    def append(self, **fields: Any) -> None:
        self.history.append(transcript.append(self.turn.conversation, turn=self.turn, **fields))

    def finish(self, call: Call, result: Result) -> None:
        self.history.append(executions.finish(call.execution, result))
        self.calls.remove(call)
        if call.execution.is_doubtful:
            self.doubtful.append(call)


current_work: ContextVar[Work] = ContextVar("agentkit_work")
current_execution: ContextVar[str] = ContextVar("agentkit_execution")
