"""The customers, who say what was recorded, and the member of staff who approves their writes."""

import agentkit
from agentkit.models import ToolExecution
from tests.episodes.agent import airline, call_behind
from tests.project.desk.models import Person
from tests.support.processes import Gate


class Customer:
    def __init__(self, episode, tenant, directory):
        self.episode = episode
        self.tenant = tenant
        # A gate tells when its write's tool has begun, even if the row is rolled back, and can hold it for a kill.
        self.gates = {write.label: Gate(directory) for write in episode.writes}
        self.conversation = agentkit.start(
            airline,
            owner=Person.objects.create_user(f"customer {episode.id}"),
            tenant=tenant,
            model=f"fake:{episode.id}",
            metadata={"episode": episode.id, "gates": {label: gate.path for label, gate in self.gates.items()}},
        )
        self.turn_ids = []
        self.has_left = False

    def go_on(self):
        """Called when the conversation is idle. After a turn that failed, nothing would match the recording."""
        turns_left = self.episode.turns[len(self.turn_ids) :]
        if turns_left and not self.conversation.turns.exclude(status="completed").exists():
            self.turn_ids.append(agentkit.send(self.conversation, turns_left[0].input).pk)
        else:
            self.has_left = True


class Staff:
    def __init__(self, customers):
        self.user = Person.objects.create_superuser("staff")
        self.customers = {customer.conversation.pk: customer for customer in customers}
        self.approvals = 0
        self.approved_in_time = set()  # the labels of writes whose tool had not begun when they were approved

    def approve_all(self):
        for execution in ToolExecution.objects.awaiting_decision().select_related("turn"):
            customer = self.customers[execution.turn.conversation_id]
            label = call_behind(customer.conversation, execution.pk).label
            if label in customer.gates and not customer.gates[label].entrants():
                self.approved_in_time.add(label)
            agentkit.approve(execution, by=self.user)
            self.approvals += 1
