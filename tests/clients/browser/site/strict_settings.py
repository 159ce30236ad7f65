"""A project that has tightened and moved all that it can."""

import os

from tests.clients.browser.site.settings import *  # noqa: F403
from tests.clients.browser.site.settings import MIDDLEWARE, STORAGES

ROOT_URLCONF = "tests.clients.browser.site.strict"
MIDDLEWARE = [f"{ROOT_URLCONF}.policy", *(each for each in MIDDLEWARE if "ContentSecurityPolicy" not in each)]
MIDDLEWARE += ["django.middleware.locale.LocaleMiddleware"]
CSRF_USE_SESSIONS = True
CSRF_HEADER_NAME = "HTTP_X_OWN_TOKEN"
LOGIN_URL = "/login/"
LOCALE_PATHS = [f"{os.environ['TEST_SITE']}/locale"]
STATIC_ROOT = f"{os.environ['TEST_SITE']}/static"
STORAGES["staticfiles"] = {"BACKEND": "django.contrib.staticfiles.storage.ManifestStaticFilesStorage"}
