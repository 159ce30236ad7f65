"""What the turns do. To add a kind, write a function that sends one turn, and list it in KINDS."""

import itertools
from collections import defaultdict
from contextlib import suppress
from functools import partial

import agentkit
from agentkit import groups
from agentkit.exceptions import Conflict
from agentkit.models import Conversation, ToolExecution
from tests.chaos import replays
from tests.chaos.desk import Desk
from tests.chaos.edits import Editor
from tests.chaos.guarded import REFUSED
from tests.chaos.tenants import TENANTS
from tests.project.desk.models import Person, Ticket
from tests.support.helpers import at_once
from tests.support.provider import Raw, Reply, as_reply, call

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
    plain = Conversation.objects.top_level().filter(subject_id="", agent_name="worker", internal=False)
    latest = plain.order_by("created_at").last()
    load.send(load.call("external"), load.call("atomic"), conversation=latest)


def sub_agents(load):
    tasks = [load.script(load.call("atomic"), load.call("external")), load.script(load.call("refund"))]
    load.send([call("worker", task=task) for task in tasks], agent="boss")


def waits_for_an_answer(load):
    load.send(load.ask("ask"), load.ask("ask"), agent="waiter")


def in_the_background(load):
    load.send([load.call("refund_later"), load.ask("ask_later")], load.call("external_later"), agent="waiter")


def taken_over(load):
    """Staff may come before the first tool call, after any of them, or when the agent asks for them."""
    in_background = [load.call("refund_later"), load.call("external_later")]
    ask = call("ask_for_a_person", reason="A complaint.")
    turn = load.send(in_background, load.call("atomic"), load.call("external"), ask, agent="waiter")
    load.desk.watch(turn.conversation, calls=5)


def edited(load):
    """An earlier turn's outcome, and a later turn, may come before the edit or not."""
    conversation = load.send(load.call("refund_later"), agent="waiter").conversation
    in_background = [load.call("refund_later"), load.call("external_later")]
    steps = in_background, *map(load.call, load.random.sample(EFFECTS, len(EFFECTS))), load.call("refund")
    load.editor.watch(load.send(*steps, conversation=conversation), calls=7)
    load.send(load.call("external"), conversation=conversation)


def edited_over_a_sub_agent(load):
    task = load.script(load.call("atomic"), load.call("external"), load.call("refund"))
    load.editor.watch(load.send(call("worker", task=task), agent="boss"), calls=4)


def replayed(load):
    load.replayer.to_replay.append(load.send(load.call("external"), load.call("refund")).pk)


def through_an_outage(load):
    """Its provider is down for the first request and both retries, and repeats the key in its error."""
    load.send(load.call("atomic"), load.call("external"), agent="patient", failures=3)


def behind_guardrails(load):
    conversation = agentkit.start("guarded", owner=load.owner, tenant=load.random.choice(TENANTS))
    agentkit.send(conversation, REFUSED)
    through_a_view = call("effect_create", note=f"note for {load.script()}")
    load.send(load.call("give_file"), through_a_view, conversation=conversation)


def in_a_group(load):
    """Each speaker leaves an atomic effect and then plays its part. Every kind of manager takes its turn."""
    kind, config, speakers = next(load.managers)
    tenant = load.random.choice(TENANTS)
    group = groups.create(["ann", "bob"], manager_config={"manager_type": kind, **config}, tenant=tenant)
    conversation = agentkit.start(group, owner=load.owner, tenant=tenant)
    name = load.script()  # by which the audit knows whose requests these are
    agentkit.add_message(conversation, f"{name} is coming.")
    turn = agentkit.send(conversation, f"{name} is to meet as {kind}.")
    load.answers[turn.pk] = SPEECH
    load.speakers[turn.pk] = speakers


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
    *(sub_agents, waits_for_an_answer, in_the_background, taken_over, through_an_outage, in_a_group, in_a_group),
    *(behind_guardrails, edited, edited_over_a_sub_agent, replayed),
]


class Workload:
    """Plays the users, the staff and the model."""

    def __init__(self, random):
        self.random = random
        self._numbers = itertools.count(1)
        self._answers = itertools.count(1)
        self.scripts = {}  # the model's steps, by the input that they answer
        self.answers = {}  # what each turn that was sent must end by saying, by its id
        self.failures = defaultdict(int)  # how many more requests the model will refuse, by their input
        self.speakers = {}  # who must speak in each group's turn
        self.accepted = defaultdict(list)  # the answers that `resolve` took, by the execution's id
        self.kinds = itertools.cycle(random.sample(KINDS, len(KINDS)))  # so that a short run has them all
        self.managers = itertools.cycle(MANAGERS)
        self.owner = Person.objects.create_user("owner")
        self.staff = Person.objects.create_superuser("staff")
        self.desk = Desk(random)
        self.editor = Editor(self)
        self.replayer = replays.Replayer()
        self.shared_ticket = Ticket.objects.create()

    def send_up_to(self, total):
        while len(self.answers) < total:
            next(self.kinds)(self)

    def call(self, tool, **arguments):
        """Its note is unique, so the audit can tell which call left each effect."""
        seconds = round(self.random.uniform(0, 0.15), 3)
        return call(tool, note=f"{tool} {next(self._numbers)}", seconds=seconds, **arguments)

    def ask(self, tool):
        """Some time out before they are answered, some just as they are, and some would wait for long."""
        return self.call(tool, patience=self.random.choice([0, 0.1, 0.3, 600]))

    def script(self, *steps):
        """An input, to which the model replies with these steps and then with `answer_to` it."""
        self.scripts[text := f"Request {next(self._numbers)}"] = steps
        return text

    def send(self, *steps, conversation=None, agent="worker", subject=None, failures=0):
        if conversation is None:
            tenant = self.random.choice(TENANTS)
            conversation = agentkit.start(agent, owner=self.owner, subject=subject, tenant=tenant)
        self.failures[text := self.script(*steps)] = failures
        return self.send_text(conversation, text)

    def send_text(self, conversation, text, **options):
        turn = agentkit.send(conversation, text, **options)
        self.answers[turn.pk] = answer_to(text)
        return turn

    def reply(self, prompt):
        """It decides from the prompt alone, so a request that is repeated gets the same reply."""
        if "shared_task_list" in prompt.tools:
            return self.speak(prompt)
        text = prompt.texts("user")[-1]
        if text not in self.scripts:  # it tells of a background call
            return Reply(["Noted."], delay=0.01)
        if prompt.body["model"] == replays.MODEL:
            return replays.reply(prompt, self.scripts[text])
        if self.failures[text] > 0:
            self.failures[text] -= 1
            return Raw(503, f"Overloaded, for {prompt.headers['authorization']}", {"Retry-After": "0"})
        results = len(prompt.results)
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

    def attend(self):
        """Approve all that awaits it, and send two answers at once to each call that waits or is about to."""
        for execution in ToolExecution.objects.awaiting_decision():
            agentkit.approve(execution, by=self.staff)
        asking = ToolExecution.objects.filter(tool_name__in=["ask", "ask_later"], status__in=["running", "waiting"])
        for execution in asking:
            at_once([partial(self.answer, execution, next(self._answers)) for _ in range(2)])
        self.desk.attend()
        self.editor.attend()
        self.replayer.attend()

    def answer(self, execution, number):
        with suppress(Conflict):
            agentkit.resolve(execution, number)
            self.accepted[execution.pk].append(number)


def answer_to(text):
    return f"{text} is done."
