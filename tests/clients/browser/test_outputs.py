"""A tool's pictures and sources, and the words of an input check."""

from io import BytesIO

import pytest
from django.core.files.base import ContentFile
from PIL import Image

from agentkit import Source, ToolOutput, tool
from tests.support.provider import call

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]  # a site and a browser may start within a test

MARKUP = "<img src=x onerror=alert(1)>"


def draw():
    Image.new("RGB", (40, 30)).save(picture := BytesIO(), "PNG")
    sources = [Source(title="Help", url="/help/7/"), Source(title=MARKUP, url="javascript:alert(1)")]
    return ToolOutput(files=[ContentFile(picture.getvalue(), "chart.png")], sources=sources)


def test_a_picture_is_shown_and_only_a_safe_source_is_a_link(tab, model, support):
    support(tool(draw, effect="read"))
    model.will(call("draw"), "There.")
    tab.say("Draw")
    for _ in range(2):
        tab.shows("Draw", "There.")
        assert tab.texts(".output li") == ["Help", MARKUP]
        assert tab.page.locator(".output li a").get_attribute("href") == "/help/7/"
        tab.until(lambda: tab.page.locator(".output img").evaluate("image => image.naturalWidth"), 40)
        tab.reload()


def test_a_refused_message_shows_why_and_the_chat_goes_on(tab, support):
    support(input_checks=[lambda ctx, text: text != "4111" or f"No cards. {MARKUP}"])
    tab.say("4111")
    tab.until(lambda: tab.texts(".ending"), [f"No cards. {MARKUP}"])
    tab.say("Sorry")
    tab.shows("4111", "Sorry", "Done.")
