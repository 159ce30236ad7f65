"""A host project that is as awkward as a real one: UUID users, ATOMIC_REQUESTS, and careless DRF defaults."""

import json
import os
import tempfile
from urllib.parse import urlsplit

from example_project import settings as example

SECRET_KEY = "tests"
ALLOWED_HOSTS = ["*"]
ROOT_URLCONF = "tests.project.urls"
AUTH_USER_MODEL = "desk.Person"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "Asia/Kathmandu"
STATIC_URL = "static/"
INSTALLED_APPS = [*(app for app in example.INSTALLED_APPS if "shop" not in app), "tests.project.desk"]
MIDDLEWARE = example.MIDDLEWARE
TEMPLATES = example.TEMPLATES
STORAGES = {
    "default": {"BACKEND": "django.core.files.storage.InMemoryStorage"},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
if folder := os.environ.get("TEST_FILES"):  # for processes that must read each other's files
    STORAGES["default"] = {"BACKEND": "django.core.files.storage.FileSystemStorage", "OPTIONS": {"location": folder}}

REST_FRAMEWORK = {
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.AllowAny"],
    "DEFAULT_PAGINATION_CLASS": "rest_framework.pagination.LimitOffsetPagination",
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.BrowsableAPIRenderer"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.FormParser"],
    "DEFAULT_FILTER_BACKENDS": ["rest_framework.filters.OrderingFilter"],
    "DEFAULT_VERSIONING_CLASS": "rest_framework.versioning.NamespaceVersioning",
    "DEFAULT_SCHEMA_CLASS": "rest_framework.schemas.openapi.AutoSchema",
    "ALLOWED_VERSIONS": ["v9"],
    "COERCE_DECIMAL_TO_STRING": False,
    "PAGE_SIZE": 1,
}

url = urlsplit(os.environ.get("TEST_DATABASE_URL", "sqlite://"))
if url.scheme == "sqlite":
    name = url.path or f"{tempfile.gettempdir()}/agentkit-tests-{os.getpid()}.sqlite3"
    pragmas = "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF"
    options = {"transaction_mode": "IMMEDIATE", "timeout": 30, "init_command": pragmas}
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": name, "TEST": {"NAME": name}, "OPTIONS": options}
else:
    database = {
        "ENGINE": f"django.db.backends.{url.scheme}",
        "NAME": url.path.lstrip("/"),
        "HOST": url.hostname,
        "PORT": url.port,
        "USER": url.username,
        "PASSWORD": url.password or "",
        "TEST": {"NAME": f"agentkit_tests_{os.getpid()}", **({"CHARSET": "utf8mb4"} if url.scheme == "mysql" else {})},
        "OPTIONS": json.loads(os.environ.get("TEST_DATABASE_OPTIONS", "{}")),
    }
DATABASES = {"default": {**database, "ATOMIC_REQUESTS": True}}

# The processes that tests start are given these two.
CELERY_BROKER_URL = os.environ.get("CELERY_BROKER_URL", "memory://localhost/")
AGENTKIT = json.loads(os.environ.get("TEST_AGENTKIT", "{}"))

if CELERY_BROKER_URL.startswith("memory"):
    CELERY_BROKER_TRANSPORT_OPTIONS = {"polling_interval": 0.01}
