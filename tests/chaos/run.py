"""A run is a series of rounds, each a share of the turns and one fault."""

import time
from collections import Counter
from random import Random

from agentkit.models import Delivery, Turn
from tests.chaos import audit
from tests.chaos.cluster import WorkerPlan, running_cluster
from tests.chaos.faults import FAULTS
from tests.chaos.verdict import conclude
from tests.chaos.workload import Workload

WORKERS = [
    WorkerPlan("prefork", slots=3, connections=4),
    # Its four threads share three connections, so state that is left on one meets another tenant's turn.
    WorkerPlan("threads", slots=4, connections=3),
    WorkerPlan("threads", slots=2, connections=None),
]
TURNS_A_FAULT = 15
# More than this would only wait in the broker, where few faults reach them.
BACKLOG = 8


class Run:
    def __init__(self, cluster, random):
        self.cluster = cluster
        self.random = random
        self.load = Workload(random)
        self.injected = Counter()
        self.quota = 0  # how many turns should have been sent by the end of this round

    def play(self, turns):
        faults = FAULTS + self.random.choices(FAULTS, k=max(turns // TURNS_A_FAULT - len(FAULTS), 0))
        self.random.shuffle(faults)
        for number, fault in enumerate(faults, 1):
            self.wait_for(lambda: Turn.objects.unended().count() <= BACKLOG, "the backlog to shrink")
            self.quota = max(turns * number // len(faults), len(self.load.answers) + 1)
            fault(self)
            self.injected[name := fault.__name__.replace("_", " ")] += 1
            print(f"{len(self.load.answers):6} sent: {name}", flush=True)
        self.wait_for(self.load.editor.is_idle, "the last edit")
        self.wait_for(self.load.replayer.is_idle, "the last replay to begin")
        self.wait_for(self.load.desk.is_idle, "staff to hand back")
        self.wait_for(lambda: not Turn.objects.unended().exists(), "every turn to end")
        self.wait_for(lambda: not Delivery.objects.unfinished().exists(), "every delivery to end")

    def wait_for(self, condition, what):
        return self.cluster.wait_for(condition, what, meanwhile=self.load.attend)


def run(database, broker, options):
    """Returns whether every promise held."""
    began = time.monotonic()
    arguments = [
        f"--include=tests.chaos.agents,tests.chaos.guarded{',tests.chaos.without_fence' * options.without_fence}"
    ]
    lookup = "now_and_then_the_other_tenants" if options.wrong_tenant else "settings_for"
    with running_cluster(
        database,
        broker,
        WORKERS,
        worker_arguments=arguments,
        wrong_schema=options.wrong_schema,
        tenant_settings=f"tests.chaos.shares.{lookup}",
    ) as cluster:
        chaos = Run(cluster, Random(options.seed))
        cluster.provider.default = chaos.load.reply
        stalls = cluster.play_out(lambda: chaos.play(options.turns))

        print("\nFaults injected")
        for name, count in sorted(chaos.injected.items()):
            print(f"{count:6} {name}")
        findings = audit.report(chaos.load, cluster.provider)
        return conclude({"stalls": stalls, **findings}, cluster, began)
