import csv
import io
from datetime import timedelta
from decimal import Decimal

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from agentkit.exceptions import InvalidInput
from agentkit.models import ModelCall
from tests.conftest import client_of, person
from tests.support.troubles import add_calls


def written(*arguments, **options):
    """The command's bytes, where the locale is as unhelpful as on Windows."""
    out = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", newline="\r\n")
    call_command("agent_usage", *arguments, stdout=out, **options)
    return out.buffer.getvalue()


def rows_in(data, **dialect):
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), **dialect))


def test_costs_are_exact_and_an_unknown_one_says_so():
    add_calls(3, tenant="Łódź 東京", cost=Decimal("0.0000000001"), input_tokens=10, output_tokens=2)
    add_calls(1, tenant="42", cost=100)
    add_calls(1, tenant="42", model="new", cost=None)
    add_calls(1, "rate_limited")
    assert written("--group-by", "tenant", "model").decode().split("\r\n") == [
        "\ufefftenant,model,calls,input_tokens,output_tokens,cached_input_tokens,cache_write_tokens,reasoning_tokens,"
        "cost,known_cost",
        ",fake:m,1,0,0,0,0,0,0,0",
        "42,fake:m,1,0,0,0,0,0,100,100",
        "42,fake:new,1,0,0,0,0,0,unknown,0",
        "Łódź 東京,fake:m,3,30,6,0,0,0,0.0000000003,0.0000000003",
        "",
    ]
    assert ModelCall.objects.totals_by("tenant")["42"]["known_cost"] == 100


def test_no_name_becomes_a_formula_wherever_a_spreadsheet_splits_it():
    plain = ["42", "acme-west", "a@b.example", "O'Neil; Sons", 'say "hi", then\nleave', "'quoted'", "1+1"]
    starts = ["", " ", "\t", "\r", "\u00a0", "\u200b", "'", '"', "a;", "a; ", 'a;"', "a\t", "a\n", "a\r\n", "=1;"]
    formulas = [f"{start}{sign}SUM(A1)" for start in starts for sign in "=+-@\uff1d"]
    ModelCall.objects.bulk_create(ModelCall(tenant=name, label=name, provider=name) for name in plain + formulas)

    data = written("--group-by", "tenant", "--group-by", "label", "model")
    for delimiter in ",;\t":
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE) if delimiter != "," else (csv.QUOTE_MINIMAL,):
            cells = [cell for row in rows_in(data, delimiter=delimiter, quoting=quoting) for cell in row]
            assert [cell for cell in cells if cell.lstrip(' \t\r\n\u00a0\u200b"').startswith(tuple("=+-@\uff1d"))] == []
    tenants = {row[0] for row in rows_in(data)[1:]}
    assert len(tenants) == len(plain + formulas)
    assert tenants >= {*plain, "'=SUM(A1)", "''=SUM(A1)", "a;'=SUM(A1)"}


def test_the_command_the_admin_and_the_api_give_the_same_file(configure):
    configure(TENANT_RESOLVER="tests.project.hooks.tenant_from_header")
    today = timezone.localdate()
    since, until = today - timedelta(days=2), today - timedelta(days=1)
    for tenant in ("acme", "ACME", ""):
        for ago in range(4):
            add_calls(ago + 1, tenant=tenant, label="=1", cost=1, created_at=timezone.now() - timedelta(days=ago))
    books = client_of(person("books", "view_modelcall", is_staff=True), **{"X-Tenant": "acme"})
    query = {"since": since, "until": until, "group_by": ["day", "tenant", "label"]}

    data = written(tenant="acme", **query)
    assert [row[:4] for row in rows_in(data)[1:]] == [
        [str(since), "acme", "'=1", "3"],
        [str(until), "acme", "'=1", "2"],
    ]
    downloads = [
        books.get("/api/usage/csv/", query | {"tenant": "ACME"}),
        books.get("/admin/agentkit/usagepage/", query | {"tenant": "acme", "csv": "yes"}),
    ]
    for response in downloads:
        assert response.content == data
        assert response["Content-Type"] == "text/csv; charset=utf-8"
    assert [row[:2] for row in rows_in(written("--tenant=", "--group-by=tenant"))[1:]] == [["", "10"]]
    assert [(row["key"], row["calls"]) for row in books.get("/api/usage/?group_by=tenant").json()["results"]] == [
        ("acme", 10)
    ]
    assert rows_in(client_of(person("other"), **{"X-Tenant": "acme"}).get("/api/usage/csv/").content)[1:] == []
    assert books.get("/api/usage/csv/?group_by=week").status_code == 400


def test_a_wrong_grouping_or_day_is_refused_but_a_released_call_still_works():
    add_calls(1)
    for arguments, words in [
        (["--group-by", "tenants"], "invalid choice"),
        (["--since", "01/02/2026"], "Write it as 2026-01-31"),
        (["--since", "2026-02-01", "--until", "2026-01-01"], "is after"),
    ]:
        with pytest.raises(CommandError, match=words):
            written(*arguments)
    with pytest.raises(InvalidInput, match="Did you mean 'tenant'"):
        ModelCall.objects.totals_by_each(["tenants"])
    assert list(ModelCall.objects.totals_by("date")) == [timezone.localdate()]


def test_a_name_cannot_drive_a_terminal():
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    add_calls(1, tenant="\x1b[2J")
    call_command("agent_usage", "--group-by=tenant", stdout=(out := Terminal()))
    assert out.getvalue().splitlines()[1].startswith("\ufffd[2J,1,")


@pytest.mark.parametrize("command", ["agent_usage", "replay_turns"])
def test_a_bad_day_that_is_passed_as_a_keyword_is_the_commands_error(command):
    with pytest.raises(CommandError, match="is not a day"):
        call_command(command, since="bad")
