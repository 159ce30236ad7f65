"""Runs turns on real workers while killing, freezing and restarting things, then counts what went wrong."""

import argparse
import os
import random
import signal
import sys

import django

from tests.support.processes import PostgreSQL, Redis


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--turns", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="fixes the choices, not the timing")
    parser.add_argument("--without-fence", action="store_true", help="let workers ignore a lost claim: it must fail")
    options = parser.parse_args()
    print(f"{options.turns} turns, seed {options.seed}{', without the fence' * options.without_fence}", flush=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Terminated"))  # so that the servers and workers are stopped

    with PostgreSQL() as database, Redis() as broker:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="tests.project.settings",
            TEST_DATABASE_URL=database.url,
            TEST_DATABASE_OPTIONS="{}",
            CELERY_BROKER_URL=broker.url,
        )
        django.setup()
        from tests.chaos.run import run  # it imports models

        return run(database, broker, options.turns, random.Random(options.seed), options.without_fence)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
