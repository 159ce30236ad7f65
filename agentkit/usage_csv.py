"""The ledger's sums as CSV, for the admin, the REST API and `agent_usage` alike."""

import csv
import io
import re
from collections.abc import Sequence
from decimal import Decimal

from django.http import HttpResponse

from agentkit.models.model_call import TOKEN_KINDS, ModelCallQuerySet

# Where a spreadsheet could see a formula begin. Depending on its language, it also splits cells at these separators,
# and quotes then don't hold. Apostrophes are passed over too, so that two names never come out the same.
_FORMULA = re.compile(
    r"""(?:\A|(?<=[;\t\r\n]))(?=[\s\x00-\x1f\u200b-\u200f\u2060\ufeff"']*[=+\-@\uff1d\uff0b\uff0d\uff20])"""
)


def render(model_calls: ModelCallQuerySet, groupings: Sequence[str]) -> str:
    """It begins with a byte order mark, without which Excel would not take it for UTF-8."""
    groupings = list(dict.fromkeys(groupings))
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow([*groupings, "calls", *TOKEN_KINDS, "cost", "known_cost"])
    for keys, totals in model_calls.totals_by_each(groupings).items():
        names = [_FORMULA.sub("'", str(key)) for key in keys]
        tokens = [totals["usage"][kind] for kind in TOKEN_KINDS]
        writer.writerow([*names, totals["calls"], *tokens, _dollars(totals["cost"]), _dollars(totals["known_cost"])])
    return f"\ufeff{file.getvalue()}"


def download(model_calls: ModelCallQuerySet, groupings: Sequence[str]) -> HttpResponse:
    headers = {"Content-Disposition": 'attachment; filename="usage.csv"', "X-Content-Type-Options": "nosniff"}
    return HttpResponse(render(model_calls, groupings), content_type="text/csv; charset=utf-8", headers=headers)


def _dollars(cost: Decimal | None) -> str:
    return "unknown" if cost is None else format(cost.normalize(), "f")
