"""Real workers for two tenants, with the servers and the loopback model that they use."""

import os
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.core.management import call_command
from django.db import connection

from agentkit.models import Message
from tests.chaos.tenants import TENANTS
from tests.support.processes import Worker
from tests.support.provider import FakeProvider
from tests.support.schemas import create_schemas

# Longer than the sweep's longest backoff.
STALLED_AFTER = 60

SETTINGS = {
    "DEFAULT_MODEL": "fake:m",
    "QUEUE": "chaos",
    "TURN_CONTEXT": "tests.project.hooks.in_tenants_schema",
    "HEARTBEAT_INTERVAL": 0.25,
    "STALE_AFTER": 2,
    "SWEEP_INTERVAL": 0.5,
    # Faults come seconds apart, so a blameless turn may be hit several times in a row.
    "MAX_RECOVERIES": 20,
    "MAX_DELIVERY_ATTEMPTS": 20,
}


class Stalled(Exception):
    pass


class WorkerPlan(NamedTuple):
    pool: str
    slots: int
    # The size of Django's pool, or None for no pool. Tools get all but one of them.
    connections: int | None


class Cluster:
    def __init__(self, database, broker, provider, directory):
        self.database = database
        self.broker = broker
        self.provider = provider
        self.directory = directory
        self.workers = []

    def add_worker(self, plan, arguments):
        options = {"database_url": self.database.url, "broker_url": self.broker.url}
        if plan.connections:
            options["database_options"] = {"pool": {"min_size": 1, "max_size": plan.connections}}
        if plan.connections and plan.pool == "prefork":
            options["settings_module"] = "tests.chaos.prefork_settings"
        worker = Worker(*arguments, pool=plan.pool, slots=plan.slots, settings=settings.AGENTKIT, **options)
        self.workers.append(worker)
        return worker

    def worker_of(self, pid):
        """The worker that this process is, or is a child of. None if the process is gone."""
        with suppress(ProcessLookupError):
            group = os.getpgid(pid)
            return next((worker for worker in self.workers if worker.pid == group), None)
        return None

    def replace(self, worker):
        worker.kill()
        worker.start()

    def wait_for(self, condition, what, meanwhile):
        """For as long as any turn is still getting somewhere."""
        progress = moved_at = None
        while not (value := condition()):
            meanwhile()
            if (messages := Message.objects.count()) != progress:
                progress = messages
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > STALLED_AFTER:
                raise Stalled(f"nothing moved for {STALLED_AFTER} s while waiting for {what}")
            time.sleep(0.1)
        return value

    def play_out(self, play):
        """Returns a line if the run stalled. It is still audited, since the rows may tell why."""
        try:
            play()
        except Stalled as error:
            return [str(error)]
        self._settle()
        return []

    def _settle(self):
        """A worker that has just been thawed may still have harm to do, so the audit waits for all to exit."""
        for worker in self.workers:
            worker.terminate()
        for worker in self.workers:
            worker.wait()

    def keep_logs(self):
        directory = Path(tempfile.mkdtemp(prefix="agentkit-chaos-logs-"))
        for number, process in enumerate([self.database, self.broker, *self.workers]):
            (directory / f"{number}-{type(process).__name__.lower()}.log").write_text(process.log)
        return directory


@contextmanager
def running_cluster(database, broker, plans, *, worker_arguments, wrong_schema, tenant_settings=None):
    with ExitStack() as stack:
        stack.callback(connection.close)
        call_command("migrate", verbosity=0)
        create_schemas(*TENANTS)
        provider = stack.enter_context(FakeProvider())
        stack.callback(provider.shutdown)
        settings.AGENTKIT = {**SETTINGS, "PROVIDERS": provider.settings(), "TENANT_SETTINGS": tenant_settings}
        if wrong_schema:
            settings.AGENTKIT["TURN_CONTEXT"] = "tests.chaos.wrong_schema.now_and_then_in_the_other_schema"
        cluster = Cluster(database, broker, provider, stack.enter_context(tempfile.TemporaryDirectory()))
        for plan in plans:
            stack.enter_context(cluster.add_worker(plan, worker_arguments))
        yield cluster
