"""A claimed turn as its worker holds it between commits, and the two things that move it: steps and a director."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, Generic, TypeVar

from django.utils.functional import cached_property

from agentkit.conf import TenantSettings, settings
from agentkit.definitions.agents import Agent
from agentkit.engine import by_context, suspensions
from agentkit.engine.prompt import assembly, snapshots, summaries
from agentkit.engine.prompt.history import history_of
from agentkit.engine.runner import stand_ins
from agentkit.engine.runner.claim import Claim
from agentkit.engine.tool_context import project_code_with_context
from agentkit.engine.tools.validation import NO_LONGER_AVAILABLE, ValidatedCall, read_call, validate_call
from agentkit.engine.transitions import executions, ledger, spending, transcript, turns
from agentkit.engine.transitions.executions import Result
from agentkit.models import Message, ModelCall, Snapshot, ToolExecution, Turn
from agentkit.models.engine_keys import NO_METADATA, EngineMetadata
from agentkit.providers import prices
from agentkit.sql import database
from agentkit.sql.prepared import Prepared

Outcome = TypeVar("Outcome")

DEFAULT_WINDOW = 128_000

_TURN = Prepared(Turn, lambda pk: Turn.objects.filter(pk=pk))
_EXECUTIONS = Prepared(ToolExecution, lambda pk: ToolExecution.objects.filter(turn=pk))


class Step(Generic[Outcome]):
    """Something slow that is done between two commits. It is made inside the first, and recorded by the second."""

    def perform(self) -> Outcome:
        """Outside any transaction. It may run the project's code, and writes nothing of the turn's."""
        raise NotImplementedError

    def record(self, outcome: Outcome) -> None:
        """Inside the fence. It may be called again after a lost connection, and must then record nothing twice."""

    def record_late(self, outcome: Outcome) -> None:
        """In place of `record`, if the claim was lost meanwhile. It may only add notes that change no status."""


class EmptyStep(Step[None]):
    """For when there is nothing slow to do, and the loop should only look at the rows again."""

    def perform(self) -> None:
        pass


EMPTY_STEP = EmptyStep()


class Director(ABC):
    """Chooses what a turn does when it has no open tool calls. The usual one asks the model."""

    # Whether it may be asked in a transaction that then proves to be outdated, and so be asked twice.
    is_repeatable = False
    # Whether turns that are sent to steer its turn join it.
    takes_steering = False

    def messages_to_check(self, run: "TurnRun") -> Sequence[Message]:
        """Inside the fence. All that it may pass on to a model, and that none has read yet, is among these."""
        return []

    @abstractmethod
    def next_step(self, run: "TurnRun") -> Step[Any] | None:
        """Inside the fence. It gives None only after it has parked or ended the turn."""


@dataclass(frozen=True, kw_only=True, eq=False)
class DirectedAgent(Agent):
    """An agent whose steps are chosen by code, and not by a model."""

    director: Director


class TurnRun:
    """A cache of the rows, never more: after any failed transaction it is read again."""

    turn: Turn
    asking_turn: Turn  # the one that the project's code is told of. It differs only for a side turn
    stand_in: stand_ins.StandIn | None
    snapshot: Snapshot
    stored_snapshots: dict[str, str]  # the ids of the conversation's snapshots, by digest
    history: list[Message]
    has_omissions: bool
    assembler: assembly.Assembler
    model_call: ModelCall | None  # the one that is under way
    tool_calls: list[ValidatedCall]  # the open ones, in the order asked
    doubtful: list[ValidatedCall]  # those that may have had their effect without the model learning of it
    submitted: list[ValidatedCall]  # background calls that may not be made again yet
    done_before_edit: list[ValidatedCall]  # what the turns that this one replaces did, as far as it has been read
    last_execution_sequence: int
    has_tool_files: bool

    def __init__(self, claim: Claim, agent: Agent, director: Director, tenant: TenantSettings) -> None:
        self.claim = claim
        self.caller: TurnRun | None = current_run.get(None)  # the run whose own code is waiting for this one
        self.agent = agent  # its tools are a list once `interpret` has run
        self._tools_may_change = callable(agent.tools)
        self.director = director
        self.tenant = tenant  # as it was when the turn was claimed
        self.is_stopping: Callable[[], bool] = lambda: False  # whether its worker is
        self._slice_ends = time.monotonic() + settings.TIME_SLICE
        self._chosen_model = ""
        self.has_passed_checks = not agent.input_checks or isinstance(agent, DirectedAgent)
        self.is_stale = True
        self.has_taken_a_step = False
        self.files: dict[str, bytes | None] = {}  # by attachment, so that storage is read once for the claim
        self.counter_ids: spending.CounterIds = {}
        self.retry_in: float = 0  # seconds to wait before the model is asked again
        self.gives_way = False  # to other tenants, so it waits with no worker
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
        self.turn = turn
        self.stand_in = stand_ins.for_turn(turn)
        self._last_message_seen = turn.conversation.last_message_sequence
        self.history = history_of(turn)
        self.has_omissions = any(message.is_omission for message in self.history)
        self.stored_snapshots = snapshots.ids_by_digest(turn.conversation) if has_run or turn.sequence > 1 else {}
        if turn.is_side_turn:
            self._executions = [executions.carried_by(turn)]
            self.asking_turn = self._executions[0].turn
        else:
            self._executions = _EXECUTIONS(turn.pk).fetch() if has_run else []
            self.asking_turn = turn
        self.has_tool_files = any(each.files for each in self._executions)
        self.model_call = ledger.running_model_call(turn) if has_run else None

    def interpret(self) -> None:
        """Make of the rows what the loop needs. This calls the project's code, so no lock may be held."""
        turn = self.turn
        if self.awaits_checks:
            self._prepare_for_checks()
            return
        if not (self.own_model or isinstance(self.agent, DirectedAgent)):
            self._chosen_model = by_context.model_of(turn, self.agent, self.tenant)
        self.agent = by_context.with_tools(self.asking_turn, self.agent)
        self.snapshot = turn.snapshot or self._draft_snapshot
        self.assembler = assembly.Assembler()
        self.last_execution_sequence = len(self._executions)
        for execution in self._executions:
            execution.turn = self.asking_turn
        ours = [each for each in self._executions if each.background == turn.is_side_turn]
        self.tool_calls = [self.validate_call(each) for each in ours if each.is_open]
        self.doubtful = [read_call(self.asking_turn, each, self.agent) for each in self._executions if each.is_doubtful]
        self.submitted = []
        self.done_before_edit = []
        # The first look-up imports a large package.
        self._windows = {model: prices.context_window(model) for model in self._models}
        self.is_stale = False

    @property
    def awaits_checks(self) -> bool:
        """Until its input has passed, none of the agent's functions is called, since one may show it to a model."""
        return not (self.has_passed_checks or self.turn.snapshot_id or self.turn.is_side_turn)

    def _prepare_for_checks(self) -> None:
        if not (self.own_model or callable(self.agent.model)):  # for a reasoning step that a check takes
            self._chosen_model = by_context.model_of(self.turn, self.agent, self.tenant)
        self.tool_calls = []
        self.doubtful = []
        self.submitted = []
        self.done_before_edit = []
        self.is_stale = False

    @cached_property
    def _draft_snapshot(self) -> Snapshot:
        return snapshots.draft(self.agent, partial(project_code_with_context, self.asking_turn))

    def validate_call(self, execution: ToolExecution) -> ValidatedCall:
        call = validate_call(self.asking_turn, execution, self.agent, self.snapshot)
        if self._tools_may_change and call.tool is None and (execution.background or not call.refusal):
            call.refusal = NO_LONGER_AVAILABLE  # there is no newer worker to wait for
        return call

    @property
    def own_model(self) -> str:
        """If it was left to the worker to choose, the first model call stores it on the turn."""
        return self.turn.model or self._chosen_model

    @property
    def _models(self) -> list[str]:
        return [self.own_model, *self.agent.fallback_models]

    @property
    def model(self) -> str:
        """The turn's own, or the fallback that it has come to."""
        return self._models[min(self.turn.fallbacks, len(self.agent.fallback_models))]

    @property
    def stated_window(self) -> int:
        return self.agent.context_window or self._windows[self.model] or DEFAULT_WINDOW

    @property
    def context_window(self) -> int:
        """The stated one, unless an overflow has shown it to be smaller."""
        return self.turn.context_window or self.stated_window

    @property
    def prompt_tokens(self) -> int:
        """An estimate."""
        return (self.snapshot.size + sum(map(attrgetter("size"), self.history))) // summaries.BYTES_A_TOKEN

    def reason_to_unclaim(self) -> str | None:
        """Never before one step, or the turn might get nowhere. Nor before a back-off, which only this run knows of."""
        if not self.has_taken_a_step or self.retry_in:
            return None
        return "shutdown" if self.is_stopping() else "time_slice" if time.monotonic() >= self._slice_ends else None

    def may_trust_cache(self) -> bool:
        return self.director.is_repeatable and not database.connection().in_atomic_block

    @contextmanager
    def transaction(self, *, trusting_cache: bool) -> Iterator[None]:
        self.refresh()
        self.is_stale = True  # until the transaction has committed
        turn = self.turn
        fence = self.claim.fence_if_unchanged if trusting_cache else self.claim.fence
        with fence(turn) as conversation:
            turn.conversation = conversation
            self._catch_up()
            before = (turn.updated_at, conversation.last_message_sequence)
            yield
            self._last_message_seen = conversation.last_message_sequence
            if (turn.updated_at, conversation.last_message_sequence) == before:
                turn.write()  # or an earlier try at this commit, still on its way, would find nothing changed
        self.is_stale = False

    def _catch_up(self) -> None:
        """Read what others may do to a running turn: end the waits of its suspended executions."""
        turn = self.turn
        if turn.conversation.last_message_sequence != self._last_message_seen:
            self.history += turn.messages.filter(sequence__gt=self._last_message_seen)
        suspended = [call for call in self.tool_calls if suspensions.holding(call.execution)]
        if suspended:
            rows = ToolExecution.objects.in_bulk([call.execution.pk for call in suspended])
            for call in suspended:
                call.execution = rows[call.execution.pk]
                call.execution.turn = self.asking_turn
                if turn.is_side_turn:
                    call.execution.child_turn = turn
        self.tool_calls = [call for call in self.tool_calls if call.execution.is_open]

    def open_tool_call(self, execution_id: str) -> ValidatedCall | None:
        return next((call for call in self.tool_calls if call.execution.pk == execution_id), None)

    def running_tool_call(self, execution_id: str) -> ValidatedCall | None:
        """None once what its tool gave has been recorded, as a result or as a wait."""
        call = self.open_tool_call(execution_id)
        return call if call and call.execution.status == ToolExecution.Status.RUNNING else None

    def append(self, *, metadata: EngineMetadata = NO_METADATA, **fields: Any) -> None:
        """Add a message to the transcript."""
        message = transcript.append(self.turn.conversation, turn=self.turn, metadata=metadata.stored(), **fields)
        self.history.append(message)

    def finish(self, call: ValidatedCall, result: Result) -> None:
        """Give an open tool call its result. A terminal tool's ends the turn."""
        tool = call.tool
        if message := executions.finish(call.execution, result):
            self.history.append(message)
            if tool and tool.is_read_whole and not result.error:
                message.keep_whole()
        self.tool_calls.remove(call)
        self.has_tool_files = self.has_tool_files or bool(result.files)
        if call.execution.started_at and call.execution.effect != "read":
            for later in self.tool_calls:
                later.is_overtaken = True
        if call.execution.is_doubtful:
            self.doubtful.append(call)
        if tool and tool.terminal and not result.error:
            turns.complete_with_result(self.turn, result.value)
            self.tool_calls = []


current_run: ContextVar[TurnRun] = ContextVar("agentkit_run")
