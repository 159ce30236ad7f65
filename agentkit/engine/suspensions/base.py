from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar

from agentkit.definitions.budget import Budget
from agentkit.definitions.tools import Tool
from agentkit.engine.tools.validation import ValidatedCall
from agentkit.engine.transitions.executions import Result
from agentkit.models import ToolExecution, Turn

if TYPE_CHECKING:
    from agentkit.engine.runner.claim import Claim


class Suspension(ABC):
    """One kind of wait. It keeps no state: all is on the execution's row. All but `prepare` is called inside the fence.

    Whatever ends a wait takes the turn's lock, makes the execution pending or gives it a result, and wakes the turn.
    """

    # What it waits for. A turn that parks on it has this as the reason in its timeline.
    waits_for: ClassVar[str]
    # Whether the tool call's work has begun by the time that it waits, so that it is too late to refuse it.
    is_under_way: ClassVar[bool]

    @abstractmethod
    def holds(self, execution: ToolExecution) -> bool:
        """Whether an open execution is suspended in this way."""

    # Until when.

    def deadline(self, execution: ToolExecution) -> datetime | None:
        return None

    def result_at_deadline(self, execution: ToolExecution) -> Result:
        raise NotImplementedError

    # A wait can begin at three moments: before the tool's function, in its place, or after it.

    def suspend_on_request(self, turn: Turn, call: ValidatedCall) -> Result | None:
        """Offered every open tool call that is not suspended, however many are ahead of it. A result refuses it."""
        return None

    def stands_in_for(self, tool: Tool[..., Any]) -> bool:
        return False

    def suspend_in_place(self, turn: Turn, budget: Budget, calls: Sequence[ValidatedCall]) -> Result | None:
        """Given the next tool calls in order that it holds or stands in for. A result refuses them all."""
        return None

    def suspend_on_return(self, execution: ToolExecution, result: Result) -> bool:
        """Offered what each tool's function gave. True if that has suspended the execution."""
        return False

    # If beginning or ending a wait takes the project's code, that is done in a step of its own.

    def needs_preparing(self, turn: Turn, call: ValidatedCall) -> bool:
        """While this is true, the tool call is neither reviewed nor run."""
        return False

    def prepare(self, call: ValidatedCall, claim: "Claim") -> Any:
        """Outside any transaction. It must leave nothing behind, since it is done again after a crash."""
        raise NotImplementedError

    def result_once_prepared(self, call: ValidatedCall, preparation: Any) -> Result | None:
        """Write down what `prepare` gave, so that it is no longer needed. A result ends the tool call."""
        raise NotImplementedError
