"""The conversations that `search` looks through, and its searches. They go through Django's whole stack."""

import re
import time
from typing import Any

from django.contrib.auth import get_user_model
from django.core.management import call_command
from django.test import Client
from django.urls import reverse

import agentkit
from agentkit.models import Conversation, Message, ToolExecution, Turn
from benchmarks.harness.report import expect
from benchmarks.harness.script import Script
from benchmarks.harness.vocabulary import LETTERS, VOCABULARY
from benchmarks.project.cloning import multiply

WORDS_A_MESSAGE = 30
CONVERSATIONS_A_USER = 5
DAYS = 365

_client = Client()
_searches: dict[str, tuple[str, dict[str, str], str | None]] = {}


def fill_with_words(total: int) -> None:
    """Each conversation has four turns and one tool call: ten messages, of which eight have words."""
    conversation = agentkit.start("plain", owner=get_user_model().objects.get(username="owner"))
    for _ in range(4):  # the model follows the first script in a conversation, so only the first turn has a step
        agentkit.run(conversation, str(Script(steps=1))).raise_for_status()
    word = f"translate(lpad(floor({VOCABULARY} ^ random())::text, 6, '0'), '0123456789', '{LETTERS}')"
    # It mentions the row, or it would be drawn once for all.
    filler = f"(SELECT string_agg({word}, ' ') FROM generate_series(1, {WORDS_A_MESSAGE} + 0 * n * sequence))"
    product = "CASE WHEN mod(n, 2) = 0 THEN 'kettle' ELSE 'lamp' END"
    long_ago = f"CASE WHEN n < {total // 2} THEN 'recall' END"
    text = f"concat_ws(' ', 'Order', 'A' || n, {product}, {long_ago}, {filler})"
    said = f"jsonb_build_array(jsonb_build_object('type', 'text', 'text', {text}))"
    blocks = f"CASE WHEN kind = 'text' THEN {said} ELSE blocks END"
    call_command("migrate", "agentkit", "0006", verbosity=0)  # so that the index is built as in an upgrade
    multiply(total, total * 9 // 10 // CONVERSATIONS_A_USER, DAYS, {"agentkit.Message.blocks": blocks})


def time_migration() -> float:
    began = time.perf_counter()
    call_command("migrate", verbosity=0)
    return time.perf_counter() - began


def prepare_searches(total: int) -> list[str]:
    """Each has a row that must be listed, found here by other means, or None if nothing may be."""
    _client.force_login(get_user_model().objects.create_superuser("staff"))
    by_age = Conversation.objects.order_by("created_at").values_list("pk", flat=True)  # the nth copy is at n - 1
    newest = by_age[total - 2]
    typical = by_age.filter(owner__username="user-1").last()
    heavy = by_age.filter(owner__username="owner").exclude(pk=by_age.last()).last()
    conversations = {
        "a rare word": ("A1234", by_age[1233]),
        "a word that is in every message": ("order", newest),
        "a rare word and a common one": ("order A1234", by_age[1233]),
        "the start of a hundred common words": ("aaaa", newest),
        "a word that was common long ago": ("recall", by_age[total // 2 - 2]),
        "two common words that never meet": ("kettle lamp", None),
        "no match": ("zeppelin", None),
        "a username": ("User-1", typical),
        "the owner of a tenth": ("owner", heavy),
        "a username and a common word": ("user-1 order", typical),
        "the owner of a tenth and a common word": ("owner order", heavy),
    }
    for name, (term, wanted) in conversations.items():
        _add(Conversation, name, wanted, q=term)
    _add(Conversation, "a common word and a filter", newest, q="order", agent="plain")
    _add(Conversation, "a common word, filtered out", None, q="order", agent="careful")
    halfway = Conversation.objects.get(pk=by_age[total // 2]).created_at.isoformat()
    _add(Conversation, "a common word, in the older half", by_age[total // 2 - 1], q="order", created_at__lt=halfway)
    for model in (Turn, Message):
        _add(model, "a rare word", _last_of(model, by_age[1233]), q="A1234")
        _add(model, "a word that is in every message", _last_of(model, newest), q="order")
        _add(model, "the owner of a tenth", _last_of(model, heavy), q="owner")
        _add(model, "no match", None, q="zeppelin")
    _add(Message, "a common word and a filter", _last_of(Message, newest), q="order", role__exact="assistant")
    _add(ToolExecution, "a tool's name", ToolExecution.objects.latest("created_at").pk, q="Double")
    _add(ToolExecution, "no match", None, q="zeppelin")
    return list(_searches)


def time_search(name: str) -> float:
    url, query, wanted = _searches[name]
    began = time.perf_counter()
    response = _client.get(url, query)
    seconds = time.perf_counter() - began
    expect(f"the status of {name}", response.status_code, 200)
    listed = re.findall(rf'href="{url}(\w+)/change/', response.content.decode().replace("_5F", "_"))
    expect(f"{name} lists {wanted or 'nothing'}", wanted in listed if wanted else not listed, True)
    return seconds


def _add(model: Any, name: str, wanted: str | None, **query: str) -> None:
    url = reverse(f"admin:agentkit_{model._meta.model_name}_changelist")
    _searches[f"{model._meta.verbose_name_plural}: {name}"] = (url, query, wanted)


def _last_of(model: Any, conversation: str | None) -> str:
    return str(model.objects.filter(conversation=conversation).latest("sequence").pk)
