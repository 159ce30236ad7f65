"""The test project, with a page that has the chat on it."""

from tests.project.settings import *  # noqa: F403

ROOT_URLCONF = "tests.clients.browser.site.urls"
LOGIN_URL = "login"
LOGGING = {"version": 1, "disable_existing_loggers": False, "loggers": {"django.request": {"level": "ERROR"}}}
