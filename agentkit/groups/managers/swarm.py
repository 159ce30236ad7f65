from agentkit.definitions.toolkit import Toolkit
from agentkit.groups.manager import Finish, Manager, Speak
from agentkit.groups.managers.choice import Choice, one_of
from agentkit.groups.meeting import Meeting


class Swarm(Manager):
    """No manager: a speaker hands off to a peer, and whoever spoke last takes the next message."""

    type = "swarm"
    defaults = {"max_turns": 10}

    def next(self, meeting: Meeting) -> Speak | Finish:
        if not meeting.speeches:
            previous = meeting.last_speaker()
            return Speak(previous if previous and previous in self.members else self.members[0])
        choice = meeting.speeches[-1].choice
        return Speak(choice["to"]) if choice and len(meeting.speeches) < self.settings["max_turns"] else Finish()

    def toolkit_for(self, agent: str) -> Toolkit | None:
        if not (peers := [member for member in self.members if member != agent]):
            return None
        say = {"type": "string", "pattern": r"\S", "description": "What you say, to the user and to that agent."}
        advice = "Use it to pass the conversation to an agent who is better suited to it."
        return Choice("hand_off", advice, {"to": one_of(peers), "say": say}, ["to", "say"])
