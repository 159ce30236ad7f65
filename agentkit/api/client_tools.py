"""The results of client-side tools, which a chat client posts inside its history.

Anyone can write a history, so one counts only for a tool call that waits for this user's front end.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.utils.translation import gettext

from agentkit.definitions.waits import CLIENT
from agentkit.engine.verbs.answers import resolve
from agentkit.engine.verbs.replacing import refuse_if_withdrawn
from agentkit.exceptions import Conflict
from agentkit.models import Conversation, ToolExecution, Turn
from agentkit.models.tool_execution import ToolExecutionQuerySet
from agentkit.streaming.events import Cursor
from agentkit.text import as_text

Answers = dict[str, dict[str, Any]]  # by the execution's id: the keywords for `resolve`


def parse_ai_sdk(messages: list[dict[str, Any]]) -> Answers:
    answers: Answers = {}
    for part in _parts(messages[-1:]):
        if isinstance(pk := part.get("toolCallId"), str) and not part.get("providerExecuted"):
            if part.get("state") == "output-available":
                answers[pk] = {"result": part.get("output")}
            elif part.get("state") == "output-error":
                answers[pk] = _failure(part.get("errorText"))
    return answers


def _parts(messages: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for message in messages:
        if message.get("role") == "assistant" and isinstance(message.get("parts"), list):
            yield from (part for part in message["parts"] if isinstance(part, dict))


def parse_ag_ui(messages: list[dict[str, Any]]) -> Answers:
    return {
        each["toolCallId"]: _failure(each["error"]) if each.get("error") else {"result": each.get("content")}
        for each in messages
        if each.get("role") == "tool" and isinstance(each.get("toolCallId"), str)
    }


def _failure(words: object) -> dict[str, Any]:
    return {"error": as_text(words) if words else gettext("The front end's tool failed.")}


def apply(answers: Answers, conversation: Conversation, user: Any, *, are_text: bool = False) -> None:
    """`are_text` is for AG-UI, which has only text to carry a result in."""
    if not answers:
        return
    for execution in _asked_of_client(conversation).awaiting_answer():
        if answer := answers.get(execution.pk):
            with suppress(Conflict):  # answered meanwhile, as when a request is posted again
                resolve(execution, **(_from_text(answer, execution) if are_text else answer), by=user)


def _asked_of_client(conversation: Conversation) -> ToolExecutionQuerySet:
    """A background call is never asked of it: what the history has for one is our own word that it was submitted."""
    conversations = [conversation.pk, *conversation.descendants.values_list("pk", flat=True)]
    return ToolExecution.objects.in_foreground().filter(turn__conversation__in=conversations, wait_by=CLIENT)


def turn_that_asked(answers: Answers, conversation: Conversation) -> Turn | None:
    """It need not be that of the user's last message: it may be an outcome turn that the client had joined."""
    asked = _asked_of_client(conversation).values_list("pk", "turn", "turn__root_turn") if answers else ()
    found = conversation.turns.filter(pk__in=[root or turn for pk, turn, root in asked if pk in answers]).last()
    if found:  # the client would add any other turn's answer to this one's
        refuse_if_withdrawn(found)
    return found


def _from_text(answer: dict[str, Any], execution: ToolExecution) -> dict[str, Any]:
    schema = execution.wait_terms.schema
    if isinstance(answer.get("result"), str) and schema and schema.get("type") != "string":
        with suppress(ValueError, RecursionError):  # then `resolve` says what was expected
            return {"result": json.loads(answer["result"])}
    return answer


def place_after(answers: Answers, turn: Turn) -> Cursor | None:
    """Where the stream had got to for a client that has run these tools. None if it has run none of this turn's.

    It goes back to any that the client has yet to run, so that it is asked again.
    """
    asked = {
        entry["wait"]["id"]: Cursor(entries=index, sequence=entry["after"])
        for index, entry in enumerate(turn.timeline)
        if entry.get("wait", {}).get("by") == CLIENT and entry["wait"]["state"] == "started"
    }
    if not (answered := [place for pk, place in asked.items() if pk in answers]):
        return None
    ended = {entry["wait"]["id"] for entry in turn.timeline if entry.get("wait", {}).get("state") == "ended"}
    unanswered = [place for pk, place in asked.items() if pk not in ended]
    return min([answered[-1], *unanswered], key=lambda place: place.entries)
