"""The admin's pages in Chromium, from a phone's width up. Set SCREENSHOTS to a folder to keep pictures of them."""

import os

import pytest

import agentkit
from agentkit import groups
from agentkit.models import Board, BoardTask, Delivery, MemoryBlock
from tests.clients.chromium import FAULTS, LEAST_CONTRAST, WIDTHS, chromium
from tests.conftest import person
from tests.support.helpers import drain
from tests.support.provider import Raw, Reply, call

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]  # a site and a browser start within the test

LISTS = "conversation turn message modelcall toolexecution decision delivery memoryblock boardtask agentgroup"
COMPLAINT = f"My kettle leaks, and I would like my money back. See https://example.com/{'photo' * 30}.jpg"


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


def test_every_page_is_legible_at_each_width_in_both_themes(admin_site, paths, root):
    session = root.cookies["sessionid"].value
    faults = []
    with chromium() as browser:
        page = browser.new_page()
        page.context.add_cookies([{"name": "sessionid", "value": session, "url": admin_site.url}])
        for path in paths:
            assert page.goto(f"{admin_site.url}/admin/agentkit/{path}").status == 200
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
    assert faults == []
