import logging
import traceback

from agentkit.text import clean

logger = logging.getLogger("agentkit")


def report(error: BaseException, what: str) -> str:
    """Log an exception from the project's own code, and return its traceback as text that can be stored."""
    raw = "".join(traceback.format_exception(error))
    if (detail := clean(raw)) == raw:
        logger.error("%s", what, exc_info=error)
    else:  # a handler that encodes it would lose the record
        logger.error("%s\n%s", what, detail)
    return detail
