"""For a prefork worker with a connection pool. Without this setting, Celery closes the pool around every task."""

from tests.project.settings import *  # noqa: F403

CELERY_DB_REUSE_MAX = 1000
