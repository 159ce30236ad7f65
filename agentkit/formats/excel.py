"""A workbook as text: each sheet as CSV, under its name."""

import re
import warnings
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from io import BytesIO
from typing import Any

from django.utils.translation import gettext
from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from agentkit.formats.errors import Unreadable

# Empty ones too: openpyxl makes up every row and cell that comes before one that is stored.
MAX_CELLS = 10_000_000

_NEEDS_QUOTES = re.compile(r'[,"\r\n]')


def read(archive: BytesIO) -> Iterator[str]:
    with warnings.catch_warnings():
        # It warns of each feature that it would lose if it saved the workbook.
        warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
        yield from _sheets(archive)


def _sheets(archive: BytesIO) -> Iterator[str]:
    # openpyxl gives either formulas or their results, so there are two readers.
    formulas = load_workbook(archive, read_only=True, keep_links=False)
    results = load_workbook(BytesIO(archive.getvalue()), read_only=True, keep_links=False, data_only=True)
    cells_left = MAX_CELLS
    for sheet, sheet_of_results in zip(formulas.worksheets, results.worksheets, strict=True):
        yield f"# Sheet: {sheet.title}{'' if sheet.sheet_state == 'visible' else ' (hidden)'}\n"
        follows_a_gap = False
        for row in _rows(sheet, sheet_of_results):
            cells_left -= len(row) or 1
            if cells_left < 0:
                message = gettext("Its rows span more than {limit} cells. Delete the empty rows and columns.")
                raise Unreadable(message.format(limit=MAX_CELLS))
            if all(cell.value is None for cell in row):
                follows_a_gap = True
                continue
            if follows_a_gap:
                yield "\n"
            follows_a_gap = False
            yield from _line([_value_of(cell) for cell in row])
        yield "\n"


def _rows(sheet: Any, sheet_of_results: Any) -> Iterator[Any]:
    """A formula's cell has its result. Only where none was saved, as by most scripts, has it the formula."""
    # Many programs declare a wrong size, and openpyxl would stop there.
    sheet.reset_dimensions()
    sheet_of_results.reset_dimensions()
    rows_of_results = enumerate(sheet_of_results.rows)
    for number, row in enumerate(sheet.rows):
        if any(cell.data_type == "f" for cell in row):
            results = next(cells for each, cells in rows_of_results if each == number)
            row = [result if _is_saved(result) else cell for cell, result in zip(row, results, strict=True)]
        yield row


def _is_saved(result: Any) -> bool:
    return result.value is not None or result.data_type == "str"  # the second is a result of ""


def _value_of(cell: Any) -> Any:
    """A postcode is often a number, which gets its leading zeros from its format."""
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value


def _line(values: list[Any]) -> Iterator[str]:
    while values[-1] is None:
        values.pop()
    for column, value in enumerate(values):
        text = _text(value)
        if _NEEDS_QUOTES.search(text):
            text = '"' + text.replace('"', '""') + '"'
        yield "," + text if column else text
    yield "\n"


def _text(value: Any) -> str:
    match value:
        case None:
            return ""
        case str():
            return str(unescape(value))
        case bool():
            return str(value).upper()
        case float():
            return f"{value:.15g}"  # as many digits as Excel keeps, so 0.1 + 0.2 is 0.3
        case datetime() if value.time() == time.min:
            return str(value.date())
        case int() | date() | time() | timedelta():
            return str(value)
    return str(getattr(value, "text", None) or "[formula]")  # of an array or a data table
