import logging
from contextlib import ExitStack
from copy import copy

from django.dispatch import Signal

from agentkit.definitions.listeners import SIGNAL_NAMES, arguments_of, listening_to
from agentkit.engine.transitions import deliveries
from agentkit.engine.turn_context import project_code
from agentkit.models import ToolExecution, Turn
from agentkit.sql import transactions
from agentkit.sql.retries import retrying

logger = logging.getLogger(__name__)


def announce(signal: Signal, row: Turn | ToolExecution) -> None:
    """Store a delivery for each listener, and send the signal after the commit with the row as it is now."""
    turn = row if isinstance(row, Turn) else row.turn
    if turn.is_side_turn:  # its tool call's own signals say all that there is to say
        return
    if turn.conversation.is_replay:
        return
    for listener in listening_to(SIGNAL_NAMES[signal], turn.agent_name):
        deliveries.create(listener, row)
    if not signal.has_listeners(type(row)):
        return
    arguments = arguments_of(SIGNAL_NAMES[signal], copy(row))

    def send() -> None:
        with ExitStack() as context:
            try:
                retrying(lambda: context.enter_context(project_code(turn)))
            except Exception as error:  # receivers should still hear of the turn that this has failed
                logger.warning("A signal is sent outside TURN_CONTEXT, which raised %r", error)
            signal.send_robust(type(row), **arguments)

    transactions.on_commit(send)
