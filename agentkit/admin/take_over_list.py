"""What the inbox lists, in a fixed number of queries."""

from dataclasses import dataclass
from typing import Any

from django.db.models import OuterRef, Subquery

from agentkit.engine.verbs import people
from agentkit.models import Conversation, Message
from agentkit.models.conversation import ConversationQuerySet
from agentkit.streaming import present

SHOWN = 100


@dataclass(frozen=True)
class Entry:
    conversation: Conversation
    reason: str
    owners_last: Message | None
    is_answered: bool  # staff have replied since then

    @property
    def last_words(self) -> str:
        if self.owners_last is None:
            return ""
        return self.owners_last.text or ", ".join(file["name"] for file in present.files_in(self.owners_last.blocks))


@dataclass(frozen=True)
class Section:
    entries: list[Entry]
    count: int

    @property
    def more(self) -> int:
        return max(self.count - SHOWN, 0)


def inbox_of(user: Any) -> dict[str, Section]:
    rows = people.with_people_for(user, None)
    return {
        "waiting": _section(rows.waiting_for_person()),
        "held": _section(rows.filter(held_by=user)),
        "colleagues": _section(rows.exclude(held_by=None).exclude(held_by=user).with_holder_names()),
    }


def _section(rows: ConversationQuerySet) -> Section:
    said = Message.objects.filter(conversation=OuterRef("pk"), internal=False).order_by("-sequence")
    conversations: list[Any] = list(
        rows.annotate(
            owners_last_id=Subquery(said.filter(role=Message.Role.USER).values("pk")[:1]),
            replied_at_sequence=Subquery(said.filter(author_name__isnull=False).values("sequence")[:1]),
        )
        .prefetch_related("owner")  # with no join, since the users may be in another database
        .order_by("with_people_since", "pk")[:SHOWN]
    )
    reasons = people.reasons_for(conversations)
    messages = Message.objects.in_bulk([each.owners_last_id for each in conversations])
    entries = []
    for conversation in conversations:
        owners_last = messages.get(conversation.owners_last_id)
        is_answered = (conversation.replied_at_sequence or 0) > (owners_last.sequence if owners_last else 0)
        entries.append(Entry(conversation, reasons.get(conversation.pk, ""), owners_last, is_answered))
    return Section(entries, rows.count() if len(entries) == SHOWN else len(entries))
