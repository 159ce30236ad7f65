"""A phone, a keyboard, a screen reader, dark mode and a project's own colours."""

import pytest

import agentkit
from agentkit import Wait, tool
from agentkit.models import Conversation
from tests.clients.browser.answers import Collection
from tests.support.provider import Reply, call

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]  # a site and a browser may start within a test

PHONE = {"viewport": {"width": 390, "height": 760}, "is_mobile": True, "has_touch": True}
WIDE = f"""A [link](https://example.com/{"long" * 40}) and {"W" * 120}

| {" | ".join(["Column"] * 12)} |
|{"---|" * 12}
| {" | ".join(["A cell"] * 12)} |

```
{"code " * 60}
```"""


@tool(effect="read", background=True)
def ask() -> Wait:
    """Ask."""
    return Wait(600, expects=Collection, by="owner", prompt="Where shall we collect it?")


def with_everything_in_it(tab, model, colleague):
    def send(text, until):
        tab.composer.fill(text)
        tab.press("Send")
        tab.sees(until)

    model.will(call("read"), call("ask"), WIDE, call("confirm", note="W" * 100))
    tab.attach(**{f"{'name' * 30}_txt": b"text"})
    send("Hello", until="A cell")
    tab.button("Stop").wait_for(state="hidden")
    agentkit.reply(conversation := Conversation.objects.top_level().get(), "I'm here.", by=colleague)
    agentkit.hand_back(conversation, by=colleague)
    send("Close it", until="Waiting for you to confirm")
    send("Queued", until="Waiting its turn")
    tab.attach(bad_exe=b"MZ\x00\x01\x02\x00\xff" * 50)
    send("Refused", until="Not sent.")
    tab.attach(fine_txt=b"text", empty_txt=b"")
    tab.sees("empty.txt is empty.", tab.notice)


def colour(tab, selector):
    return tab.page.locator(selector).first.evaluate("(each) => getComputedStyle(each).backgroundColor")


def violations(tab, node_modules):
    tab.page.evaluate((node_modules / "axe-core/axe.min.js").read_text())
    results = tab.page.evaluate("axe.run(document, { preload: false })")
    assert "color-contrast" in [rule["id"] for rule in results["passes"]]
    return [(rule["id"], node["html"]) for rule in results["violations"] for node in rule["nodes"]]


def too_wide(tab):
    parts = tab.page.locator("html, #frame, #log, #open-calls, #chats, #composer")
    return parts.evaluate_all("(all) => all.filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.id)")


@pytest.mark.parametrize("options", [{}, {**PHONE, "color_scheme": "dark"}], ids=["desktop", "dark phone"])
def test_axe_finds_nothing_and_nothing_sticks_out(
    site, signed_in, open_tab, model, support, colleague, node_modules, options
):
    support(ask)
    tab = open_tab(signed_in(site.url, **options))
    assert violations(tab, node_modules) == []
    with_everything_in_it(tab, model, colleague)
    assert violations(tab, node_modules) == []
    assert too_wide(tab) == []
    frame, send = (tab.page.locator(each).bounding_box() for each in ("#frame", "#send"))
    assert send["y"] + send["height"] < frame["y"] + frame["height"]
    assert tab.log.bounding_box()["height"] > 100

    tab.press("Earlier chats")
    tab.sees("Hello", tab.page.locator("#chat-list"))
    assert violations(tab, node_modules) == []
    assert too_wide(tab) == []


def test_the_editor_and_the_thumbs_pass_axe_and_fit_a_phone(site, signed_in, open_tab, agent, node_modules):
    agent(name="editable", allow_edits=True)
    tab = open_tab(signed_in(site.url, **PHONE), "/edits/")
    tab.attach(**{f"{'name' * 30}_txt": b"text"})
    tab.composer.fill("W" * 120)
    tab.press("Send")
    tab.press("Bad answer")
    tab.press("Add a comment")
    assert violations(tab, node_modules) == []
    assert tab.button("Edit message").bounding_box()["x"] > tab.log.bounding_box()["x"]

    tab.press("Edit message")

    assert violations(tab, node_modules) == []
    assert too_wide(tab) == []


