import logging
from contextlib import ExitStack
from copy import copy

from django.dispatch import Signal

from agentkit.engine.turn_context import project_code
from agentkit.models import ToolExecution, Turn, db

logger = logging.getLogger(__name__)


def announce(signal: Signal, **rows: Turn | ToolExecution) -> None:
    """Send a signal after the commit, with the row as it is now."""
    ((name, row),) = rows.items()
    if not signal.has_listeners(type(row)):
        return
    turn = row if isinstance(row, Turn) else row.turn
    arguments = {name: copy(row)}

    def send() -> None:
        with ExitStack() as context:
            try:
                db.persist(lambda: context.enter_context(project_code(turn)))
            except Exception as error:  # receivers should still hear of the turn that this has failed
                logger.warning("A signal is sent outside TURN_CONTEXT, which raised %r", error)
            signal.send_robust(type(row), **arguments)

    db.on_commit(send)
