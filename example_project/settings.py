"""A small shop, for trying agentkit on your own machine. The README lists the environment variables."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

BASE_DIR = Path(__file__).parent

SECRET_KEY = "for-the-example-only"
DEBUG = True
ROOT_URLCONF = "example_project.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
STATIC_URL = "static/"
MEDIA_ROOT = BASE_DIR / "media"
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "chat"
EMAIL_BACKEND = "django.core.mail.backends.console.EmailBackend"
SHOP_ADDRESS = os.environ.get("SHOP_ADDRESS", "http://127.0.0.1:8000")  # for the carrier, and for links in emails
LOGGING = {"version": 1, "disable_existing_loggers": False, "loggers": {"django.server": {"level": "ERROR"}}}

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "agentkit",
    "example_project.shop",
]
MIDDLEWARE = [
    "django.middleware.gzip.GZipMiddleware",
    "example_project.shop.middleware.ContentSecurityPolicy",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

DATABASES: dict[str, dict[str, Any]]
if (database := urlsplit(os.environ.get("DATABASE_URL", ""))).scheme.startswith("postgres"):
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": database.path.lstrip("/"),
            "HOST": database.hostname,
            "PORT": database.port,
            "USER": unquote(database.username or ""),
            "PASSWORD": unquote(database.password or ""),
            # With a pool, a turn holds no connection while it waits for a model.
            "OPTIONS": {"pool": {"min_size": 2, "max_size": 16}},
        }
    }
else:
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": database.path or BASE_DIR / "db.sqlite3",
            "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 30, "init_command": "PRAGMA journal_mode=WAL"},
        }
    }

# memory:// reaches only a worker in the same process, as `make demo` and `make serve` run one.
CELERY_BROKER_URL = os.environ.get("CELERY_BROKER_URL", "memory://localhost/")
if CELERY_BROKER_URL.startswith("memory:"):
    CELERY_BROKER_TRANSPORT_OPTIONS = {"polling_interval": 0.02}
# Under prefork, Celery otherwise closes the pool around every task. Leave it out for a threads worker, whose idle
# threads would each keep a connection.
if os.environ.get("CELERY_POOL") == "prefork":
    CELERY_DB_REUSE_MAX = 1000

AGENTKIT: dict[str, Any] = {
    "DEFAULT_MODEL": "stand-in:rules",
    "PROVIDERS": {"stand-in": {"PROTOCOL": "example_project.shop.stand_in.StandIn"}},
    "PRICES": {"stand-in:rules": {"input": "0", "output": "0"}},
    "SWEEP_INTERVAL": 2,  # so that a reminder comes on time
    "REDIS_URL": os.environ.get("REDIS_URL"),
}
if model := os.environ.get("AGENTKIT_MODEL", "").strip():
    if base_url := os.environ.get("AGENTKIT_BASE_URL"):
        model = model if ":" in model else f"local:{model}"
        key = os.environ.get("AGENTKIT_API_KEY", "")
        AGENTKIT["PROVIDERS"][model.partition(":")[0]] = {"BASE_URL": base_url, "API_KEY": key}
    AGENTKIT["DEFAULT_MODEL"] = model
