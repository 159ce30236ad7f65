from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from django.db import connections

from agentkit.toolkits import HandOff
from tests.clients import official
from tests.clients.browser import sites
from tests.clients.browser.chat_page import PATIENCE, ChatPage
from tests.clients.chromium import NOTE_VIOLATIONS, chromium
from tests.clients.scripts import confirm
from tests.conftest import client_of, person
from tests.project.desk.agents import TOOLS, refund

# The loopback address by a name that browsers don't trust, as they don't any site that is served without HTTPS.
PLAIN_HTTP_HOST = "shop.test"


@pytest.fixture(scope="package")
def browser(django_db_setup):
    arguments = [f"--host-resolver-rules=MAP {PLAIN_HTTP_HOST} 127.0.0.1", "--no-proxy-server"]
    # Playwright keeps an event loop in this thread. It is idle while a test queries, but Django can't tell.
    with pytest.MonkeyPatch.context() as patch, chromium(args=arguments) as browser:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        yield browser
        connections.close_all()


@pytest.fixture
def new_profile(browser):
    """Gives a browser profile for one site. No page of it may throw, break the policy, or ask another site."""
    problems = []

    def new_profile(url, **options):
        def refuse_other_sites(request):
            if not request.url.startswith(f"{url}/"):
                problems.append(request.url)

        profile = stack.enter_context(browser.new_context(base_url=url, **{"locale": "en-GB", **options}))
        profile.set_default_timeout(PATIENCE * 1000)
        profile.add_init_script(NOTE_VIOLATIONS)
        profile.on("request", refuse_other_sites)
        profile.on("weberror", lambda error: problems.append(error.error.stack))
        profile.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        return profile

    with ExitStack() as stack:
        yield new_profile
    assert problems == []


@pytest.fixture(scope="package")
def site(django_db_setup, provider_server, files):
    with sites.serving("gunicorn", sites.environment(provider_server, files)) as server:
        yield server


@pytest.fixture
def support(agent, settings, files):
    """Defines the agent as the test's own worker knows it. The site knows it by the same name."""
    storage = {"BACKEND": "django.core.files.storage.FileSystemStorage", "OPTIONS": {"location": files}}
    settings.STORAGES = {**settings.STORAGES, "default": storage}

    def support(*tools, **options):
        return agent(*TOOLS, refund, confirm, *tools, name="worker", toolkits=[HandOff()], **options)

    support()
    return support


@pytest.fixture
def signed_in(support, worker, owner, new_profile):
    """Gives a profile in which the owner has signed in to a site."""

    def signed_in(url, **options):
        profile = new_profile(url, **options)
        session = client_of(owner).cookies["sessionid"].value
        profile.add_cookies([{"name": "sessionid", "value": session, "domain": urlsplit(url).hostname, "path": "/"}])
        return profile

    return signed_in


@pytest.fixture
def profile(site, signed_in):
    return signed_in(site.url)


@pytest.fixture
def open_tab(request):
    def open_tab(profile=None, path="/"):
        page = (profile or request.getfixturevalue("profile")).new_page()
        page.goto(path)
        return ChatPage(page).until_loaded()

    return open_tab


@pytest.fixture
def tab(profile, open_tab):
    return open_tab()


@pytest.fixture(scope="package")
def node_modules():
    with official.node():  # which installs what is missing
        return official.JS / "node_modules"


@pytest.fixture
def colleague():
    return person("colleague", "take_over_conversation", is_staff=True)
