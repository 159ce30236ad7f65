"""Two members of staff who take over at once, at any point of a turn, and hand back a little later."""

from contextlib import suppress
from functools import partial

import agentkit
from agentkit.exceptions import Conflict
from agentkit.models import Conversation, ToolExecution
from tests.project.desk.models import Person
from tests.support.helpers import at_once


class Desk:
    def __init__(self, random):
        self.random = random
        self.staff = [Person.objects.create_superuser(name) for name in ("clerk", "colleague")]
        self.conversations = []
        self.to_take_over = {}  # by a conversation's id, after how many of its tool calls

    def watch(self, conversation, calls):
        self.conversations.append(conversation)
        self.to_take_over[conversation.pk] = self.random.randint(0, calls)

    def is_idle(self):
        return not self.to_take_over and not Conversation.objects.with_people().exists()

    def attend(self):
        for conversation in Conversation.objects.exclude(held_by=None):
            if self.random.random() < 0.3:
                agentkit.send(conversation, "Is that a person?")
                agentkit.hand_back(conversation, by=conversation.held_by)
        for pk, calls in list(self.to_take_over.items()):
            if ToolExecution.objects.filter(turn__conversation=pk).count() >= calls:
                del self.to_take_over[pk]
                at_once([partial(reply, pk, user) for user in self.staff])

    def broken_promises(self):
        for conversation in self.conversations:
            messages = list(conversation.messages.all())
            by_staff = [message for message in messages if message.author_id]
            if [message.kind for message in by_staff] != ["handover", "text", "handover"]:
                yield f"{conversation} has these from staff: {[(each.author, each.kind) for each in by_staff]}"
                continue
            while_held = messages[by_staff[0].sequence : by_staff[-1].sequence - 1]
            if by_agent := [each for each in while_held if each.role != "user" and not each.author_id]:
                yield f"{conversation} was held, and its agent added {[each.text for each in by_agent]}"


def reply(conversation_id, user):
    with suppress(Conflict):
        agentkit.reply(Conversation.objects.get(pk=conversation_id), "I'm here.", by=user)
