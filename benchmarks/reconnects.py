"""Which database settings keep a Celery worker from reconnecting, and what each leaves checked out."""

from argparse import Namespace
from typing import Any

from benchmarks.harness import report
from benchmarks.harness.deployment import POOL, REUSE, WORKER_SETTINGS, Deployment
from benchmarks.harness.processes import wait_until
from benchmarks.harness.script import Script

PERSISTENT = {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}
SET_UPS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "CONN_MAX_AGE": (PERSISTENT, {}),
    "CONN_MAX_AGE, CELERY_DB_REUSE_MAX": (PERSISTENT, REUSE),
    "pool": (POOL, {}),
    "pool, CELERY_DB_REUSE_MAX": (POOL, REUSE),
}
CONCURRENCY = {"prefork": 1, "threads": 4}


def run(options: Namespace) -> None:
    tasks = 12 if options.quick else 60
    rows = []
    chosen = {}
    with Deployment() as site:
        for pool in CONCURRENCY:
            for name, (database, settings) in SET_UPS.items():
                sessions, held = _measure(site, pool, tasks, database=database, settings=settings)
                rows.append([f"{pool}: {name}", sessions, held])
                if (database, settings) == (POOL, WORKER_SETTINGS[pool]):
                    chosen[rows[-1][0]] = sessions
    report.table([f"{tasks} turns of one step", "new sessions a task", "kept by other idle threads"], rows)
    print("  The few sessions that a worker opens as it starts are included.")
    for name, sessions in chosen.items():
        report.figure(f"used in the other benchmarks: {name}", sessions)


def _measure(site: Deployment, pool: str, tasks: int, **options: Any) -> tuple[float, int]:
    """A worker's sessions are counted from its start to its end, since only closed ones are sure to be on record."""
    before = site.database.sessions()
    with site.worker(pool, CONCURRENCY[pool], **options):
        site.run_turns(Script(steps=1), tasks - 1)
        held = site.ask_worker("held_connections")[1]["tasks"]
    wait_until("the worker's sessions to end", lambda: not site.database.connections("worker"))
    return (site.database.sessions() - before) / tasks, held
