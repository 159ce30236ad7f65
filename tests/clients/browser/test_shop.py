"""The example shop as `make serve` runs it, with its stand-in model."""

import sqlite3
import sys
from contextlib import closing

import httpx
import pytest

from tests.clients import servers
from tests.clients.browser.chat_page import ChatPage
from tests.support.ports import free_port

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]  # a site and a browser start within a test


@pytest.fixture
def shop(tmp_path):
    port = free_port()
    with servers.running(
        [sys.executable, "manage.py", "serve", "--port", port],
        port,
        DJANGO_SETTINGS_MODULE="example_project.settings",
        DJANGO_ALLOW_ASYNC_UNSAFE="",
        DATABASE_URL=f"sqlite:///{tmp_path}/db.sqlite3",
        CELERY_BROKER_URL="memory://localhost/",
        REDIS_URL="",
        AGENTKIT_MODEL="",
    ) as server:
        yield server


@pytest.fixture
def log_in(shop, new_profile):
    """Gives a page in a browser profile of its own."""

    def log_in(name, path="/"):
        page = new_profile(shop.url).new_page()
        assert "default-src 'self'" in page.goto(path).headers["content-security-policy"]
        page.fill("[name=username]", name)
        page.fill("[name=password]", "demo")
        page.get_by_role("button", name="Log in").click()
        page.wait_for_url(path)
        return page

    return log_in


def test_a_refund_waits_for_staff_and_happens_once(log_in, tmp_path):
    def refunds():
        with closing(sqlite3.connect(tmp_path / "db.sqlite3")) as database:
            return database.execute("SELECT amount FROM shop_refund").fetchall()

    customer = ChatPage(log_in("customer")).until_loaded()
    customer.say("Refund $10 of order A101.")
    customer.sees("Refund · Waiting for staff to approve", customer.open_calls)
    customer.say("Where is my kettle?")
    customer.sees("is on its way")
    assert refunds() == []

    staff = log_in("staff", "/admin/")
    staff.get_by_role("link", name="Approvals").click()
    assert "A101" in staff.locator(".ak-card").text_content()
    staff.get_by_role("button", name="Approve").click()
    staff.get_by_text("Nothing is waiting for you.").wait_for()

    customer.sees("Refunded $10.00 of order A101.")
    customer.until(lambda: customer.texts("#log .step")[:2], ["Find order · Done", "Refund · Done"])
    assert refunds() == [(10,)]
    staff.reload()
    assert "Refunded $10.00 of order A101." in staff.locator(".ak-recent").text_content()

    for name in ("Conversations", "Turns", "Messages", "Tool executions", "Model calls"):
        staff.locator("#nav-sidebar").get_by_role("link", name=name, exact=True).click()
        staff.locator("#result_list tbody th a").first.click()
        staff.locator("body.change-form").wait_for()
    staff.locator("#nav-sidebar").get_by_role("link", name="Usage").click()
    staff.get_by_text("By agent").wait_for()

    customer.button("Edit message").first.click()
    customer.press("Send edit")
    customer.sees("has not been undone")
    assert refunds() == [(10,)]


def test_deciding_on_one_card_keeps_what_was_typed_on_the_others(log_in):
    customer = ChatPage(log_in("customer")).until_loaded()
    for number in ("A100", "A101"):
        customer.say(f"Refund $10 of order {number}.")
        customer.sees(f"Refund $10 of order {number}.")
    customer.open_calls.locator("form").nth(1).wait_for()

    staff = log_in("staff", "/admin/agentkit/approvalspage/")
    kettle, lamp = (staff.locator(".ak-card", has_text=item) for item in ("kettle", "lamp"))
    assert "Refunded $10.00 of order A101." in lamp.text_content()
    lamp.get_by_label("amount").fill("7.50")
    lamp.get_by_label("Reason").fill("Only the shade.")
    kettle.get_by_label("amount").fill("ten")
    kettle.get_by_role("button", name="Approve").click()
    staff.get_by_text("The edited arguments are invalid").wait_for()
    staff.wait_for_load_state()
    assert kettle.get_by_label("amount").input_value() == "ten"
    kettle.get_by_role("button", name="Deny").click()
    staff.get_by_text("Denied refund.").wait_for()
    staff.wait_for_load_state()

    assert lamp.get_by_label("Reason").input_value() == "Only the shade."
    lamp.get_by_role("button", name="Approve").click()
    customer.sees("Refunded $7.50 of order A101.")


def test_a_label_comes_by_webhook_and_a_reminder_comes_unless_it_is_cancelled(log_in):
    customer = ChatPage(log_in("customer")).until_loaded()
    customer.say("I want to return order A101.")
    customer.sees("Your return label is ready: RET-A101")

    customer.say("Remind me in 3 days to post it.")
    customer.press("Cancel: Remind")
    customer.sees("That has been cancelled.")
    customer.say("Remind me in 1 second to pack it.")
    customer.sees("It is time for the reminder: to pack it")


def test_a_customer_who_asks_for_a_person_gets_one_and_then_the_assistant_again(shop, log_in):
    customer = ChatPage(log_in("customer")).until_loaded()
    customer.say("Can I talk to a person?")
    customer.sees("I have asked a colleague to join us.")

    with httpx.Client(base_url=f"{shop.url}/api/", auth=("staff", "demo"), timeout=60, trust_env=False) as staff:
        (waiting,) = staff.get("inbox/").json()["results"]
        staff.post(f"conversations/{waiting['id']}/reply/", json={"text": "I am a person."}).raise_for_status()
        customer.sees("I am a person.")
        staff.post(f"conversations/{waiting['id']}/hand-back/", json={}).raise_for_status()

    customer.say("Where is my kettle?")
    customer.sees("is on its way")


def test_an_invoice_comes_as_a_file_and_the_policy_as_a_source(log_in):
    customer = ChatPage(log_in("customer")).until_loaded()
    customer.say("Send me the invoice for order A101.")
    with customer.page.expect_download() as started:
        customer.log.get_by_role("link", name="invoice-A101.txt").click()
    assert "A101" in started.value.path().read_text()

    customer.say("What is your returns policy?")
    with customer.page.expect_popup() as opened:
        customer.log.get_by_role("link", name="Returns policy").click()
    opened.value.get_by_role("heading", name="Returns").wait_for()
