"""Answering a turn's tool calls in place of its tools, as a replay does."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from django.utils.module_loading import import_string

from agentkit.definitions import registry
from agentkit.engine.tools.validation import ValidatedCall
from agentkit.models import Turn
from agentkit.seams import Seam

if TYPE_CHECKING:
    from agentkit.engine.runner.run import Step, TurnRun


class StandIn(ABC):
    """It is given each tool call that has not been refused, one at a time. Nobody is asked to approve any."""

    @abstractmethod
    def step_for(self, run: "TurnRun", call: ValidatedCall) -> "Step[Any] | None":
        """Inside the fence. None lets the tool call go on as it would in any turn."""


@Seam
def for_turn(turn: Turn) -> StandIn | None:
    stand_in: StandIn | None = import_string(registry.replay_stand_in)() if turn.conversation.is_replay else None
    return stand_in
