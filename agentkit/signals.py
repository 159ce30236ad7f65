"""Sent after the commit that they report. A receiver that raises is logged and changes nothing."""

from django.dispatch import Signal

turn_started = Signal()  # sender=Turn, turn=
turn_finished = Signal()  # sender=Turn, turn=
tool_started = Signal()  # sender=ToolExecution, execution=
tool_finished = Signal()  # sender=ToolExecution, execution=
approval_requested = Signal()  # sender=ToolExecution, execution=
person_requested = Signal()  # sender=ToolExecution, execution=, conversation=, reason=
