"""The admin's pages in Chromium, from a phone's width up. Set SCREENSHOTS to a folder to keep pictures of them."""

import os
import sys

import pytest

import agentkit
from agentkit import groups
from agentkit.models import Board, BoardTask, Delivery, MemoryBlock
from tests.clients import servers
from tests.conftest import client_of, person
from tests.support.helpers import drain
from tests.support.ports import free_port
from tests.support.processes import database_url, program
from tests.support.provider import Raw, Reply, call

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]  # a site and a browser start within the test

WIDTHS = (390, 800, 1280)
LISTS = "conversation turn message modelcall toolexecution decision delivery memoryblock boardtask agentgroup"
COMPLAINT = f"My kettle leaks, and I would like my money back. See https://example.com/{'photo' * 30}.jpg"

# What a reader would have to scroll sideways for, or could not read.
FAULTS = """() => {
  const faults = [];
  const say = (what, where) => faults.push(`${what}: ${where.className} ${where.textContent.trim().slice(0, 40)}`);
  const width = document.documentElement.clientWidth;
  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
  const content = document.querySelector("#content");
  const bars = [...content.querySelectorAll(".ak-bar")].map((bar) => bar.getBoundingClientRect());
  if (bars.some((bar) => bar.width < 40)) faults.push("a bar has no room");
  for (const box of content.querySelectorAll(".results, .form-row, td, th")) {
    if (box.scrollWidth > box.clientWidth + 1) say("cut off", box);
  }
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const buttons = [...content.querySelectorAll(".object-tools a")].map((button) => button.getBoundingClientRect());
  const texts = document.createTreeWalker(content, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const parent = texts.currentNode.parentElement;
    if (!texts.currentNode.data.trim() || !parent.checkVisibility()) continue;
    const range = new Range();
    range.selectNode(texts.currentNode);
    const isCost = /^[$][0-9.,]+$/.test(texts.currentNode.data.trim());
    if (isCost && range.getClientRects().length > 1) say("split over two lines", parent);
    for (const line of range.getClientRects()) {
      if (line.right > width + 1) say("off the screen", parent);
      if (bars.some((bar) => meet(bar, line))) say("under a bar", parent);
      if (parent.matches("h1, h2") && buttons.some((button) => meet(button, line))) say("under a button", parent);
    }
  }
  return [...new Set(faults)];
}"""

# The least contrast between any of agentkit's own texts and what is behind it, as WCAG reckons it.
LEAST_CONTRAST = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const linear = (value) => (value <= 10 ? value / 3294 : ((value / 255 + 0.055) / 1.055) ** 2.4);
  const light = ([red, green, blue]) => 0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue) + 0.05;
  const behind = (element) => {
    const colour = channels(getComputedStyle(element).backgroundColor);
    return colour[3] === 0 ? behind(element.parentElement) : colour;
  };
  const own = document.querySelectorAll(".ak-status, .ak-note, .ak-text, .ak-pre, .ak-notice, .ak-handover, .ak-hint");
  return Math.min(21, ...[...own].map((element) => {
    const ratio = light(channels(getComputedStyle(element).color)) / light(behind(element));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture
def site():
    """Django's own server, which also serves the style sheets."""
    port = free_port()
    with servers.running(
        [sys.executable, "-m", "django", "runserver", port, "--noreload", "--insecure"],
        port,
        DJANGO_SETTINGS_MODULE="tests.project.settings",
        CELERY_BROKER_URL="memory://localhost/",
        TEST_DATABASE_URL=database_url(),
    ) as server:
        yield server


@pytest.fixture
def paths(model, staff, configure):
    """Rows with long names and long words, and the pages that show them."""
    configure(PRICES={"fake:m": {"input": "12345", "output": "0"}})
    owner = person("a.customer.with.a.long.address@example.com")
    chat = agentkit.start("worker", owner=owner, tenant="north-eastern-wholesale", title="A kettle that leaks")
    model.will(Reply(["I will ask for a refund."], [call("refund")]), "It has been refunded.", call("refund"), Raw(401))
    turn = agentkit.run(chat, COMPLAINT)
    execution = agentkit.approve(turn.tool_executions.get(), by=staff)
    drain()
    colleague = person("colleague", "take_over_conversation")
    agentkit.reply(chat, "I am sorry about the kettle.", by=colleague)
    agentkit.hand_back(chat, by=colleague, note="Refund agreed.")
    agentkit.run(chat, "And the lamp?")
    group = groups.create(["bot", "worker"], description="The front desk", by=owner)
    agentkit.run(agentkit.start(group, owner=owner), "Hello")
    MemoryBlock.objects.create(owner=owner, label="notes", value=COMPLAINT, limit=2000)
    board = Board.objects.create(namespace=chat.pk, owner=owner)
    BoardTask.objects.create(board=board, number=1, subject=COMPLAINT, assignee="worker", blocked_by=[2, 3])
    listener = "shop.listeners.email_the_customer_when_a_turn_ends"
    Delivery.objects.create(turn=turn, listener=listener, signal="turn_finished", reported={}, error_detail=COMPLAINT)
    rows = [chat, turn, execution, turn.model_calls.last(), group]
    return [
        *(f"{name}/" for name in [*LISTS.split(), "usagepage", "approvalspage"]),
        *(f"{row._meta.model_name}/{row.pk}/change/" for row in rows),
    ]


def test_every_page_is_legible_at_each_width_in_both_themes(site, paths):
    from playwright.sync_api import sync_playwright  # here, so that this module can be collected without it

    session = client_of(person("root", is_staff=True, is_superuser=True)).cookies["sessionid"].value
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium", "chromium-browser", "google-chrome"))
        page = browser.new_page()
        page.context.add_cookies([{"name": "sessionid", "value": session, "url": site.url}])
        for path in paths:
            assert page.goto(f"{site.url}/admin/agentkit/{path}").status == 200
            assert page.url.endswith(path)
            for theme in ("light", "dark"):
                page.emulate_media(color_scheme=theme)
                if (contrast := page.evaluate(LEAST_CONTRAST)) < 4.5:
                    faults.append(f"{path} in {theme}: a contrast of {contrast:.1f}")
                for width in WIDTHS:
                    page.set_viewport_size({"width": width, "height": 800})
                    faults += [f"{path} at {width} in {theme}: {fault}" for fault in page.evaluate(FAULTS)]
                    if folder := os.environ.get("SCREENSHOTS"):
                        name = path.partition("_")[0].strip("/").replace("/", "-")
                        page.screenshot(path=f"{folder}/{name}-{width}-{theme}.png", full_page=True)
        browser.close()
    assert faults == []
