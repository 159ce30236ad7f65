from copy import copy

from django.db.models import Model
from django.dispatch import Signal

from agentkit.models import db


def announce(signal: Signal, **rows: Model) -> None:
    """Send a signal after the commit, with the row as it is now."""
    ((name, row),) = rows.items()
    if signal.has_listeners(type(row)):
        arguments = {name: copy(row)}
        db.on_commit(lambda: signal.send_robust(type(row), **arguments))
