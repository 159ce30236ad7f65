"""Edit and Regenerate in a chat client, for an agent that allows edits.

A client cuts its history after a user's message, and posts that message again under the same id.
"""

from dataclasses import dataclass
from typing import Any, Literal

from django.utils.translation import gettext

from agentkit.api import edits, parts, throttles, transcripts
from agentkit.engine import file_sources
from agentkit.engine.verbs import inputs
from agentkit.engine.verbs.sending import send
from agentkit.exceptions import Conflict, IdempotencyMismatch, InvalidInput
from agentkit.models import Attachment, Conversation, Message, Turn
from agentkit.models.engine_keys import TurnOptions
from agentkit.sql import transactions
from agentkit.text import clean

LONGEST_ID = 200

# What a request says that it is for. "edit" and "regenerate" are the AI SDK's. An AG-UI run may name its own message
# as the one to "replace". If it is "unstated", it may still be a regenerate.
Intent = Literal["send", "edit", "regenerate", "replace", "rejoin", "unstated"]


@dataclass(frozen=True, kw_only=True)
class Posted:
    """The user's message that a request ends with."""

    id: str
    content: object
    intent: Intent
    replaces: str | None = None  # the id of the message that it stands in for, if the front end has named one
    run_id: str | None = None


def parse_ai_sdk(data: dict[str, Any]) -> Posted | None:
    if (message := _last_if_from_user(data["messages"])) is None:
        return None
    intent: Intent = "send"
    if data.get("rejoin") is True:
        intent = "rejoin"
    elif data.get("trigger") == "regenerate-message":
        intent = "regenerate"
    elif data.get("messageId") == message.get("id"):
        intent = "edit"
    return Posted(id=id_of(message), content=content_of(message), intent=intent)


def parse_ag_ui(data: dict[str, Any], properties: dict[str, Any]) -> Posted | None:
    if (message := _last_if_from_user(data["messages"])) is None:
        return None
    replaces = properties.get("replaces")
    if replaces is not None and not _is_id(replaces):
        raise InvalidInput(gettext("`replaces` must be the id of a user's message."), field="forwardedProps")
    message_id = id_of(message)
    replaces = replaces and clean(replaces)
    intent: Intent = "unstated"
    if properties.get("rejoin") is True:
        intent = "rejoin"
    elif replaces == message_id:
        intent = "replace"
    elif data.get("resume"):
        intent = "send"
    return Posted(id=message_id, content=content_of(message), intent=intent, replaces=replaces, run_id=data["runId"])


def _last_if_from_user(messages: list[dict[str, Any]]) -> dict[str, Any] | None:
    return messages[-1] if messages and messages[-1].get("role") == "user" else None


def id_of(message: dict[str, Any]) -> str:
    if not _is_id(message.get("id")):
        raise InvalidInput(gettext("The user's message needs an id, of at most 200 characters."), field="messages")
    return clean(message["id"])