def test_on_a_phone_enter_makes_a_new_line(site, signed_in, open_tab):
    tab = open_tab(signed_in(site.url, **PHONE))
    tab.say("One")
    tab.composer.press_sequentially("two")
    tab.button("Send").tap()
    tab.shows("One\ntwo", "Done.")


def test_it_can_be_used_by_keyboard_alone_and_the_focus_is_never_lost(tab, model):
    def has_focus(locator):
        return locator.evaluate("(each) => each.matches(':focus')")

    def press_by_keyboard(locator, key):
        locator.wait_for()
        for _ in range(10):
            tab.page.keyboard.press(key)
            if has_focus(locator):
                return tab.page.keyboard.press("Enter")
        raise AssertionError(f"{key} never reached {locator}")

    model.will(call("confirm"), call("refund"))
    press_by_keyboard(tab.composer, "Tab")
    tab.page.keyboard.type("Hello\n")
    press_by_keyboard(tab.button("Confirm"), "Shift+Tab")
    tab.sees("Waiting for staff to approve")
    assert has_focus(tab.composer)
    press_by_keyboard(tab.button("Stop"), "Tab")
    tab.shows("Hello")
    assert has_focus(tab.composer)

    press_by_keyboard(tab.button("New chat"), "Shift+Tab")
    press_by_keyboard(tab.button("Earlier chats"), "Shift+Tab")
    tab.page.keyboard.press("Escape")
    assert has_focus(tab.button("Earlier chats"))
    tab.page.keyboard.press("Enter")
    press_by_keyboard(tab.page.get_by_role("button", name="Hello"), "Tab")
    tab.shows("Hello")
    assert has_focus(tab.composer)


def test_a_screen_reader_is_told_each_finished_message_once_and_no_history(tab, model, gate, colleague):
    def announced():
        return tab.texts("[aria-live=polite] p")

    model.will(Reply(["It is **on**\n", "its way."], before={1: gate}), call("confirm"))
    tab.say("Where is it?")
    tab.sees("It is on")
    assert tab.log.get_attribute("aria-live") == "off"
    assert announced() == []
    gate.set()
    tab.until(announced, ["AI assistant: It is on its way."])

    tab.reload().sees("its way")
    assert announced() == []
    tab.say("Close it")
    tab.until(announced, ["Waiting for you to confirm: Confirm"])
    agentkit.reply(Conversation.objects.top_level().get(), "I'm here.", by=colleague)
    tab.until(lambda: announced()[1:], ["colleague has joined the chat.", "colleague: I'm here."])


def test_it_follows_the_users_dark_mode_and_the_pages_variables(tab):
    assert colour(tab, "#frame") == "rgb(255, 255, 255)"
    tab.page.emulate_media(color_scheme="dark")
    assert colour(tab, "#frame") == "rgb(23, 25, 29)"

    tab.page.evaluate("document.body.style.setProperty('--agentkit-accent', 'rgb(1, 2, 3)')")
    tab.page.evaluate("document.querySelector('agentkit-chat').style.colorScheme = 'light'")

    assert colour(tab, "#send") == "rgb(1, 2, 3)"
    assert colour(tab, "#frame") == "rgb(255, 255, 255)"


def test_nothing_moves_for_a_user_who_asks_for_reduced_motion(tab, model, gate):
    def animations():
        return tab.page.evaluate("document.querySelector('agentkit-chat').shadowRoot.getAnimations().length")

    model.will(Reply(["Late"], before={0: gate}))
    tab.say("Hello")
    tab.page.get_by_role("img", name="The assistant is working on it").wait_for()
    assert animations() > 0

    tab.page.emulate_media(reduced_motion="reduce")

    assert animations() == 0
