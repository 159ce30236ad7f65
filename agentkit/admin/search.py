"""What a list's search box finds.

Each place is asked by itself for its newest matches, since no index serves one query with several alternatives.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from django.contrib.admin.utils import get_fields_from_path
from django.contrib.auth import get_user_model
from django.db.models import Q

from agentkit.models.words import newest_saying, words_in
from agentkit.text import clean

MOST = 500
LONGEST_TERM = 1000

_ID = re.compile(r"([a-z]+)_[0-9a-f]{24}")


@dataclass
class Found:
    words: list[str] = field(default_factory=list)
    messages: dict[str, str] = field(default_factory=dict)  # by a row's id, that of its newest message with the words
    is_cut: bool = False  # older matches were left out


@dataclass(frozen=True, kw_only=True)
class Search:
    user: str = ""  # the path to the user whom a row is found by
    names: Sequence[str] = ()  # lookups that are given the whole term
    said_in: str = ""  # the column in which a message has a row's id

    def apply(self, rows: Any, typed: str, id_fields: Sequence[str]) -> tuple[Any, Found]:
        found = Found()
        if not (term := clean(typed).strip()[:LONGEST_TERM]):
            return rows, found
        term = term.strip("\"'“” ") or term
        if (as_id := _ID.fullmatch(term.lower())) and (paths := _holding(as_id[1], rows.model, id_fields)):
            return rows.filter(_any_of(paths, as_id[0])), found
        ids = []
        for among in (self._of_user(rows, term), rows.filter(_any_of(self.names, term))):
            newest = list(among.order_by("-created_at").values_list("pk", flat=True)[: MOST + 1])
            found.is_cut |= len(newest) > MOST
            ids += newest[:MOST]
        if self.said_in:
            first, _, rest = term.partition(" ")
            if words_in(rest) and (theirs := self._of_user(rows, first)).exists():
                self._find_words(theirs, rest, found)
            self._find_words(rows, term, found)
        return rows.filter(pk__in=[*ids, *found.messages]), found

    def _of_user(self, rows: Any, name: str) -> Any:
        return rows.filter(**{f"{self.user}__in": _users_called(name)}) if self.user else rows.none()

    def _find_words(self, rows: Any, text: str, found: Found) -> None:
        if not (words := words_in(text)):
            return
        said = newest_saying(words, self.said_in, rows, MOST + 1)
        found.words = found.words or words
        found.is_cut |= len(said) > MOST
        for message_id, row_id in said[:MOST]:
            found.messages.setdefault(row_id, message_id)


def _any_of(lookups: Sequence[str], value: str) -> Q:
    return Q(*((lookup, value) for lookup in lookups), _connector=Q.OR) if lookups else Q(pk__in=[])


def _holding(prefix: str, model: Any, paths: Sequence[str]) -> list[str]:
    """The paths at which an id with this prefix may be. Plain text may hold any."""
    ends = {path: get_fields_from_path(model, path)[-1] for path in paths}
    return [
        path for path, end in ends.items() if getattr(getattr(end, "target_field", end), "prefix", prefix) == prefix
    ]


def _users_called(name: str) -> list[Any]:
    """By username or email address, in any case, whichever fields the project's user model has for those."""
    model: Any = get_user_model()
    wanted = {model.USERNAME_FIELD, getattr(model, "EMAIL_FIELD", "email")}
    lookups = [
        f"{each.name}__{each.target_field.name}__iexact" if each.is_relation else f"{each.name}__iexact"
        for each in model._meta.concrete_fields
        if each.name in wanted
    ]
    return list(model._base_manager.filter(_any_of(lookups, name)).values_list("pk", flat=True)[:MOST])
