"""A result is cut before it is built whole, and nothing that fits is changed."""

import itertools
import json
from collections import deque
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace

import pytest
from django.utils.safestring import mark_safe
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

import agentkit
from agentkit import tool
from agentkit.engine.tools import results
from agentkit.text import as_text, jsonable
from tests.engine.counting import database_work, memory
from tests.project.desk.models import Effect
from tests.support.provider import call

LIMIT = 2000


@dataclass
class Page:
    rows: object


class Report(BaseModel):
    rows: list[str]


class Colour(str, Enum):  # noqa: UP042
    RED = "red"


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(results, "LONGEST_RESULT", LIMIT)


@pytest.fixture
def stored(agent, model):
    def stored(value):
        model.will(call("get"))
        return agentkit.run(agent(tool(lambda: value, name="get")), "hi").tool_executions.get().result

    return stored


def test_an_endless_generator_is_cut_and_closed(stored):
    seen = SimpleNamespace(count=0, is_closed=False)

    def rows():
        try:
            for seen.count in itertools.count():
                yield {"number": seen.count}
        finally:
            seen.is_closed = True

    whole = as_text([{"number": number} for number in range(LIMIT)])
    assert stored(Page(rows())) == f'{{"rows":{whole}'[:LIMIT] + " [cut]"
    assert seen.count < LIMIT / 10
    assert seen.is_closed


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape", [lambda rows: rows.values("key"), lambda rows: {"keys": rows.values_list("key", flat=True)[5:]}]
)
def test_little_more_of_a_queryset_is_fetched_than_can_be_stored(stored, shape):
    Effect.objects.bulk_create(Effect(key=f"{number:04}") for number in range(3000))
    with database_work() as cost:
        result = stored(shape(Effect.objects.order_by("key")))
    assert result == as_text(jsonable(shape(Effect.objects.order_by("key"))))[:LIMIT] + " [cut]"
    assert cost.rows < 1000


@pytest.mark.slow
@pytest.mark.parametrize("count", [0, results.FIRST_PAGE, results.FIRST_PAGE + 1])
def test_a_queryset_that_fits_is_stored_whole(stored, count):
    Effect.objects.bulk_create([Effect(key="k")] * count)
    assert stored(Effect.objects.values_list("key", flat=True)) == ["k"] * count


HUGE = {
    "text": lambda text: text,
    "a rendered template": mark_safe,
    "bytes": str.encode,
    "a key": lambda text: {text: 1},
    "a dataclass": Page,
    "a range": lambda text: range(10**12),
}


@pytest.mark.parametrize("shape", HUGE)
def test_a_huge_value_is_not_copied(shape):
    results.read(HUGE[shape]("imports are not counted"))
    value = HUGE[shape]("é" * 2_000_000)
    with memory() as used:
        assert results.read(value).endswith(" [cut]")
    assert used.peak < 100 * LIMIT


leaves = st.one_of(
    st.sampled_from([None, True, Report(rows=["a", "b"]), Colour.RED, Decimal("1.50"), float("nan"), -1e300, 10**30]),
    st.text(st.sampled_from('a"é😀\x00\ud83d\ude00')),
    st.text("aé😀").map(str.encode),
)
values = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner), st.lists(inner).map(deque), st.dictionaries(st.text("abé"), inner), inner.map(Page)
    ),
    max_leaves=10,
)


@pytest.mark.slow
@settings(max_examples=300)
@given(values, st.integers(-3, 3) | st.integers(-60, 0))
def test_what_is_stored_is_the_whole_value_or_the_exact_start_of_its_text(value, spare):
    data = jsonable(value)
    text = as_text(data)
    limit = results.LONGEST_RESULT = max(len(text) + spare, 1)
    assert json.dumps(results.read(value)) == json.dumps(data if len(text) <= limit else f"{text[:limit]} [cut]")
