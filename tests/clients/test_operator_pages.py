"""The operator's pages in Chromium. Set SCREENSHOTS to a folder to keep pictures of them."""

import os

import pytest

from agentkit.admin.moving import BATCH
from agentkit.models import Delivery, Turn
from tests.clients.chromium import FAULTS, LEAST_CONTRAST, WIDTHS, chromium
from tests.support.troubles import add_calls, failed_turns, interrupted_call

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]


def faults_of(page, name):
    for theme in ("dark", "light"):
        page.emulate_media(color_scheme=theme)
        if (contrast := page.evaluate(LEAST_CONTRAST)) < 4.5:
            yield f"{name} in {theme}: a contrast of {contrast:.1f}"
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        yield from (f"{name} at {width}: {fault}" for fault in page.evaluate(FAULTS))
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/operator-{name}-{width}.png", full_page=True)


def test_an_operator_checks_a_call_downloads_usage_and_moves_an_outages_turns(admin_site, model, root):
    failed_turns(BATCH + 1)
    execution = interrupted_call(model, tenant="acme")
    add_calls(4, "provider_unavailable", tenant="northeasternwholesale" * 4, provider="openai")
    listener = "shop.listeners.email_the_customer_when_a_turn_ends"
    Delivery.objects.create(turn=execution.turn, listener=listener, reported={}, status="failed")
    session = root.cookies["sessionid"].value
    admin = f"{admin_site.url}/admin/agentkit"
    faults = []
    with chromium() as browser:
        page = browser.new_page()
        page.context.add_cookies([{"name": "sessionid", "value": session, "url": admin_site.url}])
        page.goto(f"{admin}/healthpage/")
        faults += faults_of(page, "health")
        page.get_by_role("row", name="Interrupted tool calls").get_by_role("link").click()
        page.get_by_role("link", name="charge").click()
        page.get_by_label("What you found").fill("It was not charged.")
        faults += faults_of(page, "check")
        page.get_by_role("button", name="Mark as checked").click()
        page.get_by_text("Marked 1 call as checked.").wait_for()

        page.goto(f"{admin}/usagepage/")
        page.get_by_text("Download as CSV").click()
        faults += faults_of(page, "usage")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        assert b"\r\nacme,2," in download.value.path().read_bytes()

        page.goto(f"{admin}/turn/?status__exact=completed")
        page.get_by_role("textbox", name="Tenant").fill("acme")
        page.keyboard.press("Enter")
        page.wait_for_url("**/?status__exact=completed&tenant=acme")
        faults += faults_of(page, "turns")
        page.goto(f"{admin}/turn/?error_code=outage")
        page.locator("#action-toggle").click()
        page.locator(".actions .question a").click()
        page.locator("select[name=action]").select_option("retry_on_model")
        page.locator("button[name=index]").click()
        page.get_by_role("textbox", name="Model").fill("openai:gpt-5-mini")
        faults += faults_of(page, "retry")
        page.get_by_role("button", name="Retry").click()
        page.get_by_text(f"Retried {BATCH + 1} turns.").wait_for(timeout=120_000)
    assert faults == []
    assert Turn.objects.claimable().filter(model="openai:gpt-5-mini").count() == BATCH + 1
