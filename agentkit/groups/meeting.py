"""One turn of a group, as its manager sees it. Everything here is read from rows, under the conversation's lock."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.utils.functional import cached_property

from agentkit.blocks import Block
from agentkit.engine.prompt import authors
from agentkit.engine.transitions import children, turns
from agentkit.models import Conversation, GroupState, Message, ToolExecution, Turn
from agentkit.models.engine_keys import TurnOptions
from agentkit.text import dumps

# A user's message is passed on as it is, unless it could then be taken for a line of staff's: it has their key, or
# begins an object with a key that is written in escapes.
_KEY_OF_STAFF = re.compile(rf"{authors.FROM_STAFF}\W*:|\{{\s*\"[^\"{{]*\\u", re.IGNORECASE)


@dataclass(frozen=True)
class Speech:
    agent: str
    text: str
    choice: dict[str, Any] | None
    error: dict[str, str] | None
    turn: Turn


def definition_of(turn: Turn) -> dict[str, Any]:
    """The group as it was when this turn of it, or this speech, was sent."""
    definition = turn.engine_options.definition
    assert definition is not None
    return definition


class Meeting:
    def __init__(self, turn: Turn, choice_tools: set[tuple[str, str]]) -> None:
        self.turn = turn
        self._choice_tools = choice_tools
        self.definition = definition_of(turn)
        self.attempt = sum(entry.get("reason") == "retried" for entry in turn.timeline)

    @property
    def is_background(self) -> bool:
        return self.turn.conversation.parent_id is not None

    @cached_property
    def conversation(self) -> Conversation:
        """The one that holds the group's transcript."""
        own = self.turn.conversation
        if own.parent is not None:
            own.parent.locked_at = own.locked_at
        return own.parent or own

    @cached_property
    def state(self) -> GroupState:
        return GroupState.objects.get_or_create(conversation=self.conversation)[0]

    @cached_property
    def speeches(self) -> list[Speech]:
        """This turn's, in order. One that failed before the turn was retried is left out, so it is made again."""
        spoken = [child for child in self.turn.children.all() if child.engine_options.position is not None]
        spoken = [child for child in spoken if not child.error or child.engine_options.attempt == self.attempt]
        names = {name for _, name in self._choice_tools}
        chosen = ToolExecution.objects.filter(turn__in=spoken, tool_name__in=names, status="completed")
        choices = {
            turn_id: result
            for turn_id, agent, name, result in chosen.values_list("turn", "turn__agent_name", "tool_name", "result")
            if (agent, name) in self._choice_tools
        }
        return [
            Speech(
                child.agent_name,
                "" if child.pk in choices else child.output_text,
                choices.get(child.pk),
                child.error,
                child,
            )
            for child in sorted(spoken, key=lambda child: child.engine_options.position or 0)
        ]

    def transcript(self, *, after: int = 0) -> list[Message]:
        return list(filter(authors.is_for_model, self.conversation.messages.filter(sequence__gt=after)))

    def has_internal_messages(self) -> bool:
        return self.conversation.messages.filter(internal=True).exists()

    def conversation_of(self, agent: str) -> Conversation | None:
        """Each speaker keeps one of its own, with its tools' traffic, and is told there what others have said."""
        if found := self.conversation.children.filter(agent_name=agent).first():
            found.locked_at = self.conversation.locked_at
        return found

    def last_speaker(self) -> str | None:
        """Whoever spoke last before this turn."""
        earlier = Turn.objects.filter(parent_turn__conversation=self.conversation, status=Turn.Status.COMPLETED)
        last = earlier.exclude(parent_turn=self.turn).order_by("parent_turn__sequence", "created_at").last()
        return last.agent_name if last else None

    def run_in_background(self) -> None:
        """Have the manager asked again, in a root turn that delays nobody. Such turns run one at a time."""
        name = self.turn.agent_name
        background = self.conversation_of(name) or children.open_conversation(self.conversation, name)
        if not background.turns.queued().exists():  # one that has yet to start will read this too
            options = TurnOptions(definition=self.definition, ledger=self.turn.engine_options.ledger)
            turns.enqueue(background, options, agent_name=name, input="Update memory.", model=self.turn.model)


def render(messages: Sequence[Message], *, quoted: bool = False) -> tuple[str, list[Block]]:
    """Messages as one piece of user input, and their files. Each is quoted, so that none can pose as another's."""
    files = [block for message in messages for block in message.content if block["type"] == "file"]
    is_from_user_alone = len(messages) == 1 and messages[0].role == Message.Role.USER
    if is_from_user_alone and not quoted and not _KEY_OF_STAFF.search(messages[0].text):
        return messages[0].text, list(files)
    return "\n".join(dumps(_line_for(message)) for message in messages), list(files)


def _line_for(message: Message) -> dict[str, str | None]:
    if message.is_by_staff:
        return {"from_staff": message.author_name, "text": authors.words_of(message)}
    if message.role == Message.Role.USER:
        return {"from_user": message.text}
    return {"from_agent": message.agent_name, "text": message.text}
