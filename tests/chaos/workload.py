"""What the turns do. To add a kind, write a function that sends one turn, and list it in KINDS."""

import itertools

import agentkit
from agentkit import groups
from agentkit.models import Conversation, ToolExecution
from tests.chaos.tenants import TENANTS
from tests.project.desk.models import Person, Ticket
from tests.support.provider import Reply, as_reply, call

EFFECTS = ("external", "idempotent", "atomic", "read")


def one_tool(load):
    load.send(load.call(load.random.choice(EFFECTS)))


def every_effect(load):
    load.send(*map(load.call, load.random.sample(EFFECTS, len(EFFECTS))))


def several_calls_in_a_reply(load):
    load.send([load.call("read"), load.call("read"), load.call("atomic"), load.call("external")])


def writes_to_a_shared_row(load):
    load.send(load.call("atomic"), load.call("atomic"), subject=load.shared_ticket)


def approved_refund(load):
    load.send([load.call("read"), load.call("refund")], load.call("external"))


def follow_up(load):
    """It joins the latest conversation, which is probably still busy."""
    latest = Conversation.objects.top_level().filter(subject_id="", agent_name="worker").order_by("created_at").last()
    load.send(load.call("external"), load.call("atomic"), conversation=latest)


def sub_agents(load):
    tasks = [load.script(load.call("atomic"), load.call("external")), load.script(load.call("refund"))]
    load.send([call("worker", task=task) for task in tasks], agent="boss")


def in_a_group(load):
    """Each speaker leaves an atomic effect and then plays its part. Every kind of manager takes its turn."""
    kind, config, speakers = next(load.managers)
    tenant = load.random.choice(TENANTS)
    group = groups.create(["ann", "bob"], manager_config={"manager_type": kind, **config}, tenant=tenant)
    conversation = agentkit.start(group, owner=load.owner, tenant=tenant)
    agentkit.add_message(conversation, "Hello.")
    turn = agentkit.send(conversation, f"Meet as {kind}.")
    load.answers[turn.pk], load.speakers[turn.pk] = SPEECH, speakers


CHAIR = {"manager_agent_name": "chair"}
SPEECH = "I have spoken."
MANAGERS = [
    ("round_robin", {}, ["ann", "bob"]),
    ("supervisor", CHAIR, ["ann", "bob", "chair"]),
    ("dynamic", {**CHAIR, "max_turns": 2}, ["bob", "bob"]),
    ("sleeptime", {**CHAIR, "sleeptime_agent_frequency": 1}, ["chair"]),
    ("voice_sleeptime", {**CHAIR, "max_message_buffer_length": 2, "min_message_buffer_length": 1}, ["chair"]),
    ("swarm", {}, ["ann", "bob"]),
]
KINDS = [
    *(one_tool, every_effect, several_calls_in_a_reply, writes_to_a_shared_row, approved_refund, follow_up),
    *(sub_agents, in_a_group, in_a_group),
]


class Workload:
    """Plays the users, the staff and the model."""

    def __init__(self, random):
        self.random, self._numbers = random, itertools.count(1)
        self.scripts = {}  # the model's steps, by the input that they answer
        self.answers = {}  # what each turn that was sent must end by saying, by its id
        self.speakers = {}  # who must speak in each group's turn
        self.managers = itertools.cycle(MANAGERS)
        self.owner = Person.objects.create_user("owner")
        self.staff = Person.objects.create_superuser("staff")
        self.shared_ticket = Ticket.objects.create()

    def send_up_to(self, total):
        while len(self.answers) < total:
            self.random.choice(KINDS)(self)

    def call(self, tool, **arguments):
        """Its note is unique, so the audit can tell which call left each effect."""
        seconds = round(self.random.uniform(0, 0.15), 3)
        return call(tool, note=f"{tool} {next(self._numbers)}", seconds=seconds, **arguments)

    def script(self, *steps):
        """An input, to which the model replies with these steps and then with `answer_to` it."""
        self.scripts[text := f"Request {next(self._numbers)}"] = steps
        return text

    def send(self, *steps, conversation=None, agent="worker", subject=None):
        if conversation is None:
            tenant = self.random.choice(TENANTS)
            conversation = agentkit.start(agent, owner=self.owner, subject=subject, tenant=tenant)
        turn = agentkit.send(conversation, text := self.script(*steps))
        self.answers[turn.pk] = answer_to(text)
        return turn

    def reply(self, prompt):
        """It decides from the prompt alone, so a request that is repeated gets the same reply."""
        if "shared_task_list" in prompt.tools:
            return self.speak(prompt)
        text, results = prompt.texts("user")[-1], len(prompt.results)
        for step in self.scripts[text]:
            calls = as_reply(step).calls
            if results < len(calls):
                return Reply(calls=calls, delay=0.01)
            results -= len(calls)
        return Reply([answer_to(text)], delay=0.01)

    def speak(self, prompt):
        if not prompt.results:
            return self.call("atomic")
        if "choose_speaker" in prompt.tools:
            return call("choose_speaker", speaker="bob")
        if "assign" in prompt.tools and SPEECH not in prompt.texts("user")[-1]:
            return call("assign", assignments=[{"member": "*", "task": "Speak."}])
        if "hand_off" in prompt.tools and "You are ann" in prompt.system:
            return call("hand_off", to="bob", say="Over to you.")
        return Reply([SPEECH], delay=0.01)

    def approve_all(self):
        for execution in ToolExecution.objects.awaiting_decision():
            agentkit.approve(execution, by=self.staff)


def answer_to(text):
    return f"{text} is done."
