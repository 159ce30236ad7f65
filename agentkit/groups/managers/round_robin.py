from agentkit.groups.manager import Finish, Manager, Speak
from agentkit.groups.meeting import Meeting


class RoundRobin(Manager):
    """Members speak in order."""

    type = "round_robin"
    defaults = {"max_turns": None}

    def next(self, meeting: Meeting) -> Speak | Finish:
        spoken = len(meeting.speeches)
        if spoken >= (self.settings["max_turns"] or len(self.members)):
            return Finish()
        return Speak(self.members[spoken % len(self.members)])
