from collections.abc import Sequence
from typing import Any

from django.utils.functional import cached_property

from agentkit.definitions.context import ToolContext
from agentkit.definitions.lazy_text import Text
from agentkit.definitions.tools import Tool


class Toolkit:
    """Something added to an agent as a whole: tools, parts of its prompt, and a check on its answers."""

    tools: Sequence[Tool[..., Any]] = ()

    @cached_property
    def checks_output(self) -> bool:
        """Whether it has a `check` of its own. Answers that are checked are not streamed."""
        return getattr(self.check, "__func__", None) is not Toolkit.check

    def instructions(self, context: ToolContext) -> Text:
        """Text that speaks with the system's authority. Read once a turn."""
        return ""

    def notes(self, context: ToolContext) -> Text:
        """Text that users or models had a hand in, so it is shown with a user's authority. Read once a turn."""
        return ""

    def check(self, context: ToolContext, output: Any) -> bool | Text:
        return True
