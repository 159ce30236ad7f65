"""The inbox's cards, and the pages of background calls and deliveries."""

import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from html import unescape
from typing import Annotated, Literal

import pytest
from pydantic import Field

import agentkit
from agentkit import Approval, Wait, listen, signals, tool
from agentkit.admin import approvals
from agentkit.models import Delivery
from tests.admin.pages import EVIL, post
from tests.conftest import client_of, person
from tests.support.helpers import drain, fresh
from tests.support.provider import call

INBOX = "/admin/agentkit/approvalspage/"


def refund(amount: Decimal, note: str = "a\nb", code: str | None = None, days: int | None = 1, tags: list[str] = ()):
    return f"{EVIL} paid {amount}"


@pytest.fixture
def ask(agent, model, chat):
    def ask(function, arguments=None, **options):
        agent(tool(function, name="ask", effect="atomic", **options))
        model.will(call("ask", **arguments or {}))
        return agentkit.run(chat, "Hi.").tool_executions.get()

    return ask


@pytest.fixture
def pending(ask):
    editable = ["amount", "note", "code", "days", "tags"]
    rule = Approval(permission="desk.approve", summary=lambda: f"Pay {EVIL} 100%", preview=True, editable=editable)
    return ask(refund, {"amount": "400.00"}, approval=rule)


def decide(user, execution, decision, **typed):
    fields = {f"argument.{name}": text for name, text in typed.items()}
    return post(client_of(user), INBOX, execution=execution.pk, decision=decision, **fields).text


def test_a_card_shows_text_as_text_and_afterwards_says_how_it_turned_out(pending, staff):
    page = client_of(staff).get(INBOX).text
    assert page.count("&lt;script&gt;alert(1)") == 2
    assert EVIL not in page

    page = decide(staff, pending, "approve", amount=" 40 ")
    assert "Approved ask." in page
    assert "Changed amount from 400.00 to 40." in page
    drain()
    page = client_of(staff).get(INBOX).text
    assert "paid 40" in page
    assert EVIL not in page
    assert "it was approved by staff" in decide(person("second", "approve", is_staff=True), pending, "deny")
    assert "by staff" not in decide(person("bystander", is_staff=True), pending, "decline")


def test_fields_that_come_back_as_a_browser_posts_them_are_no_edit(pending, staff):
    decide(staff, pending, "approve", amount="400.00", note="a\r\nb", code="", days="1", tags="[]")
    assert fresh(pending).decided_at
    assert fresh(pending).edited_arguments is None


def test_what_is_typed_is_read_by_the_arguments_type(pending, staff):
    refusal = "100%”: The edited arguments are invalid: amount: Input should be a valid decimal"
    assert refusal in decide(staff, pending, "approve", amount="4,5")
    decide(staff, pending, "approve", amount="4.10", note="007", code="007", days="", tags='["x"]')
    assert fresh(pending).validated_arguments == {
        "amount": "4.10",
        "note": "007",
        "code": "007",
        "days": None,
        "tags": ["x"],
    }


def test_deciding_on_a_call_that_was_deleted_says_so(pending, staff, chat):
    agentkit.deny(pending, by=staff)
    chat.delete()
    assert "its conversation was deleted. Before that, ask was denied by staff." in decide(staff, pending, "approve")
    assert "by staff" not in decide(person("bystander", is_staff=True), pending, "approve")


def test_deciding_on_a_call_that_was_cancelled_says_so(pending, staff):
    agentkit.cancel(pending.turn)
    assert "ask is not awaiting a decision: it is cancelled." in decide(staff, pending, "approve")


