"""What a test can ask of one version of the code. Each step returns JSON data."""

import os
import signal
import traceback
from collections import Counter
from io import StringIO

from django.apps import apps
from django.contrib.auth.models import Permission, User
from django.core.files.base import ContentFile
from django.core.management import call_command
from django.db import connections

import agentkit
from agentkit import groups, testing
from agentkit.models import AgentGroup, Attachment, Board, Conversation, SpendingCounter, ToolExecution, Turn
from agentkit.tasks import advance_turn
from agentkit.toolkits import Memory, TaskBoard
from tests.releases.host import agents
from tests.releases.host.models import Effect


def migrate():
    call_command("migrate", run_syncdb=True, verbosity=0)


def leave_work():
    """Leave a conversation in each state that a deploy can find one in. Its title says which."""
    owner = User.objects.create_user("owner")
    approver = _create_approver("approver")

    def send(title, text, agent="worker", **options):
        return agentkit.send(agentkit.start(agent, owner=owner, subject=owner, title=title), text, **options)

    send("finished", "external finished \N{PARTY POPPER}")
    approved = send("approved", "refund approved")
    denied = send("denied", "refund denied")
    waiting = send("waiting for approval, with a turn queued", "refund waiting")
    agentkit.send(waiting.conversation, "atomic queued")
    send("waiting for a child", "worker refund child", "boss")
    every_second_turn = {"manager_type": "sleeptime", "manager_agent_name": "worker", "sleeptime_agent_frequency": 2}
    counting = send(
        "group that counts turns", "Hello", groups.create(["boss"], manager_config=every_second_turn, by=owner)
    )
    testing.run_queued()
    testing.approve_as(approver, approved)
    testing.deny_as(approver, denied, "Too much.")
    keeper = _store_facts(owner)

    send("killed in an external tool", "external external")
    _run_until_killed("tool: external")
    send("killed in an atomic tool", "atomic atomic")
    _run_until_killed("tool: atomic")
    send("killed in a model call", "external before the model")
    _run_until_killed("model: before the model")
    send("group, killed in its second speech", "Go", groups.create(["ann", "bob"], by=owner))
    _run_until_killed("tool: Bob")

    undelivered = send("approved, but not yet run", "refund approved late")
    testing.run_queued()
    testing.approve_as(approver, undelivered, run=False)
    send("pending", "external pending", idempotency_key="key")
    agentkit.send(keeper, "Recall")
    agentkit.send(counting.conversation, "Hello again")


def _create_approver(name):
    approver = User.objects.create_user(name)
    approver.user_permissions.add(Permission.objects.get(codename="change_effect"))
    return approver


def _store_facts(owner):
    """Put each of `agents.FACTS` in its place, and send a file."""
    Memory(owner=owner).set("fact", "from memory")
    TaskBoard("work", owner=owner).mutate(lambda state: state.create("A fact from the board"))
    conversation = agentkit.start("keeper", owner=owner, title="summary, file, memory and board")
    for role in ("user", "assistant") * 10:
        agentkit.add_message(conversation, "words " * 200, role=role)
    agentkit.run(conversation, "Keep this", files=[ContentFile(b"A stored file.", name="note.txt")])
    return conversation


def send_spreadsheet():
    """In Windows-1252. The key makes a second sending a repeat."""
    conversation = Conversation.objects.first() or agentkit.start("keeper")
    file = ContentFile("Kettle;£12".encode("cp1252"), name="prices.csv")
    agentkit.send(conversation, "Keep this", files=[file], idempotency_key="key")


def files():
    """What the model is given of each, and what a download gives."""
    testing.run_queued()
    assert {turn.status for turn in Turn.objects.all()} == {"completed"}
    return [[each.read().hex(), each.download().getvalue().hex()] for each in Attachment.objects.all()]


def _run_until_killed(place):
    connections.close_all()  # or the child would share them
    if (child := os.fork()) == 0:
        try:
            agents.fatal_places.add(place)
            testing.run_queued()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL, f"It never reached {place}."


def name_boards():
    """Each is named after a group: by its maker, by someone who talks to it, by a stranger, and in another tenant."""
    maker, talker, stranger = (User.objects.create_user(name) for name in ("maker", "talker", "stranger"))
    group = groups.create(["ann", "bob"], by=maker)
    agentkit.start(group, owner=talker)
    for owner, tenant in [(maker, ""), (talker, ""), (stranger, ""), (None, ""), (maker, "elsewhere")]:
        TaskBoard(group.pk, owner=owner, tenant=tenant).mutate(lambda state: state.create("A task"))


def boards_that_outlive_groups():
    AgentGroup.objects.all().delete()
    return sorted(f"{board.owner} {board.tenant}".strip() for board in Board.objects.all())


def decisions():
    """Not for format 1, which has no such table."""
    records = apps.get_model("agentkit", "Decision").objects.all()
    return sorted(f"{each.decided_by} {each.verdict} {each.tool_name}" for each in records)


def carry_on():
    """Do what clients, the sweep, workers and an approver would."""
    for conversation in Conversation.objects.filter(title="pending"):
        agentkit.send(conversation, "external pending", idempotency_key="key")  # a repeat, so it adds no turn
    call_command("sweep_stale_turns", "--older-than=0", stdout=StringIO())
    testing.run_queued()
    approver = _create_approver("second approver")
    for execution in ToolExecution.objects.awaiting_decision():
        agentkit.approve(execution, by=approver)
    testing.run_queued()


def start_replay():
    from agentkit import evaluation

    evaluation.replay([agentkit.run("worker", "external once")], wait=False)


def try_pending_turns():
    for turn in Turn.objects.active():
        advance_turn(turn.pk)
    statuses = Turn.objects.order_by("created_at").values_list("status", flat=True)
    return {"statuses": list(statuses), "effects": Effect.objects.count()}


def delete_approver():
    User.objects.get(username="approver").delete()


def delete_conversations():
    for conversation in Conversation.objects.filter(title__in=["approved", "waiting for a child"]):
        conversation.delete()


def delete_users():
    User.objects.all().delete()


def outcomes():
    for user in User.objects.all():
        agentkit.export(user, include_hidden=True)  # it reads every message
    return {
        "turns": {
            conversation.title: [f"{turn.status}: {turn.output_text}" for turn in conversation.turns.all()]
            for conversation in Conversation.objects.filter(parent=None)
        },
        "effects": Counter(Effect.objects.values_list("note", flat=True)),
        "files": [attachment.read().decode() for attachment in Attachment.objects.all()],
        "interrupted": [each.arguments["note"] for each in ToolExecution.objects.filter(status="interrupted")],
        "unended": Turn.objects.unended().count(),
        "reserved": float(sum(counter.reserved for counter in SpendingCounter.objects.all())),
    }


def rows():
    """Every value as the models read it, by table, row and column."""
    models = [model for model in apps.get_app_config("agentkit").get_models() if not model._meta.proxy]
    return {model._meta.db_table: {row.pk: _values(row) for row in model.objects.all()} for model in models}


def _values(row):
    return {field.column: repr(field.value_from_object(row)) for field in row._meta.concrete_fields}
