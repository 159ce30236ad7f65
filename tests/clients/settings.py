"""For the servers, which store files where the test's own worker can read them."""

import os

from tests.project.settings import *  # noqa: F403
from tests.project.settings import STORAGES

if folder := os.environ["TEST_FILES"]:
    STORAGES["default"] = {"BACKEND": "django.core.files.storage.FileSystemStorage", "OPTIONS": {"location": folder}}
