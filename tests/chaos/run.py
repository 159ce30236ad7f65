"""A run is a series of rounds, each a share of the turns and one fault."""

import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import connection

from agentkit.models import Message, Turn
from tests.chaos import audit
from tests.chaos.faults import FAULTS
from tests.chaos.workload import Workload
from tests.support.processes import Worker
from tests.support.provider import FakeProvider

WORKERS = [("prefork", 3), ("threads", 4), ("threads", 2)]
TURNS_A_FAULT = 15
# More than this would only wait in the broker, where few faults reach them.
BACKLOG = 8
# Longer than the sweep's longest backoff.
STALLED_AFTER = 60

SETTINGS = {
    "DEFAULT_MODEL": "fake:m",
    "QUEUE": "chaos",
    "HEARTBEAT_INTERVAL": 0.25,
    "STALE_AFTER": 2,
    "SWEEP_INTERVAL": 0.5,
    # Faults come seconds apart, so a blameless turn may be hit several times in a row.
    "MAX_RECOVERIES": 20,
}


class Stalled(Exception):
    pass


class Run:
    def __init__(self, database, broker, directory, random, worker_arguments):
        self.database, self.broker, self.directory, self.random = database, broker, directory, random
        self.load, self.injected = Workload(random), Counter()
        self.quota = 0  # how many turns should have been sent by the end of this round
        urls = {"database_url": database.url, "broker_url": broker.url}
        self.workers = [
            Worker(*worker_arguments, pool=pool, slots=slots, settings=settings.AGENTKIT, **urls)
            for pool, slots in WORKERS
        ]

    def play(self, turns):
        faults = FAULTS + self.random.choices(FAULTS, k=max(turns // TURNS_A_FAULT - len(FAULTS), 0))
        self.random.shuffle(faults)
        for number, fault in enumerate(faults, 1):
            self.wait_for(lambda: Turn.objects.unended().count() <= BACKLOG, "the backlog to shrink")
            self.quota = max(turns * number // len(faults), len(self.load.answers) + 1)
            fault(self)
            self.injected[name := fault.__name__.replace("_", " ")] += 1
            print(f"{len(self.load.answers):6} sent: {name}", flush=True)
        self.wait_for(lambda: not Turn.objects.unended().exists(), "every turn to end")

    def replace(self, worker):
        worker.kill()
        worker.start()

    def wait_for(self, condition, what):
        """For as long as any turn is still getting somewhere."""
        progress = moved_at = None
        while not (value := condition()):
            self.load.approve_all()
            if (messages := Message.objects.count()) != progress:
                progress, moved_at = messages, time.monotonic()
            elif time.monotonic() - moved_at > STALLED_AFTER:
                raise Stalled(f"nothing moved for {STALLED_AFTER} s while waiting for {what}")
            time.sleep(0.1)
        return value

    def settle(self):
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


def run(database, broker, turns, random, without_fence):
    """Returns whether every promise held."""
    began, problems = time.monotonic(), []
    call_command("migrate", verbosity=0)
    with ExitStack() as stack:
        stack.callback(connection.close)
        provider = stack.enter_context(FakeProvider())
        stack.callback(provider.shutdown)
        settings.AGENTKIT = {**SETTINGS, "PROVIDERS": provider.settings()}
        arguments = ["--include=tests.chaos.without_fence"] if without_fence else []
        chaos = Run(database, broker, stack.enter_context(tempfile.TemporaryDirectory()), random, arguments)
        provider.default = chaos.load.reply
        for worker in chaos.workers:
            stack.enter_context(worker)

        try:
            chaos.play(turns)
            chaos.settle()
        except Stalled as error:
            problems.append(str(error))

        print("\nFaults injected")
        for name, count in sorted(chaos.injected.items()):
            print(f"{count:6} {name}")
        problems += audit.report(chaos.load, provider)
        for problem in problems[:20]:
            print(f"  {problem}")
        verdict = f"FAILED, with logs in {chaos.keep_logs()}," if problems else "Passed"
        print(f"{verdict} after {time.monotonic() - began:.0f} s")
    return not problems
