"""A run plays several episodes at a time, each turn after the last, while staff approve and workers are killed."""

import itertools
import time
from random import Random

from agentkit.models import Turn
from tests.chaos.cluster import WorkerPlan, running_cluster
from tests.chaos.tenants import TENANTS
from tests.chaos.verdict import conclude
from tests.episodes import audit, recordings
from tests.episodes.kills import Kills
from tests.episodes.model import RecordedModel
from tests.episodes.people import Customer, Staff
from tests.episodes.replays import Replays

# Each worker's four threads share three connections, so state that is left on one meets another tenant's turn.
WORKERS = [WorkerPlan("threads", slots=4, connections=3)] * 2
EPISODES_AT_ONCE = 16


class Run:
    def __init__(self, cluster, episodes, random):
        self.cluster = cluster
        self.model = RecordedModel(episodes, recordings.instructions())
        tenants = itertools.cycle(TENANTS)
        self.customers = [Customer(episode, next(tenants), cluster.directory) for episode in episodes]
        self.staff = Staff(self.customers)
        self.kills = Kills(cluster, self.customers, random)

    @property
    def turns_sent(self):
        return sum(len(customer.turn_ids) for customer in self.customers)

    def play(self):
        self.cluster.provider.default = self.model.reply
        self.cluster.wait_for(lambda: not self.customers_left(), "every episode to end", meanwhile=self.step)

    def customers_left(self):
        return [customer for customer in self.customers if not customer.has_left]

    def step(self):
        busy = set(Turn.objects.unended().values_list("conversation", flat=True))
        for customer in self.customers_left()[:EPISODES_AT_ONCE]:
            if customer.conversation.pk not in busy:
                customer.go_on()
        self.staff.approve_all()
        self.kills.strike_if_due(self.turns_sent)


def choose(count, random):
    """One with a write that lands comes first, so that even the shortest run has a write to be killed in."""
    episodes = list(recordings.episodes_by_id().values())
    random.shuffle(episodes)
    first = next(episode for episode in episodes if any(not write.is_refused for write in episode.writes))
    episodes.remove(first)
    return [first, *episodes][:count]


def run(database, broker, options):
    """Returns whether every promise held."""
    began = time.monotonic()
    random = Random(options.seed)
    episodes = choose(options.episodes, random)
    arguments = ["--include=tests.episodes.agent"]
    with running_cluster(
        database, broker, WORKERS, worker_arguments=arguments, wrong_schema=options.wrong_schema
    ) as cluster:
        played = Run(cluster, episodes, random)
        stalls = cluster.play_out(played.play)
        findings = {"stalls": stalls, **{name: list(found) for name, found in audit.report(played).items()}}
        if not any(findings.values()):  # or the replays would only repeat what went wrong
            for worker in cluster.workers:
                worker.start()
            replays = Replays(played, random)
            findings["stalls"] = cluster.play_out(replays.play)
            findings |= {} if findings["stalls"] else replays.report()
        return conclude(findings, cluster, began)
