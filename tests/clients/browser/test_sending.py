"""The composer, and that a message is sent once."""

import io

import pytest
from PIL import Image

from agentkit.models import Conversation, Turn
from tests.clients.browser.sending import hold, inputs, lose_reply
from tests.support.provider import Reply, call

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]  # a site and a browser may start within a test


def test_enter_twice_sends_once(tab):
    tab.composer.fill("Refund it")
    tab.page.keyboard.press("Enter")
    tab.page.keyboard.press("Enter")

    tab.shows("Refund it", "Done.")
    assert inputs() == ["Refund it"]


def test_a_double_click_on_send_sends_once_and_stops_nothing(tab, model, gate):
    model.will(Reply(["One ", "moment"], before={1: gate}))
    tab.composer.fill("Refund\nit\nplease")
    box = tab.button("Send").bounding_box()
    middle = (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    tab.page.mouse.dblclick(*middle)
    tab.button("Stop").wait_for()
    tab.page.mouse.click(*middle)  # a slow second click
    gate.set()

    tab.shows("Refund\nit\nplease", "One moment")
    assert list(Turn.objects.values_list("status", flat=True)) == ["completed"]


@pytest.mark.parametrize("address", ["**/conversations/", "**/turns/"])
def test_a_first_message_whose_reply_is_lost_makes_one_conversation_and_one_turn(tab, address):
    tab.page.route(address, lose_reply, times=2)
    accepted = []
    tab.page.on("response", lambda response: response.status == 202 and accepted.append(response))

    tab.say("Refund it")

    tab.until(lambda: len(accepted), 1)
    tab.shows("Refund it", "Done.")
    assert inputs() == ["Refund it"]
    assert Conversation.objects.get().title == "Refund it"


def test_writing_it_again_or_reloading_after_a_lost_reply_sends_nothing_twice(tab):
    tab.page.route("**/events/*", lambda route: route.abort())
    tab.page.route("**/turns/", lose_reply)
    tab.say("Refund it")
    tab.until(inputs, ["Refund it"])

    tab.say("Refund it")
    tab.page.reload()
    tab.sees("Refund it")
    tab.page.unroute_all(behavior="ignoreErrors")
    tab.say("Thanks")

    tab.shows("Refund it", "Done.", "Thanks", "Done.")
    assert inputs() == ["Refund it", "Thanks"]


def test_a_message_that_arrived_unconfirmed_does_not_swallow_the_same_words_later(tab):
    tab.page.clock.install()
    attempts = []
    tab.page.route("**/turns/", lambda route: (lose_reply(route), attempts.append(route)))
    tab.say("Yes")
    tab.until(lambda: tab.page.clock.run_for(2000) or len(attempts) == 6)
    tab.shows("Yes", "Done.")
    tab.page.unroute_all()

    tab.say("Yes")

    tab.shows("Yes", "Done.", "Yes", "Done.")


def test_the_same_words_can_be_sent_again_once_they_have_arrived(tab):
    tab.say("Yes")
    tab.shows("Yes", "Done.")
    tab.say("Yes")
    tab.shows("Yes", "Done.", "Yes", "Done.")


def test_a_message_that_cannot_be_delivered_is_kept_for_another_try(tab):
    tab.page.clock.install()
    tab.page.route("**/turns/", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    tab.say("Refund it")
    tab.until(lambda: tab.page.clock.run_for(2000) or tab.button("Try again").is_visible())
    tab.sees("This may not have arrived. We can't be reached at the moment.")

    tab.page.unroute_all()
    tab.press("Try again")

    tab.shows("Refund it", "Done.")


def test_shift_enter_and_pasted_lines_are_kept(tab):
    tab.composer.press_sequentially("One")
    one_line = tab.composer.bounding_box()["height"]
    tab.page.keyboard.press("Shift+Enter")
    tab.page.keyboard.insert_text("  two\n\nthree")
    assert tab.composer.bounding_box()["height"] > 2 * one_line
    tab.page.keyboard.press("Enter")

    tab.shows("One\n  two\n\nthree", "Done.")
    assert tab.page.locator(".from-user .bubble").inner_text() == "One\n  two\n\nthree"
    assert inputs() == ["One\n  two\n\nthree"]


def test_the_enter_that_ends_a_composition_does_not_send(tab):
    tab.composer.focus()
    session = tab.page.context.new_cdp_session(tab.page)
    session.send("Input.imeSetComposition", {"text": "にほん", "selectionStart": 3, "selectionEnd": 3})
    session.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13})
    tab.page.keyboard.insert_text("日本")
    tab.page.keyboard.press("Enter")

    tab.shows("日本", "Done.")


def test_what_is_typed_while_a_send_is_in_flight_is_kept_even_through_a_reload(tab):
    held = hold(tab, "**/turns/")
    tab.say("First")
    tab.until(lambda: len(held), 1)
    tab.composer.press_sequentially("Second")
    held[0].continue_()

    tab.shows("First", "Done.")
    assert tab.composer.input_value() == "Second"
    assert tab.reload().composer.input_value() == "Second"


def test_messages_arrive_in_the_order_in_which_they_were_written(tab):
    held = hold(tab, "**/conversations/")
    for text in ("One", "Two", "Three"):
        tab.say(text)
    tab.until(lambda: len(held), 1)
    held[0].continue_()

    tab.shows("One", "Done.", "Two", "Done.", "Three", "Done.")


def test_files_reach_the_model_and_can_be_downloaded_again(tab, model):
    Image.new("RGB", (30, 20)).save(picture := io.BytesIO(), "PNG")
    tab.attach(receipt_txt=b"Paid 39.00", wrong_txt=b"Not this")
    tab.press("Remove wrong.txt")
    tab.attach(dent_png=picture.getvalue())
    tab.say("See\nthese")

    tab.shows("See\nthese", "Done.")
    assert "Paid 39.00" in " ".join(model.prompts[0].texts("user"))
    tab.until(lambda: tab.log.get_by_alt_text("dent.png").evaluate("(image) => image.naturalWidth"), 30)
    with tab.page.expect_download() as download:
        tab.log.get_by_role("link", name="receipt.txt").click()
    assert download.value.path().read_bytes() == b"Paid 39.00"


def test_what_is_over_a_limit_is_refused_before_it_is_sent(tab):
    tab.attach(big_txt=b"x" * (2**20 + 1))
    tab.sees("big.txt is too large. The limit is 1 MB.", tab.notice)
    tab.attach(a_txt=b"a", b_txt=b"b", c_txt=b"c")
    tab.sees("No more files fit in this message. The limit is 2.", tab.notice)
    tab.say("x" * 2001)

    tab.sees("This message is too long.", tab.notice)
    assert tab.composer.input_value() == "x" * 2001
    assert not Conversation.objects.exists()


def test_a_message_with_a_file_that_cannot_be_read_can_be_edited(tab):
    tab.attach(fine_txt=b"Fine", setup_exe=b"MZ\x00\x01\x02\x00\xff" * 50)
    tab.say("Here")
    tab.sees("Not sent. setup.exe can't be read.")

    tab.press("Edit")
    tab.press("Remove setup.exe")
    tab.press("Send")

    tab.shows("Here", "Done.")
    assert [file.name for file in Turn.objects.get().attachments.all()] == ["fine.txt"]


def test_a_full_queue_is_explained_without_the_name_of_a_setting(tab, model):
    model.will(call("refund"))
    for number in range(8):
        tab.say(f"Message {number}")

    tab.sees("Not sent. Too many messages are waiting.")
    assert "MAX_" not in tab.log.inner_text()
