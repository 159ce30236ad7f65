"""Markdown is shown, and whatever a model, a tool or a user wrote stays text."""

from typing import Literal

import pytest

import agentkit
from agentkit import Approval, Wait, tool
from agentkit.models import Conversation
from tests.project.desk.agents import act
from tests.support.processes import ROOT
from tests.support.provider import call

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]  # a site and a browser may start within a test

HTML = "<img src=x onerror=alert(1)><script>alert(2)</script><b>bold</b>"
VENDOR = ROOT / "agentkit/static/agentkit/chat/vendor"


@pytest.fixture
def profile(site, signed_in):
    """With no content security policy, which would hide the chat's own mistakes."""
    return signed_in(site.url, bypass_csp=True)


def answer_to(tab, model, text):
    model.will(f"{text}\n\nThe end.")
    tab.say("Hello")
    tab.sees("The end.")
    tab.button("Stop").wait_for(state="hidden")
    return tab.page.locator(".from-agent .bubble")


def links_in(locator):
    return locator.locator("a").evaluate_all("(links) => links.map((link) => link.getAttribute('href'))")


def tags_in(locator):
    return set(locator.locator("*").evaluate_all("(all) => all.map((each) => each.localName)"))


def test_markdown_is_shown(tab, model):
    text = """# Your order
**Bold**, `1 < 2` & [a link](https://example.com/a?b=1&c=2), or [ours](/orders/).

3. three
4. four

| Item | Price |
|---|--:|
| Lamp | $64.50 |

```html
<p>code</p>
```"""
    bubble = answer_to(tab, model, text)

    assert bubble.locator("strong").all_text_contents() == ["Your order", "Bold"]
    assert bubble.locator("code").all_text_contents() == ["1 < 2", "<p>code</p>\n"]
    assert bubble.locator("ol").get_attribute("start") == "3"
    assert bubble.get_by_role("cell", name="$64.50").get_attribute("align") == "right"
    assert links_in(bubble) == ["https://example.com/a?b=1&c=2", "/orders/"]
    assert "noreferrer" in bubble.get_by_role("link", name="a link").get_attribute("rel")


def test_a_models_html_is_shown_as_it_was_written(tab, model):
    pieces = [
        HTML,
        "<pre><i>in</i></pre>",
        "a <code><u>b</u>",
        "<!-- note -->",
        '<a href="https://example.com">',
        "<svg/>",
    ]
    bubble = answer_to(tab, model, "\n\n".join(pieces))

    assert bubble.locator("p").all_text_contents() == [*pieces, "The end."]
    assert tags_in(bubble) <= {"p", "a"}


def test_script_links_are_no_links_and_pictures_are_not_loaded(tab, model):
    addresses = ["javascript:alert(1)", "JaVa&#115;cript:alert(1)", "data:text/html,x", "vbscript:x", "//example.com"]
    links = " ".join(f"[link]({address})" for address in addresses)
    pictures = "![<i>secret</i>](https://example.com/a.png) ![ours](/b.png) ![inline](data:image/png;base64,AAAA)"
    bubble = answer_to(tab, model, f"{links} <javascript:alert(1)> [ref] {pictures}\n\n[ref]: javascript:alert(1)")

    assert links_in(bubble) == ["https://example.com/a.png", "/b.png"]
    assert tags_in(bubble) == {"p", "a"}
    assert bubble.inner_text().count("link") == len(addresses)


def test_markdown_that_is_nested_too_deeply_is_still_shown(tab, model):
    assert "deep" in answer_to(tab, model, ">" * 20_000 + " deep").inner_text()


def test_a_reply_from_staff_is_shown_as_it_was_typed_and_its_addresses_are_links(tab, model, colleague):
    typed = "Use a*b*c or \\\\srv\\_x &amp; `2*3`\n# 5 (https://example.com/a_b_?c=1&d). [x](javascript:alert(1))"
    answer_to(tab, model, "Hello.")

    agentkit.reply(Conversation.objects.top_level().get(), typed, by=colleague)

    reply = tab.page.locator(".from-staff .bubble")
    assert reply.inner_text() == typed
    assert links_in(reply) == ["https://example.com/a_b_?c=1&d"]


def test_what_users_tools_and_staff_wrote_stays_text_wherever_it_is_shown(tab, model, support, colleague):
    @tool(effect="read", background=True)
    def ask() -> Wait:
        """Ask."""
        return Wait(600, expects=Literal[HTML, "other"], by="owner", prompt=HTML)

    support(ask, tool(act, name="sure", effect="atomic", background=True, approval=Approval(summary=lambda: HTML)))
    model.will(call("ask"), call("sure", note=HTML))
    colleague.first_name = HTML
    tab.attach(**{"<b>name_txt": b"text"})
    tab.say(f"**{HTML}**")
    tab.shows(f"**{HTML}**", "Done.")
    agentkit.reply(Conversation.objects.top_level().get(), HTML, by=colleague)

    tab.shows(f"**{HTML}**", "Done.", HTML)
    tab.until(lambda: tab.open_calls.inner_text().count(HTML), 4)  # prompt, choice, summary and argument
    tab.sees("<b>name.txt")
    tab.sees(f"You are talking to {HTML}", tab.page)
    tab.press("Earlier chats")
    tab.sees(HTML, tab.page.locator("#chat-list"))
    assert not tags_in(tab.page.locator("#frame")) & {"img", "script", "b"}


@pytest.mark.parametrize(
    ("shipped", "published"),
    [
        ("marked/marked.esm.js", "marked/lib/marked.esm.js"),
        ("marked/LICENSE", "marked/LICENSE"),
        ("dompurify/purify.es.js", "dompurify/dist/purify.es.mjs"),
        ("dompurify/LICENSE", "dompurify/LICENSE"),
    ],
)
def test_the_libraries_and_their_licences_are_shipped_as_they_were_published(node_modules, shipped, published):
    assert (VENDOR / shipped).read_bytes() == (node_modules / published).read_bytes()
