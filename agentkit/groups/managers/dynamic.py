from typing import Any

from django.utils.functional import cached_property

from agentkit.definitions.context import ToolContext
from agentkit.definitions.toolkit import Toolkit
from agentkit.groups.manager import Finish, Manager, Speak
from agentkit.groups.managers.choice import Choice, one_of
from agentkit.groups.meeting import Meeting


class Dynamic(Manager):
    """The manager picks each next speaker, until someone says the token or the members have had their turns."""

    type = "dynamic"
    has_agent = True
    defaults = {"termination_token": "DONE!", "max_turns": 10}

    def next(self, meeting: Meeting) -> Speak | Finish:
        if not meeting.speeches:
            return Speak(self.agent)
        last = meeting.speeches[-1]
        if last.choice:
            return Speak(last.choice["speaker"])
        spoken = sum(speech.agent != self.agent for speech in meeting.speeches)
        if last.agent == self.agent or self.settings["termination_token"] in last.text:
            return Finish()
        return Finish() if spoken >= self.settings["max_turns"] else Speak(self.agent)

    @cached_property
    def _chair(self) -> Toolkit:
        return Chair(self.members, self.settings["termination_token"])

    def toolkit_for(self, agent: str) -> Toolkit | None:
        return self._chair if agent == self.agent else None


class Chair(Choice):
    def __init__(self, members: Any, token: str) -> None:
        self.token = token
        advice = f"Use it to choose who speaks next. When nothing is left to do, answer the user and end with {token}"
        super().__init__("choose_speaker", advice, {"speaker": one_of(members)}, ["speaker"])

    def check(self, context: ToolContext, output: Any) -> bool | str:
        return self.token in str(output) or f"Either call choose_speaker, or end your answer with {self.token}"
