"""Which workers are killed, and when: some inside a write's transaction, and as many at moments left to chance."""

import math

EPISODES_A_KILL = 10


class Kills:
    def __init__(self, cluster, customers, random):
        self.cluster = cluster
        self.random = random
        count = math.ceil(len(customers) / EPISODES_A_KILL)
        gates = {label: gate for customer in customers for label, gate in customer.gates.items()}
        # Only a write that must land can show both a lost row and a repeated one.
        landing = [write.label for customer in customers for write in customer.episode.writes if not write.is_refused]
        self.held = {label: gates[label] for label in random.sample(landing, min(count, len(landing)))}
        for label in gates.keys() - self.held.keys():
            gates[label].open()
        turns = sum(len(customer.episode.turns) for customer in customers)
        self.moments = sorted(random.randint(1, turns) for _ in range(count))  # by the number of turns sent
        self.inside_writes = 0
        self.at_any_moment = 0

    def strike_if_due(self, turns_sent):
        for label, gate in list(self.held.items()):
            entrants = gate.entrants()
            # If another kill has taken its worker, the tool will come to the gate again.
            if entrants and (worker := self.cluster.worker_of(entrants[-1])):
                worker.kill()
                self.held.pop(label).open()
                worker.start()
                self.inside_writes += 1
                print(f"{turns_sent:6} sent: kill inside the write of {label}", flush=True)
        while self.moments and self.moments[0] <= turns_sent:
            del self.moments[0]
            self.cluster.replace(self.random.choice(self.cluster.workers))
            self.at_any_moment += 1
            print(f"{turns_sent:6} sent: kill a worker", flush=True)

    def missed(self):
        yield from (f"inside the write of {label}" for label in self.held)
        yield from (f"after {moment} turns" for moment in self.moments)
