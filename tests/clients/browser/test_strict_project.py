"""Nonces and Trusted Types, hashed static files, CSRF in the session, `agentkit.urls` under a prefix, and German."""

import os
import re
import subprocess
import sys

import pytest

from tests.clients.browser import sites
from tests.support.processes import ROOT, program
from tests.support.provider import Raw, call

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]  # a site and a browser may start within a test

PAGE = "/t/acme/help/"
GERMAN = r"""
msgid ""
msgstr "Content-Type: text/plain; charset=UTF-8\n"

msgid "Send"
msgstr "Senden"

msgid "Confirm"
msgstr "Bestätigen"

msgid "Already done, and not undone: {step}"
msgstr "{step} wurde schon ausgeführt."
"""


@pytest.fixture(scope="module")
def site(django_db_setup, provider_server, files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (messages := folder / "locale/de/LC_MESSAGES").mkdir(parents=True)
    subprocess.run([program("msgfmt"), "-o", messages / "django.mo", "-"], input=GERMAN.encode(), check=True)
    environment = sites.environment(provider_server, files, "strict_settings", TEST_SITE=str(folder))
    collect = [sys.executable, "-m", "django", "collectstatic", "--noinput", "--ignore", "admin"]
    subprocess.run(collect, cwd=ROOT, env=os.environ | environment, check=True)
    with sites.serving("uvicorn", environment) as server:
        yield server


def test_the_chat_works_there(profile, open_tab, model):
    addresses = []
    profile.on("request", lambda request: addresses.append(request.url))
    model.will(call("confirm"), "It is **done**.")
    tab = open_tab(profile, PAGE)
    tab.attach(receipt_txt=b"Paid")
    tab.say("Close it\nplease")
    tab.press("Confirm")

    tab.shows("Close it\nplease", "It is done.")
    assert tab.texts(".bubble strong") == ["done"]
    assert tab.page.locator("#frame").evaluate("(frame) => getComputedStyle(frame).display") == "flex"
    assert any(re.search(r"/element\.\w{12}\.js$", address) for address in addresses)
    assert any("/t/acme/agents/conversations/" in address for address in addresses)
    assert [cookie["name"] for cookie in profile.cookies()] == ["sessionid"]


def test_the_full_apis_error_messages_are_not_shown(profile, open_tab, model):
    model.will(Raw(401, {"error": {"message": "Incorrect API key"}}))
    tab = open_tab(profile, PAGE)
    tab.say("Hello")
    tab.until(lambda: tab.texts(".ending p"), ["Sorry, the assistant couldn't finish its answer."])


def test_it_speaks_the_language_of_the_request(site, signed_in, open_tab, model):
    model.will(call("confirm"), call("refund"))
    tab = open_tab(signed_in(site.url, locale="de"), PAGE)
    tab.composer.fill("Hallo")
    tab.press("Senden")
    tab.press("Bestätigen")
    tab.sees("Refund")
    tab.page.locator("#stop").click()

    tab.sees("Confirm wurde schon ausgeführt.")
    assert tab.page.locator("agentkit-chat").get_attribute("lang") == "de"


def test_it_is_mirrored_for_a_language_that_is_written_from_the_right(site, signed_in, open_tab):
    tab = open_tab(signed_in(site.url, locale="he"), PAGE)
    assert tab.page.locator("#send").bounding_box()["x"] < tab.composer.bounding_box()["x"]
