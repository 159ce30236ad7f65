"""Staff in a conversation. `may_take_over` and `with_people_for` state one rule twice: keep them so."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.utils.translation import gettext

from agentkit import identity, ids
from agentkit.engine import locks
from agentkit.engine.transitions import executions, hands, outcomes, turns
from agentkit.engine.transitions.executions import Result, Status
from agentkit.engine.verbs import inputs
from agentkit.exceptions import Conflict, IdempotencyMismatch, InvalidInput, NotAllowed, shorten
from agentkit.models import Conversation, Message, Turn
from agentkit.models.conversation import ConversationQuerySet

PERMISSION = "agentkit.take_over_conversation"

_CAME = Result(Status.COMPLETED, "A person has taken over.")


def take_over(conversation: Conversation, *, by: Any, force: bool = False) -> Conversation:
    """Cancel the agent's turns, and give it no more until `hand_back`. `force` takes it from a colleague."""
    with _locked_for(by, conversation) as locked:
        _hold(locked, by, force=inputs.flag(force, "force"))
    return locked


def reply(conversation: Conversation, text: str, *, by: Any, idempotency_key: str | None = None) -> Message:
    """Write to the owner as a member of staff. It takes over too."""
    text = inputs.message_text(text, "text")
    key = inputs.text(idempotency_key or "", "idempotency_key", 255)
    with _locked_for(by, conversation) as locked:
        pk = ids.id_from("msg", inputs.digest(locked.pk, str(by.pk), key)) if key else ids.new_id("msg")
        if key and (earlier := locked.messages.filter(pk=pk).first()):
            if earlier.text != text:
                raise IdempotencyMismatch(gettext("This idempotency key was already used for a different request."))
            return earlier
        _hold(locked, by)
        return hands.add_reply(locked, by, text, id=pk)


def hand_back(conversation: Conversation, *, by: Any, note: str = "", seen: int | None = None) -> Conversation:
    """Give the agent its conversation again. It reads what was said meanwhile, and the note, which the owner can't.

    `seen` is the sequence of the last message that this person was shown. Nobody would answer a later one.
    """
    note = inputs.message_text(note, "note", may_be_blank=True)
    if not isinstance(seen, int | None):
        raise InvalidInput(f"`seen` must be a message's sequence, not {shorten(repr(seen))}.", field="seen")
    with _locked_for(by, conversation) as locked:
        if locked.held_by_id is None:
            raise Conflict(gettext("Nobody holds this conversation."), code="not_held")
        if locked.held_by_id != by.pk:
            raise _held_by_colleague(locked)
        from_owner = locked.messages.filter(role=Message.Role.USER, internal=False)
        if seen is not None and from_owner.filter(sequence__gt=seen).exists():
            raise Conflict(gettext("The customer has written again. Read that before you hand back."), code="unread")
        hands.give_to_agent(locked, "handed_back", by, note.strip())
        turns.report_outcomes(outcomes.deferred_in(locked))
    return locked


@contextmanager
def _locked_for(user: Any, given: Conversation) -> Iterator[Conversation]:
    if not isinstance(given, Conversation):
        raise InvalidInput(f"This takes a Conversation, not {shorten(repr(given))}.", field="conversation")
    if not may_take_over(user, given):  # before the lock, since it may run the project's PERMISSION_CHECKER
        raise NotAllowed(gettext("This needs the permission {name}.").format(name=PERMISSION))
    with locks.locked_conversation(given.pk) as locked:
        if locked.parent_id:
            raise Conflict(gettext("A child's conversation can't be taken over. Take over the one at its top."))
        yield locked
    given.with_people_since = locked.with_people_since
    given.held_by_id = locked.held_by_id
    given.person_request_id = locked.person_request_id


def _hold(conversation: Conversation, user: Any, *, force: bool = False) -> None:
    if conversation.held_by_id == user.pk:
        return
    if conversation.held_by_id is not None and not force:
        raise _held_by_colleague(conversation)
    turns.cancel_for_person(conversation)
    if conversation.person_request_id:
        _answer_request(conversation)
    hands.give_to_person(conversation, user)


def _answer_request(conversation: Conversation) -> None:
    side_turns = Turn.objects.filter(parent_tool_execution=conversation.person_request_id)
    if (side_turn := side_turns.select_related("conversation").first()) is None:
        return  # a sub-agent asked, and its conversation has been deleted
    side_turn.conversation.locked_at = conversation.locked_at
    execution = executions.carried_by(side_turn)
    if execution.is_open:
        executions.finish(execution, _CAME)
    turns.complete_unreported(side_turn)


def _held_by_colleague(conversation: Conversation) -> Conflict:
    message = gettext("This conversation is held by {name}.")
    return Conflict(message.format(name=conversation.holder_name), code="held")


def may_take_over(user: Any, conversation: Conversation) -> bool:
    return identity.is_user(user) and identity.has_permission(user, PERMISSION, conversation.tenant)


def with_people_for(user: Any, tenant: str | None) -> ConversationQuerySet:
    """Those that are held or wait for a person, and that this user may take over, in one tenant or, with None, all."""
    rows = Conversation.objects.with_people().order_by()
    tenants = rows.values_list("tenant", flat=True).distinct() if tenant is None else [tenant]
    return rows.filter(tenant__in=[each for each in tenants if identity.has_permission(user, PERMISSION, each)])


def reasons_for(conversations: Iterable[Conversation]) -> dict[str, str]:
    """Why the agent asked for a person, by the id of each conversation that is with people because it did."""
    held = [each.pk for each in conversations if each.is_with_people]
    reasons: dict[str, str] = {}
    for handover in Message.objects.filter(conversation__in=held, kind=Message.Kind.HANDOVER).order_by("sequence"):
        if handover.engine_metadata.hands in ("handed_back", "withdrawn"):
            reasons.pop(handover.conversation_id, None)
        elif handover.text:
            reasons[handover.conversation_id] = handover.text
    return reasons
