"""How a run on real workers begins. Django is not yet set up here, so nothing may import a model."""

import argparse
import os
import random
import signal
import sys
import tempfile
from contextlib import contextmanager

import django

from tests.support.processes import PostgreSQL, Redis


def parser_for(package, description):
    parser = argparse.ArgumentParser(prog=f"python -m {package}", description=description)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="fixes what timing does not decide")
    parser.add_argument("--wrong-schema", action="store_true", help="let workers mix up the tenants: it must fail")
    return parser


@contextmanager
def own_servers():
    """Yields a new PostgreSQL and a new Redis, with Django set up to use them."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Terminated"))  # so that the servers and workers are stopped
    with PostgreSQL() as database, Redis() as broker, tempfile.TemporaryDirectory() as files:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="tests.project.settings",
            TEST_DATABASE_URL=database.url,
            TEST_DATABASE_OPTIONS="{}",
            TEST_FILES=files,
            CELERY_BROKER_URL=broker.url,
        )
        django.setup()
        yield database, broker
