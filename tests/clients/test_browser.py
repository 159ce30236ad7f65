"""The example shop as `make serve` runs it, in Chromium."""

import sqlite3
import sys
import threading
from contextlib import closing, contextmanager

import pytest

from tests.clients import servers
from tests.support.ports import free_port
from tests.support.processes import program
from tests.support.provider import Reply

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]  # a site and a browser start within a test

NOTE_VIOLATIONS = "addEventListener('securitypolicyviolation', (event) => console.error(event.violatedDirective))"


@contextmanager
def serving(database, model="", base_url=""):
    port = free_port()
    with servers.running(
        [sys.executable, "manage.py", "serve", "--port", port],
        port,
        DJANGO_SETTINGS_MODULE="example_project.settings",
        DATABASE_URL=f"sqlite:///{database}",
        CELERY_BROKER_URL="memory://localhost/",
        REDIS_URL="",
        AGENTKIT_MODEL=model,
        AGENTKIT_BASE_URL=base_url,
    ) as server:
        yield server


@pytest.fixture(scope="module")
def scripted_shop(tmp_path_factory, provider_server):
    """With the fake provider, which can hold an answer back for as long as a test needs."""
    with serving(tmp_path_factory.mktemp("shop") / "db.sqlite3", "fake:m", provider_server.url) as server:
        yield server


@pytest.fixture
def log_in():
    """Gives a page in a browser profile of its own. No page may break the policy, throw, or ask another site."""
    from playwright.sync_api import sync_playwright  # here, so that this module can be collected without it

    problems = []

    def log_in(shop, name, path="/"):
        def check_request(request):
            if not request.url.startswith(f"{shop.url}/"):
                problems.append(request.url)

        def check_message(message):
            if message.type == "error" and not message.location["url"].endswith("/favicon.ico"):
                problems.append(message.text)

        page = browser.new_page()
        page.set_default_timeout(60_000)
        page.add_init_script(NOTE_VIOLATIONS)
        page.on("request", check_request)
        page.on("console", check_message)
        page.on("pageerror", lambda error: problems.append(error.message))
        assert "default-src 'self'" in page.goto(shop.url + path).headers["content-security-policy"]
        page.fill("[name=username]", name)
        page.fill("[name=password]", "demo")
        page.get_by_role("button", name="Log in").click()
        page.wait_for_url(shop.url + path)
        return page

    with sync_playwright() as playwright:
        executable = program("chromium", "chromium-browser", "google-chrome")
        browser = playwright.chromium.launch(executable_path=executable)
        yield log_in
        browser.close()
    assert problems == []


@pytest.fixture
def page(scripted_shop, log_in):
    page = log_in(scripted_shop, "customer")
    with page.expect_navigation():
        page.get_by_role("button", name="New chat").click()
    return page


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_role("button", name="Send").click()


def lines_once_idle(page):
    page.locator("#stop").wait_for(state="hidden")
    return page.locator("#log p").all_text_contents()


def test_a_refund_waits_for_staff_and_happens_once(tmp_path, log_in):
    def refunds():
        with closing(sqlite3.connect(tmp_path / "db.sqlite3")) as database:
            return database.execute("SELECT amount FROM shop_refund").fetchall()

    with serving(tmp_path / "db.sqlite3") as shop:
        customer = log_in(shop, "customer")
        say(customer, "Refund $10 of order A101.")
        customer.get_by_text("waiting for staff").wait_for()
        assert refunds() == []

        staff = log_in(shop, "staff", "/admin/")
        staff.get_by_role("link", name="Approvals").click()
        assert "A101" in staff.locator(".ak-card").text_content()
        staff.get_by_role("button", name="Approve").click()
        staff.get_by_text("Nothing is waiting for you.").wait_for()

        customer.get_by_text("Refunded $10.00 of order A101.").wait_for()
        assert lines_once_idle(customer)[1:3] == ["find order: done", "refund: done"]
        assert refunds() == [(10,)]

        for name in ("Conversations", "Turns", "Messages", "Tool executions", "Model calls"):
            staff.locator("#nav-sidebar").get_by_role("link", name=name, exact=True).click()
            staff.locator("#result_list tbody th a").first.click()
            staff.locator("body.change-form").wait_for()
        staff.locator("#nav-sidebar").get_by_role("link", name="Usage").click()
        staff.get_by_text("By agent").wait_for()


def test_a_reload_in_mid_answer_carries_on_without_doubling_text(page, model, gate):
    model.will(Reply(["It is <b>on</b> ", "its way."], before={1: gate}))
    say(page, "Where is it?")
    page.get_by_text("It is <b>on</b>").wait_for()

    page.reload()
    page.get_by_text("It is <b>on</b>").wait_for()
    gate.set()

    assert lines_once_idle(page) == ["Where is it?", "It is <b>on</b> its way."]


def test_stop_ends_the_answer_and_the_chat_goes_on(page, model):
    model.will(Reply(["Once upon ", "a time"], before={1: threading.Event()}))
    say(page, "Tell me a story")
    page.get_by_text("Once upon").wait_for()

    page.get_by_role("button", name="Stop").click()

    assert lines_once_idle(page) == ["Tell me a story", "The turn was cancelled."]
    assert model.hung_up.wait(60)
    say(page, "Thanks")
    page.get_by_text("Done.").wait_for()


def test_a_long_answer_stays_in_view_as_it_grows(page, model, gate):
    model.will(Reply(["First\n", "and more\n" * 100 + "The end."], before={1: gate}))
    say(page, "Go on")
    page.get_by_text("First").wait_for()
    gate.set()
    lines_once_idle(page)

    assert page.locator("#log").evaluate("(log) => log.scrollHeight - log.scrollTop - log.clientHeight") < 40
