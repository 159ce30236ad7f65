"""The Django project that is measured. It runs only in child processes."""

from benchmarks.project.celery import app as celery_app

__all__ = ["celery_app"]
