"""How values read in the admin's lists and pages."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from django.template.defaultfilters import floatformat
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext

from agentkit.ids import GROUP_PREFIX
from agentkit.models import Message, Turn
from agentkit.models.model_call import Totals
from agentkit.models.words import first_place

NOTHING = "-"
EXCERPT = 100
BEFORE_A_MATCH = 30
SMALLEST_COST = Decimal("0.0001")


def badge(status: str, label: Any) -> str:
    return format_html('<span class="ak-status ak-{}">{}</span>', status, label)


def with_note(main: Any, *notes: Any) -> str:
    """A cell of two lines, whose second is quieter. Narrow screens have no room for a column each."""
    if not (given := [(note,) for note in notes if note]):
        return format_html("{}", main)
    return format_html('{} <span class="ak-note">{}</span>', main, format_html_join(" · ", "{}", given))


def who(owner: Any, tenant: str) -> str:
    return with_note(owner or gettext("No owner"), tenant)


def agent(name: str) -> str:
    """A group's id stands where an agent's name would, and tells a reader nothing."""
    return gettext("a group") if name.startswith(GROUP_PREFIX) else name


def excerpt(text: str, words: Sequence[str] = ()) -> str:
    """The start of a text on one line, or the part around the first of some words."""
    start = max((first_place(text, words) or 0) - BEFORE_A_MATCH, 0) if words else 0
    shown = " ".join(text[start : start + EXCERPT].split())
    return f"{'…' if start else ''}{shown}{'…' if len(text) > start + EXCERPT else ''}"


def cause(error: dict[str, Any] | None) -> str:
    """An error's code as words, which a narrow column can wrap."""
    return str(error["code"]).replace("_", " ") if error else ""


def rating(turn: Turn) -> str:
    if turn.rating is None:
        return ""
    words = gettext("rated good") if turn.rating == Turn.Rating.GOOD else gettext("rated bad")
    return f"{words}: {excerpt(turn.rating_comment)}" if turn.rating_comment else words


def dollars(cost: Decimal | int) -> str:
    if 0 < cost < SMALLEST_COST:
        return f"<${floatformat(SMALLEST_COST, 4)}"
    return f"${floatformat(cost, '4g' if 0 < cost < 1 else '2g')}"


def speaker(message: Message) -> str:
    if not message.is_by_staff:
        return message.agent_name or message.get_role_display()
    if message.author is None:
        return gettext("A former member of staff")
    username = str(message.author.get_username())
    return username if username == message.author_name else f"{message.author_name} ({username})"


def change_of_hands(handover: Message) -> str:
    sentences = {
        "requested": gettext("The conversation began to wait for a person."),
        "taken": gettext("%(name)s took over."),
        "handed_back": gettext("%(name)s handed back to the agent."),
        "withdrawn": gettext("The wait for a person ended, and nobody had come."),
    }
    return sentences.get(handover.engine_metadata.hands or "", "") % {"name": speaker(handover)}


def totals(sums: Totals) -> dict[str, Any]:
    return {**sums, "cost": gettext("cost unknown") if sums["cost"] is None else dollars(sums["cost"])}
