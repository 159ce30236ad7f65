"""Finding messages by the words that were said in them: from an index on PostgreSQL, and elsewhere by reading them."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any

from django.db import connections, transaction
from django.db.models import Q, TextField
from django.db.models.functions import Cast
from django.db.models.lookups import IRegex

from agentkit.models.message import Message
from agentkit.sql.django_internals import CompiledQuery, is_filtered

MOST_WORDS = 20
# Reading this many messages is quicker than finding them among all that have a common word.
FEW = 3000
# A common word is looked for first on the days of about this many of the newest messages.
LATEST = 50_000
MOST_DAYS = 200
# Up to this many rows, a search among them is given their ids. With more, it looks up the row of each match.
MOST_LISTED = 20_000

# Both of these are character classes that Python and PostgreSQL read alike, whatever the database's locale.
# Punctuation, symbols, emoji, and all spaces but the plain one:
_MARKS = (
    r"\u0001-\u001f\u0021-\u002f\u003a-\u0040\u005b-\u0060\u007b-\u00bf\u00d7\u00f7\u060c\u061f\u0964\u2000-\u2bff"
    r"\u3000-\u303f\ufe00-\ufe0f\uff01-\uff0f\uff1a-\uff20\U0001f000-\U0001faff"
)
# Thai, Lao, kana and Chinese characters. They are written without spaces, so each counts as a word.
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = f"[{_UNSPACED}]|[^ {_MARKS}{_UNSPACED}]{{1,60}}"

# PostgreSQL uses the index only for the very expressions that migration 0007 built it on. That explains them.
_HAS_WORDS = (
    """blocks @> '[{"type": "text"}]' AND to_tsvector('simple', regexp_replace(regexp_replace("""
    """left(jsonb_path_query_array(blocks, '$[*] ? (@.type == "text").text')::text, 100000), """
    rf"'\\u....|\\.|[{_MARKS}]', ' ', 'g'), '[{_UNSPACED}]|[^ {_UNSPACED}]{{60}}', ' \& ', 'g')) "
    "@@ (plainto_tsquery('simple', %s) && to_tsquery('simple', %s))"
)
_IS_ON_DAYS = "ARRAY[(created_at AT TIME ZONE 'UTC')::date] && %s::date[]"
_HAS_INDEX = (
    "SELECT FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid "
    "WHERE indrelid = 'agentkit_message'::regclass AND relname = 'agentkit_msg_words' AND indisvalid"
)
# In a scan of the table, or with a bitmap too large for `work_mem`, each row's words are worked out anew: for minutes.
_USE_THE_INDEX = (
    "SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'on', true), "
    "set_config('work_mem', '64MB', true), set_config('jit', 'off', true)"
)

Said = tuple[str, Any]  # a message's id, and the value of one more of its columns
Condition = tuple[str, list[Any]]  # SQL, and its parameters


def words_in(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(_WORD, text)))[:MOST_WORDS]


def newest_saying(words: Sequence[str], column: str, among: Any, limit: int) -> list[Said]:
    """The newest messages that have all these words, in any order and any case, and belong to one of some rows.

    `among` is a queryset of those rows, and `column` is where a message has the id of one.
    """
    messages = Message.objects.exclude(**{column: None})
    ids = among.order_by().values_list("pk", flat=True) if is_filtered(among) else None
    if ids is not None:
        messages = messages.filter(**{f"{column}__in": ids})
    if not _has_index(messages.db) or (ids is not None and messages.order_by().values("pk")[:FEW].count() < FEW):
        return list(islice(_by_reading(messages, words, column), limit))
    search = partial(_from_index, words, column, _is_one_of(ids), limit)
    if (days := _latest_days(among)) and len(found := search(days)) == limit:
        return found
    return search([])


def first_place(text: str, words: Sequence[str]) -> int | None:
    """Where the first of these words stands in a text."""
    places = (each.start() for each in re.finditer(_WORD, text) if any(_finds(word, each[0]) for word in words))
    return next(places, None)


def _is_stem(word: str) -> bool:
    """Whether it also finds longer words. "refund" should find "refunded", but "A101" is not "A1012"."""
    return len(word) > 3 and word.isalpha()


def _finds(word: str, said: str) -> bool:
    return said.lower().startswith(word.lower()) if _is_stem(word) else said.lower() == word.lower()


def _latest_days(among: Any) -> list[date]:
    """The days of the newest messages. Empty if keeping to them would save nothing.

    If a filter leaves only old rows, as many days up to the newest of those are added. A word that fills the limit on
    these days is then not looked for on the days between.
    """
    times = Message.objects.order_by("-created_at").values_list("created_at", flat=True)
    if (earlier := times[LATEST : LATEST + 1].first()) is None:
        return []
    first, last = _day_of(earlier), _day_of(times.first() or earlier)
    if (count := (last - first).days + 1) > MOST_DAYS:
        return []
    ends = [last]
    if is_filtered(among):
        newest_row = among.order_by("-created_at").values_list("created_at", flat=True).first()
        ends += [_day_of(newest_row)] if newest_row and _day_of(newest_row) < first else []
    # From a day later, since without USE_TZ the times may be read in another zone than they were stored in.
    return [end - timedelta(days=ago) for end in ends for ago in range(-1, count)]


def _day_of(time: datetime) -> date:
    return time.astimezone(UTC).date()


def _has_index(database: str) -> bool:
    if connections[database].vendor != "postgresql":
        return False
    with connections[database].cursor() as cursor:
        cursor.execute(_HAS_INDEX)
        return bool(cursor.rowcount)


def _is_one_of(ids: Any) -> Condition:
    """A condition on `value`. Neither form lets the planner join, which it would do on a guess at the matches."""
    if ids is None:
        return "value IS NOT NULL", []
    if len(listed := list(ids[: MOST_LISTED + 1])) <= MOST_LISTED:
        return "value = ANY(%s::varchar[])", [listed]
    query = CompiledQuery(ids, connections[ids.db])
    return f"EXISTS (SELECT FROM ({query.sql}) wanted (id) WHERE wanted.id = value OFFSET 0)", list(query.params)


def _from_index(words: Sequence[str], column: str, wanted: Condition, limit: int, days: Sequence[date]) -> list[Said]:
    # A stem is all letters, so it can't be taken for one of the query's operators.
    stems = " & ".join(f"{word}:*" for word in words if _is_stem(word))
    condition = _HAS_WORDS
    parameters: list[Any] = [" ".join(word for word in words if not _is_stem(word)), stems]
    if days:
        condition += f" AND {_IS_ON_DAYS}"
        parameters.append(days)
    is_wanted, its_parameters = wanted
    # The planner can't tell how common a word is. OFFSET keeps it from walking another index in the hope of a match.
    matches = f"SELECT id, {column} AS value, created_at FROM agentkit_message WHERE {condition} OFFSET 0"
    if is_wanted.startswith("EXISTS"):  # sorted first, so that it stops looking up rows once it has enough
        matches = f"SELECT * FROM ({matches}) unsorted ORDER BY created_at DESC OFFSET 0"
    query = f"SELECT id, value FROM ({matches}) matches WHERE {is_wanted} ORDER BY created_at DESC LIMIT %s"
    database = Message.objects.all().db
    with transaction.atomic(database), connections[database].cursor() as cursor:
        cursor.execute(_USE_THE_INDEX)
        cursor.execute(query, [*parameters, *its_parameters, limit])
        found = list(cursor.fetchall())
        transaction.set_rollback(True, database)  # which puts the settings back, inside a request's transaction too
    return found


def _by_reading(messages: Any, words: Sequence[str], column: str) -> Iterator[Said]:
    """The database passes over the rows whose JSON lacks a word. Whether it was said, and as a word, is judged here."""
    stored = Cast("blocks", TextField())
    candidates = messages.filter(*(IRegex(stored, _in_json(word)) for word in words))
    candidates = candidates.order_by("-created_at", "-pk").values_list("pk", column, "blocks", "created_at")
    is_unread = Q()
    while batch := list(candidates.filter(is_unread)[:FEW]):
        yield from ((pk, value) for pk, value, blocks, _ in batch if _has_all(blocks, words))
        if len(batch) < FEW:
            return
        pk, *_, created_at = batch[-1]
        is_unread = Q(created_at__lt=created_at) | Q(created_at=created_at, pk__lt=pk)


def _in_json(word: str) -> str:
    """A pattern for a word in stored JSON, where a letter outside ASCII may be an escape, of either of its cases."""
    pattern = "(?i)"
    for letter in word:
        cases = sorted({letter, letter.lower(), letter.upper(), letter.title()})
        forms = [*cases, *(json.dumps(case).strip('"') for case in cases)]
        pattern += letter if letter.isascii() else f"(?:{'|'.join(map(re.escape, forms))})"
    return pattern


def _has_all(blocks: Any, words: Sequence[str]) -> bool:
    said = set(re.findall(_WORD, " ".join(block["text"] for block in blocks if block["type"] == "text")))
    return all(any(_finds(word, each) for each in said) for word in words)
