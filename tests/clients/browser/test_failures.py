"""It reconnects by itself, or says what to do."""

import pytest
from django.contrib.sessions.models import Session

import agentkit
from agentkit.models import Conversation
from tests.clients.browser import sites
from tests.clients.browser.chat_page import ChatPage
from tests.support.provider import Raw, Reply

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]  # a site and a browser may start within a test


def bad_gateway(route):
    route.fulfill(status=502, content_type="text/html", body="<h1>502 Bad Gateway</h1>")


def until_well(tab):
    tab.until(tab.notice.inner_text, "")


def log_in(page):
    page.get_by_label("Username").fill("owner")
    page.get_by_label("Password").fill("pw")
    page.get_by_role("button", name="Log in").click()
    return ChatPage(page).until_loaded()


def test_it_carries_on_through_a_server_restart_in_mid_answer(signed_in, open_tab, model, gate, files):
    model.will(Reply(["It is on ", "its way."], before={1: gate}))
    environment = sites.environment(model, files)
    with sites.serving("uvicorn", environment) as server:
        tab = open_tab(signed_in(server.url))
        tab.say("Where is it?")
        tab.sees("It is on")
    tab.sees("Reconnecting…", tab.notice)
    gate.set()
    tab.composer.fill("Thanks")

    with sites.serving("uvicorn", environment, server.port):
        tab.shows("Where is it?", "It is on its way.")
        until_well(tab)
        tab.composer.press("Enter")
        tab.shows("Where is it?", "It is on its way.", "Thanks", "Done.")


def test_it_reconnects_after_a_502_on_the_stream(tab):
    tab.page.route("**/events/*", bad_gateway)
    tab.say("Hello")
    tab.until(tab.notice.inner_text, "The connection was lost. Reconnecting…")

    tab.page.unroute_all()

    tab.shows("Hello", "Done.")
    until_well(tab)


def test_a_stream_that_goes_silent_is_replaced(profile, open_tab):
    profile.clock.install()
    tab = open_tab()
    silent = []
    tab.page.route("**/events/*", lambda route: silent.append(route), times=1)
    with tab.page.expect_response("**/turns/"):
        tab.say("Hello")
    tab.until(lambda: len(silent), 1)

    profile.clock.fast_forward(61_000)

    tab.shows("Hello", "Done.")


def test_a_failed_first_load_is_tried_again_and_starts_no_second_conversation(profile, open_tab, chat):
    agentkit.add_message(chat, "Earlier")
    profile.route("**/conversations/?*", bad_gateway)
    tab = open_tab()
    tab.sees("Reconnecting…", tab.notice)
    tab.say("Hello")

    profile.unroute_all()

    tab.shows("Earlier")
    until_well(tab)
    tab.composer.press("Enter")
    tab.shows("Earlier", "Hello", "Done.")


def test_a_message_written_offline_goes_when_the_network_is_back(tab):
    tab.page.context.set_offline(True)
    tab.say("Hello")
    tab.sees("You are offline.", tab.notice)

    tab.page.context.set_offline(False)

    tab.shows("Hello", "Done.")
    until_well(tab)


def test_when_the_session_has_ended_it_leads_to_signing_in_and_keeps_the_message(tab):
    tab.say("Hello")
    tab.shows("Hello", "Done.")
    tab.press("New chat")
    Session.objects.all().delete()
    tab.say("Still there?")
    tab.sees("Not sent. Please sign in to chat.")

    tab.notice.get_by_role("link", name="Sign in").click()
    log_in(tab.page)
    tab.press("Try again")

    tab.shows("Still there?", "Done.")


def test_a_visitor_is_asked_to_sign_in_and_may_do_so_in_another_tab(
    site, new_profile, open_tab, support, worker, owner
):
    tab = open_tab(profile := new_profile(site.url))
    tab.sees("Please sign in to chat.", tab.notice)

    (other := profile.new_page()).goto(tab.notice.get_by_role("link").get_attribute("href"))
    log_in(other)
    tab.page.evaluate("dispatchEvent(new Event('focus'))")
    until_well(tab)
    tab.say("Hello")  # although signing in has changed the CSRF token

    tab.shows("Hello", "Done.")


def test_a_page_whose_csrf_token_no_longer_holds_offers_a_reload(tab):
    tab.page.context.clear_cookies(name="csrftoken")
    tab.say("Hello")

    with tab.page.expect_navigation():
        tab.press("Reload the page")
    tab.press("Try again")

    tab.shows("Hello", "Done.")


def test_a_deleted_conversation_gives_way_to_a_new_one(tab, api):
    tab.say("Hello")
    tab.shows("Hello", "Done.")

    assert api.delete(f"/api/conversations/{Conversation.objects.get().pk}/").status_code == 204

    tab.sees("That chat is no longer available.", tab.notice)
    tab.say("Again")
    tab.shows("Again", "Done.")


def test_a_failed_turn_is_told_in_plain_words_and_can_be_tried_again(tab, model):
    model.will(Raw(401, {"error": {"message": "Incorrect API key sk-123"}}), "Here I am.")
    tab.say("Hello")
    tab.until(lambda: tab.texts(".ending p"), ["Sorry, the assistant couldn't finish its answer."])

    tab.press("Try again")

    tab.shows("Hello", "Here I am.")
    assert tab.texts(".ending") == []


def test_an_answer_that_breaks_off_is_replaced_by_the_next_attempts(tab, model, support, gate):
    support(fallback_models=["fake:other"])
    model.will(Reply(["Wrong", " so", " far"], before={1: gate, 2: "cut"}), "Right.")
    tab.say("Hello")
    tab.sees("Wrong")
    gate.set()

    tab.shows("Hello", "Right.")
