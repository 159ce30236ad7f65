from itertools import takewhile

from django.utils.functional import cached_property

from agentkit.definitions.toolkit import Toolkit
from agentkit.groups.manager import Finish, Manager, Speak
from agentkit.groups.managers.choice import Choice, one_of
from agentkit.groups.meeting import Meeting
from agentkit.text import dumps


class Supervisor(Manager):
    """The manager gives work to members, who run at once. Then it gives more, or answers."""

    type = "supervisor"
    has_agent = True

    def next(self, meeting: Meeting) -> Speak | list[Speak] | Finish:
        speeches = meeting.speeches
        latest = list(takewhile(lambda speech: speech.agent != self.agent, reversed(speeches)))
        if len(latest) < len(speeches):
            if not (choice := speeches[-len(latest) - 1].choice):
                return Finish()
            # After a retry, some may have answered already.
            answered = {speech.agent for speech in latest}
            if waiting := [speak for speak in self._assigned(choice["assignments"]) if speak.agent not in answered]:
                return waiting
        failures = [dumps({"agent": each.agent, "failed": each.error["message"]}) for each in latest if each.error]
        return Speak(self.agent, "\n".join(failures))

    def _assigned(self, assignments: list[dict[str, str]]) -> list[Speak]:
        tasks: dict[str, list[str]] = {}
        for each in assignments:
            for member in [each["member"]] if each["member"] in self.members else self.members:
                tasks.setdefault(member, []).append(dumps({"from_agent": self.agent, "task": each["task"]}))
        return [Speak(member, "\n".join(lines)) for member, lines in tasks.items()]

    @cached_property
    def _assign(self) -> Toolkit:
        fields = {"member": one_of([*self.members, "*"]), "task": {"type": "string"}}
        assignment = {"type": "object", "properties": fields, "required": list(fields)}
        return Choice(
            "assign",
            'Give tasks to members, all in one call; "*" is every member. They work at once, and you then hear their '
            "answers. When you need nothing more, answer the user instead.",
            {"assignments": {"type": "array", "items": assignment, "minItems": 1}},
            ["assignments"],
        )

    def toolkit_for(self, agent: str) -> Toolkit | None:
        return self._assign if agent == self.agent else None

    def tolerates_failure_of(self, agent: str) -> bool:
        return agent != self.agent
