import logging
import traceback
from contextvars import ContextVar
from typing import Any

from agentkit.text import clean

logger = logging.getLogger("agentkit")
turn_id: ContextVar[str | None] = ContextVar("agentkit_turn_id", default=None)


def label_records() -> None:
    """Give every log record, a tool's own too, the attribute `agentkit_turn`: the id of the turn being run, or None."""
    make = logging.getLogRecordFactory()

    def make_labelled(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        record.agentkit_turn = turn_id.get()
        return record

    logging.setLogRecordFactory(make_labelled)


def report(error: BaseException, what: str) -> str:
    """Log an exception from the project's own code, and return its traceback as text that can be stored."""
    raw = "".join(traceback.format_exception(error))
    if (detail := clean(raw)) == raw:
        logger.error("%s", what, exc_info=error)
    else:  # a handler that encodes it would lose the record
        logger.error("%s\n%s", what, detail)
    return detail