def _is_id(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= LONGEST_ID


def content_of(message: dict[str, Any]) -> object:
    return message.get("parts", message.get("content"))


def key_for(message_id: str) -> str:
    return f"message:{message_id}"


def turn_sent_as(conversation: Conversation, message_id: str) -> Turn | None:
    """The first turn of a message whose id the client made up."""
    return conversation.turns.filter(idempotency_digest=inputs.digest(key_for(message_id))).first()


def apply(posted: Posted | None, conversation: Conversation, user: Any) -> Turn | None:
    """The turn that an edit or a regenerate makes. None if the request is neither, or repeats one that was made."""
    if posted is None or posted.intent == "rejoin":
        return None
    named = _find(conversation, posted.id)
    if named is None:
        return _replace_under_new_id(posted, conversation, user)
    if isinstance(named, Message):
        if posted.intent in ("edit", "regenerate", "replace") or _differs_from(named, posted):
            raise _not_editable()
        return None

    versions = transcripts.versions_of(named)
    today = versions[-1]
    if posted.replaces not in (None, posted.id) and not today.engine_options.replaces:
        message = gettext("This message has been sent before, so it can't replace another. Give it a new id.")
        raise InvalidInput(message, field="forwardedProps")
    text, files = parts.parse(posted.content, _files_of(versions))
    if posted.intent == "regenerate" and not files and clean(text) == today.input and not today.internal:
        files = list(map(edits.copy_of, edits.sent_with(today)))  # a page may leave them out, to post less
    if _has_input(today, text, files):
        if not _wants_another_answer(posted, versions, named):
            return None
    elif any(_has_input(turn, text, files) for turn in versions if _was_sent_by(turn, posted)):
        return None  # a late copy of an earlier request must not undo the edits since
    # Two requests that have both found this turn make one new turn between them.
    return _replace(today, text, files, f"replaces:{today.pk}", posted, user)


def _replace_under_new_id(posted: Posted, conversation: Conversation, user: Any) -> Turn | None:
    """None if what it replaces never got here, as when that was refused."""
    named = _find(conversation, posted.replaces) if posted.replaces else None
    if named is None:
        return None
    if isinstance(named, Message):
        raise _not_editable()
    versions = transcripts.versions_of(named)
    text, files = parts.parse(posted.content, _files_of(versions))
    return _replace(versions[-1], text, files, key_for(posted.id), posted, user)


def _find(conversation: Conversation, message_id: str) -> Turn | Message | None:
    """The turn that this message began, or the stored message itself if it began none."""
    if message := transcripts.stored_message(conversation, message_id):
        return message.turn if transcripts.began_its_turn(message) else message
    queued = transcripts.turn_queued_as(conversation, message_id)
    return queued or turn_sent_as(conversation, message_id)


def _wants_another_answer(posted: Posted, versions: list[Turn], named: Turn) -> bool:
    """For a message that has not changed."""
    today = versions[-1]
    if posted.intent == "send" or any(_was_sent_by(turn, posted) for turn in versions):
        return False
    if posted.intent == "unstated":
        return today.has_ended and not today.absorbed_by_id and not _completed_without_reply(today)
    if today.conversation.turns.not_withdrawn().filter(sequence__gt=today.sequence).exists():
        return True  # the client has dropped these
    if today.started_at is None and not today.has_ended:
        return False  # there is no answer to replace yet, as after a double click
    is_same_edit_again = posted.intent == "edit" and today != named
    return not is_same_edit_again


def _was_sent_by(turn: Turn, posted: Posted) -> bool:
    return posted.run_id is not None and turn.engine_options.client_run == posted.run_id


def _completed_without_reply(turn: Turn) -> bool:
    """As while a person holds the conversation. The client's history then ends with the message, with nothing cut."""
    return turn.status == Turn.Status.COMPLETED and not turn.messages.filter(role=Message.Role.ASSISTANT).exists()


def _files_of(versions: list[Turn]) -> list[Attachment]:
    """Of every version, since a client keeps the links that it loaded while each edit makes copies."""
    return list(Attachment.objects.filter(turn__in=versions, turn__internal=False, tool_execution=None))


def _differs_from(message: Message, posted: Posted) -> bool:
    stored = [block["id"] for block in message.blocks if block["type"] == "file"]
    text, files = parts.parse(posted.content, list(Attachment.objects.filter(pk__in=stored)))
    return text != message.text or len(files) != len(stored)


def _has_input(turn: Turn, text: str, files: parts.Files) -> bool:
    if turn.internal or clean(text) != turn.input:
        return False
    stored = edits.sent_with(turn)
    return len(stored) == len(files) and all(map(_is_copy, stored, files))


def _is_copy(attachment: Attachment, file: parts.File) -> bool:
    try:
        with attachment.open_original() as original:
            return file_sources.read(file) == (attachment.name, original.read())
    except FileNotFoundError:
        return False


def _replace(turn: Turn, text: str, files: parts.Files, key: str, posted: Posted, user: Any) -> Turn:
    if turn.internal:  # its input is not the owner's to take back
        raise _not_editable()
    throttles.count_turn(user)
    try:
        return send_in_run(posted.run_id, turn.conversation, text, files=files, idempotency_key=key, replaces=turn)
    except IdempotencyMismatch:
        raise Conflict(gettext("Another edit has just replaced this message."), code="withdrawn") from None


def send_in_run(run_id: str | None, conversation: Conversation, text: str, **options: Any) -> Turn:
    """The turn keeps the id of an AG-UI run, which is all that tells the same request again from a regenerate."""
    if run_id is None:
        return send(conversation, text, **options)
    with transactions.all_or_nothing():
        turn = send(conversation, text, **options)
        if turn.engine_options.client_run is None:
            turn.add_options(TurnOptions(client_run=run_id))
        return turn


def _not_editable() -> Conflict:
    message = gettext("Only a message with which the user began a turn can be edited or answered again.")
    return Conflict(message, code="not_editable")
