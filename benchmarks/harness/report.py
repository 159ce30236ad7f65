"""Checking answers and printing figures."""

import math
import os
from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


class WrongAnswer(Exception):
    """The work was not done properly, so its time means nothing."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise WrongAnswer(f"{what}: expected {wanted!r}, found {found!r}")


def interleaved(items: Sequence[T], rounds: int) -> Iterator[T]:
    """Every item once a round, starting one later each time, so that drift and order favour none."""
    for number in range(rounds):
        first = number % len(items)
        yield from (*items[first:], *items[:first])


def percentile(values: Sequence[float], rank: float) -> float:
    return sorted(values)[math.ceil(len(values) * rank / 100) - 1]


def heading(name: str) -> None:
    print(f"\n== {name} (load average {os.getloadavg()[0]:.1f}) ==", flush=True)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [[_text(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *cells in lines:
        print("  " + "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))
    print(flush=True)


def figure(what: str, value: float, unit: str = "", verdict: str = "") -> None:
    print(f"  {what:<62}{_text(value):>9} {unit:<3} {verdict}".rstrip(), flush=True)


def at_most(what: str, value: float, target: float, unit: str = "") -> None:
    figure(what, value, unit, f"target <= {target:<5g} {'met' if value <= target else 'MISSED'}")


def at_least(what: str, value: float, target: float, unit: str = "") -> None:
    figure(what, value, unit, f"target >= {target:<5g} {'met' if value >= target else 'MISSED'}")


def _text(cell: object) -> str:
    return f"{cell:,.2f}" if isinstance(cell, float) else str(cell)
