from dataclasses import replace
from datetime import timedelta

from agentkit.definitions.context import ToolContext
from agentkit.definitions.toolkit import Toolkit
from agentkit.definitions.tools import tool
from agentkit.definitions.waits import Wait
from agentkit.engine.transitions import hands
from agentkit.exceptions import ConfigurationError

_NOBODY_CAME = "Nobody came in time, so the conversation is yours again. Tell the user so, and help as far as you can."
_NOT_NEEDED = "Nobody was asked for this time, because a person had been asked for already, or was there."


class HandOff(Toolkit):
    """Lets an agent ask for a member of staff. If nobody takes over within `timeout`, the agent is told so."""

    def __init__(self, *, timeout: timedelta | float = timedelta(minutes=15)) -> None:
        try:
            self._timer = Wait(timeout, on_timeout=_NOBODY_CAME)
        except ConfigurationError as error:
            raise ConfigurationError(str(error).replace("Wait.timeout", "HandOff's timeout")) from None
        # The request is made as the call is submitted. All that is left for the tool is to time it.
        timing = tool(self.ask_for_a_person, effect="read", background=True, private=True, max_calls=1)
        self.tools = [replace(timing, on_submit=hands.request_person)]

    def ask_for_a_person(self, ctx: ToolContext, reason: str) -> Wait | str:
        """Ask a member of staff to take over, when the user wants a person or you can't help. Then only tell the
        user that you have asked.

        Args:
            reason: What the user needs, in a sentence or two. Only staff will read it.
        """
        conversation = ctx.conversation.root or ctx.conversation
        return self._timer if conversation.person_request_id == ctx.idempotency_key else _NOT_NEEDED
