"""What a prompt leaves out, so that nothing that a provider refuses can fail every later turn as well.

Only a worker's copies of the messages are changed. The rows stay as they are.
"""

from collections.abc import Collection, Iterator, Sequence

from agentkit.blocks import File, text_block
from agentkit.models import Message, Turn
from agentkit.text import dumps

# The errors of a turn that a provider's filter stopped.
FLAGGED = ("content_filter", "refused")
# Those that a picture or a PDF may have caused. Text that is too long is summarised instead.
_TOO_LARGE = ("request_too_large", "context_overflow")

_BLOCKED = "[A message that the content filter blocked.]"
_REFUSED = "[A message that the model's provider would not take.]"
_UNREADABLE = "[A file that could not be read.]"


def apply(history: Sequence[Message], turn: Turn) -> list[Message]:
    """A turn's history, without what earlier turns were refused for."""
    left_out = _left_out_by_notes(history, turn)
    codes = _errors_of_unanswered_turns(history, turn)
    last_accepted = {message.turn_id: message.sequence for message in history if _is_accepted(message)}
    kept = []
    for message in history:
        code = codes.get(message.turn_id)
        if message.pk in left_out:
            kept += _blanked(message, _REFUSED)
        elif message.kind == Message.Kind.SUMMARY or message.is_omission:
            kept.append(message)
        elif code in FLAGGED:
            kept += _blanked(message, _BLOCKED)
        else:
            is_to_blame = message.sequence > last_accepted.get(message.turn_id, 0)
            _replace_files(message, left_out, code if is_to_blame else None)
            kept.append(message)
    return kept


def _is_accepted(message: Message) -> bool:
    """Whether it is a model's reply, which shows that the provider took everything before it."""
    return message.is_reply and message.engine_metadata.unfinished not in (*FLAGGED, "empty_reply")


def _left_out_by_notes(history: Sequence[Message], turn: Turn) -> set[str]:
    """An earlier turn's note counts only if it helped: the provider took that turn's next request.

    A note that lists nothing cancels those of its turn that had not helped.
    """
    left_out: set[str] = set()
    helped: set[str | None] = {turn.pk}
    for message in reversed(history):
        if _is_accepted(message):
            helped.add(message.turn_id)
        elif message.is_omission and not message.engine_metadata.left_out:
            helped.discard(message.turn_id)
        elif message.is_omission and message.turn_id in helped:
            left_out.update(message.engine_metadata.left_out or ())
    return left_out


def _errors_of_unanswered_turns(history: Sequence[Message], turn: Turn) -> dict[str | None, str]:
    last_of_turn = {message.turn_id: message for message in history if message.turn_id not in (None, turn.pk)}
    if not (unanswered := [turn_id for turn_id, last in last_of_turn.items() if not _is_accepted(last)]):
        return {}
    ended = Turn.objects.filter(pk__in=unanswered).values_list("pk", "error")
    return {pk: error["code"] for pk, error in ended if error}


def _blanked(message: Message, in_its_place: str) -> list[Message]:
    """Its words go. That a tool was called, and how that ended, stays, or the model might call it again."""
    if execution := message.tool_execution:
        note = f"[The provider refused this exchange, so the result is left out. The call is {execution.status}.]"
        execution.result = note
        execution.edited_arguments = None
        execution.output = None
        message.blocks = []
        execution.error = execution.error and {**execution.error, "message": note}
    elif message.role == Message.Role.USER:
        message.blocks = [text_block(_with_gist(in_its_place, message))]
    else:
        calls = [block for block in message.blocks if block["type"] == "tool_call"]
        message.blocks = [{**call, "arguments": "{}"} for call in calls]
        message.state_scope = ""
    return [message] if message.content else []


def _with_gist(note: str, message: Message) -> str:
    return " ".join(filter(None, [note, message.engine_metadata.gist]))


def _replace_files(message: Message, left_out: Collection[str], code: str | None) -> None:
    for index, block in enumerate(message.blocks):
        if block["type"] != "file":
            continue
        name = dumps(block["name"])
        if code == "bad_request" and _is_binary(block):
            message.blocks[index] = text_block(_UNREADABLE)
        elif code in _TOO_LARGE and _is_binary(block):
            message.blocks[index] = text_block(f"[The file {name} was too large to be shown to you.]")
        elif block["id"] in left_out:
            message.blocks[index] = text_block(f"[The file {name} can no longer be shown to you.]")


def _is_binary(file: File) -> bool:
    return not file["media_type"].startswith("text/")


def binary_files(messages: Sequence[Message]) -> Iterator[File]:
    """Their pictures and PDFs, oldest first."""
    for message in messages:
        yield from (block for block in message.blocks if block["type"] == "file" and _is_binary(block))


def never_accepted(messages: Sequence[Message]) -> Sequence[Message]:
    """Those that no provider has yet taken as input: the last reply, and all that came after it."""
    replies = [index for index, message in enumerate(messages) if _is_accepted(message)]
    return messages[replies[-1] if replies else 0 :]


def can_be_blanked(message: Message) -> bool:
    return not message.is_omission and message.text not in (
        _with_gist(_BLOCKED, message),
        _with_gist(_REFUSED, message),
    )
