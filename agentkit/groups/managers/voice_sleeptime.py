from django.utils.translation import gettext

from agentkit.blocks import text_block
from agentkit.engine.transitions import transcript
from agentkit.exceptions import InvalidInput
from agentkit.groups.manager import Finish, Speak
from agentkit.groups.managers.sleeptime import Sleeptime
from agentkit.groups.meeting import Meeting
from agentkit.models import Message
from agentkit.models.engine_keys import EngineMetadata


class VoiceSleeptime(Sleeptime):
    """The manager's prompt is kept short. What leaves it has first been put in memory, in the background."""

    type = "voice_sleeptime"
    defaults = {"max_message_buffer_length": 30, "min_message_buffer_length": 15}

    def validate(self) -> None:
        super().validate()
        if self.settings["min_message_buffer_length"] >= self.settings["max_message_buffer_length"]:
            message = gettext("It must be below max_message_buffer_length.")
            raise InvalidInput(message, field="min_message_buffer_length")

    def next(self, meeting: Meeting) -> Speak | Finish:
        if not (meeting.is_background or meeting.speeches):
            self._forget(meeting)
        return super().next(meeting)

    def is_due(self, meeting: Meeting) -> bool:
        return bool(self.to_remember(meeting.transcript(after=self.cursor(meeting))))

    def to_remember(self, unprocessed: list[Message]) -> list[Message]:
        if len(unprocessed) <= self.settings["max_message_buffer_length"]:
            return []
        ideal = len(unprocessed) - self.settings["min_message_buffer_length"]
        starts = [index for index, message in enumerate(unprocessed) if index and message.role == Message.Role.USER]
        return unprocessed[: min(starts, key=lambda index: abs(index - ideal), default=0)]

    def _forget(self, meeting: Meeting) -> None:
        """Cover, in the manager's own conversation, the turns whose input and answer are both in memory."""
        own = meeting.conversation_of(self.agent)
        cursor = self.cursor(meeting)
        if own is None or not cursor:
            return
        kept = own.turns.that_heard(cursor).first()
        covers = (kept.context_message_sequence or 1) - 1 if kept else own.last_message_sequence
        earlier = own.messages.filter(kind=Message.Kind.SUMMARY).last()
        already = earlier.engine_metadata.covers if earlier else None
        if covers > (already or 0):
            transcript.append(
                own,
                role=Message.Role.USER,
                kind=Message.Kind.SUMMARY,
                blocks=[text_block("It has been moved into your memory.")],
                metadata=EngineMetadata(covers=covers, context=covers).stored(),
            )
