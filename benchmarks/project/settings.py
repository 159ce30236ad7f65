"""Production-like settings. What varies comes from `deployment.project_env`."""

import json
import os

from psycopg.conninfo import conninfo_to_dict

_config = json.loads(os.environ["BENCH_PROJECT"])
_queue = _config["queue"]

SECRET_KEY = "for-the-benchmarks-only"
ALLOWED_HOSTS = ["127.0.0.1", "testserver"]
ROOT_URLCONF = "benchmarks.project.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
STATIC_URL = "static/"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
}
INSTALLED_APPS = [
    *(f"django.contrib.{app}" for app in ("admin", "auth", "contenttypes", "sessions", "messages", "staticfiles")),
    "rest_framework.authtoken",
    "agentkit",
    "benchmarks.project",
]
MIDDLEWARE = [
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
REST_FRAMEWORK = {"DEFAULT_AUTHENTICATION_CLASSES": ["rest_framework.authentication.TokenAuthentication"]}

_address = conninfo_to_dict(_config["database_url"])
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": _address.pop("dbname"),
        **_config["database"],
        "OPTIONS": {**_address, "application_name": _config["role"], **_config["database"].get("OPTIONS", {})},
    }
}

AGENTKIT = {
    "DEFAULT_MODEL": "local:bench",
    "PROVIDERS": {
        "local": {"PROTOCOL": "openai-chat", "BASE_URL": _config["model_url"], "STREAM": _config.get("stream", True)}
    },
    "PRICES": {"local:bench": {"input": "0.10", "output": "0.40"}},
    # One user stands in for many.
    "MAX_OPEN_STREAMS": 100_000,
    "MAX_TURNS_A_MINUTE": 100_000,
    **({"QUEUE": _queue, "REDIS_URL": _config["redis_url"]} if _queue else {}),
    **_config["agentkit"],
}

# Every key has the queue's name in it, so a Redis that is in use for something else is left as it was.
CELERY_BROKER_URL = _config["redis_url"]
CELERY_TASK_DEFAULT_QUEUE = _queue
CELERY_BROKER_TRANSPORT_OPTIONS = {
    name: f"{_queue}:{name}" for name in ("unacked_key", "unacked_index_key", "unacked_mutex_key")
}
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False

globals().update(_config["settings"])