@pytest.mark.parametrize("kind", ["approvals", "questions"])
def test_the_inbox_lists_counts_and_pages_only_the_tenants_that_the_checker_grants(
    kind, agent, model, owner, staff, configure, monkeypatch
):
    monkeypatch.setattr(approvals, "PER_PAGE", 2)
    configure(PERMISSION_CHECKER="tests.project.hooks.has_permission_in_tenant")
    staff.groups.create(name="north:desk.approve")
    rule = Approval(permission="desk.approve") if kind == "approvals" else None
    agent(tool(lambda: Wait(60, by="desk.approve"), name="ask", effect="read", approval=rule))
    asked = []
    for tenant in ("south", "north", "north", "north"):
        model.will(call("ask"))
        asked.append(agentkit.run("bot", "Hi.", owner=owner, tenant=tenant).tool_executions.get())
    client = client_of(staff)

    def cards_on(page):
        return re.findall(r'name="execution" value="(\w+)"', page)

    first = client.get(INBOX).text
    assert re.search(r"3 (calls|questions) wait for your", first)
    assert cards_on(first) == [asked[1].pk, asked[2].pk]
    second = INBOX + unescape(re.search(r'href="([^"]+)">Newer', first)[1])
    assert cards_on(client.get(second).text) == [asked[3].pk]

    emptied = post(client, second, execution=asked[3].pk, decision="deny" if rule else "decline").text
    assert cards_on(emptied) == cards_on(first)
    assert "Your recent decisions" in emptied
    staff.groups.clear()
    revoked = client.get(INBOX).text
    assert "Nothing is waiting" in revoked
    assert "Your recent decisions" not in revoked


@dataclass
class Slot:
    depot: Literal["north", "south"]
    is_urgent: bool
    bay: str
    pallets: int = 1


@pytest.mark.parametrize(
    ("expects", "typed", "result"),
    [
        (None, {"": "007"}, "007"),
        (bool, {"": "false"}, False),
        (list[int], {"": "[1, 2]"}, [1, 2]),
        (
            Slot,
            {"depot": "north", "is_urgent": "true", "bay": "07", "pallets": ""},
            {"depot": "north", "is_urgent": True, "bay": "07", "pallets": 1},
        ),
    ],
)
def test_staff_answer_a_question_in_fields_that_follow_its_type(ask, staff, expects, typed, result):
    execution = ask(lambda: Wait(60, expects, by="desk.approve", prompt=EVIL))
    page = client_of(staff).get(INBOX).text
    assert "&lt;script&gt;" in page
    assert all(f'name="argument.{name}"' in page for name in typed)
    assert "Answered" not in decide(staff, execution, "answer")
    assert "Answered ask." in decide(staff, execution, "answer", **typed)
    assert fresh(execution).result == result


def test_a_question_says_how_to_type_its_answer_and_may_be_declined(ask, staff):
    execution = ask(lambda: Wait(60, Annotated[date, Field(description="When?")], by="desk.approve"))
    assert "When? A date, such as 2026-01-31." in client_of(staff).get(INBOX).text
    assert "declined, 0" in decide(staff, execution, "decline")
    assert fresh(execution).status == "failed"


def test_staff_with_the_permission_cancel_a_background_call(ask):
    execution = ask(lambda: 1, background=True)
    path = "/admin/agentkit/toolexecution/"
    for permissions, status in [([], "pending"), (["cancel_turn"], "cancelled")]:
        client = client_of(person(status, "view_toolexecution", *permissions, is_staff=True))
        post(client, path, action="cancel", _selected_action=execution.pk)
        assert fresh(execution).status == status
    assert fresh(execution).outcome_turn_id in client.get(f"{path}{execution.pk}/change/").text


def test_an_operator_sees_a_failed_delivery_and_runs_it_again(configure):
    configure(MAX_DELIVERY_ATTEMPTS=1)
    errors = [RuntimeError(EVIL)]

    @listen(signals.turn_finished)
    def flaky():
        if errors:
            raise errors.pop()

    agentkit.run("bot", "Hi.")
    drain()
    delivery = Delivery.objects.get()
    path = "/admin/agentkit/delivery/"
    viewer = client_of(person("viewer", "view_delivery", is_staff=True))
    assert "RuntimeError: &lt;script&gt;" in viewer.get(f"{path}?status__exact=failed").text
    assert "Traceback" in viewer.get(f"{path}{delivery.pk}/change/").text
    post(viewer, path, action="redeliver", _selected_action=delivery.pk)
    assert fresh(delivery).status == "failed"

    operator = client_of(person("operator", "view_delivery", "redeliver", is_staff=True))
    assert "Queued 1 delivery." in post(operator, path, action="redeliver", _selected_action=delivery.pk).text
    drain()
    assert not Delivery.objects.exists()
