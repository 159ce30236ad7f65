from agentkit.groups.manager import Finish, Manager, Speak
from agentkit.groups.meeting import Meeting, render
from agentkit.models import Message
from agentkit.models.engine_keys import TurnOptions

# One run reads no more than this. What is left waits for the next.
MOST_READ = 200_000
CUE = "You are working in the background. Bring the shared memory up to date with what is above, then say what changed."


class Sleeptime(Manager):
    """The manager answers the user. Every so often the members, in the background, put what was said in memory."""

    type = "sleeptime"
    has_agent = True
    defaults = {"sleeptime_agent_frequency": 5}

    def next(self, meeting: Meeting) -> Speak | Finish:
        if meeting.is_background:
            return self._remember(meeting)
        if not meeting.speeches:
            return Speak(self.agent)
        # In the commit that completes the turn, so it is counted exactly once.
        meeting.state.write(turns_counter=meeting.state.turns_counter + 1)
        if self.is_due(meeting):
            meeting.run_in_background()
        return Finish()

    def is_due(self, meeting: Meeting) -> bool:
        return bool(meeting.state.turns_counter % self.settings["sleeptime_agent_frequency"] == 0)

    def to_remember(self, unprocessed: list[Message]) -> list[Message]:
        return unprocessed

    def cursor(self, meeting: Meeting) -> int:
        last = meeting.conversation.messages.filter(pk=meeting.state.last_processed_message_id).first()
        return last.sequence if last else 0

    def _remember(self, meeting: Meeting) -> Speak | Finish:
        turn = meeting.turn
        unprocessed = meeting.transcript(after=self.cursor(meeting))
        through = turn.engine_options.through
        if through is None:  # fixed now, so that every member reads the same
            chosen = _first(self.to_remember(unprocessed))
            through = chosen[-1].sequence if chosen else 0
            turn.add_options(TurnOptions(through=through))
        messages = [message for message in unprocessed if message.sequence <= through]
        if messages and len(meeting.speeches) < len(self.members):
            return Speak(self.members[len(meeting.speeches)], f"{render(messages, quoted=True)[0]}\n\n{CUE}")
        if messages:
            meeting.state.write(last_processed_message_id=messages[-1].pk)
        return Finish()


def _first(messages: list[Message]) -> list[Message]:
    size = 0
    for index, message in enumerate(messages):
        if (size := size + message.size) > MOST_READ:
            return messages[: max(index, 1)]
    return messages
