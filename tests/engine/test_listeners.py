"""A listener hears of each signal, whatever dies."""

import threading
from io import StringIO

import pytest
from asgiref.sync import async_to_sync
from django.core import checks
from django.core.management import call_command
from django.db import connection, transaction
from django.db.models.signals import post_save
from django.test.utils import CaptureQueriesContext

import agentkit
from agentkit import Approval, listen, signals, testing, tool
from agentkit.definitions.listeners import listeners
from agentkit.exceptions import ConfigurationError, Conflict
from agentkit.models import Conversation, Delivery
from agentkit.tasks import deliver
from tests.project.desk.models import Effect
from tests.support.helpers import (
    Crash,
    age,
    at_every_commit,
    at_once,
    drain,
    eventually,
    fresh,
    in_thread,
    queued,
    recover,
    sweep,
)
from tests.support.provider import Raw, call


def leave_a_row(turn, idempotency_key):
    Effect.objects.create(key=idempotency_key, note=turn.output_text)


def test_a_listener_gets_what_it_names_and_then_its_delivery_is_gone(agent, model, chat, staff):
    heard = []
    listen(signals.approval_requested)(lambda execution: heard.append(agentkit.may_decide(staff, execution)))
    listen(signals.turn_started, name="all")(lambda **given: heard.append(sorted(given)))
    agent(tool(lambda: 1, name="pay", approval=Approval(permission="desk.approve")))
    model.will(call("pay"))
    agentkit.run(chat, "Pay.")
    assert heard == []
    drain()
    assert heard == [["idempotency_key", "sender", "signal", "turn"], True]
    assert not Delivery.objects.exists()


def test_an_async_listener_is_awaited():
    @listen(signals.turn_finished)
    async def note(turn):
        await Effect.objects.acreate(note=turn.output_text)

    agentkit.run("bot", "Hi.")
    testing.run_queued()
    assert Effect.objects.get().note == "Done."


def test_it_hears_only_of_its_agent(agent):
    listen(signals.turn_finished, agent=agent(name="triage"))(leave_a_row)
    agentkit.run("bot", "Hi.")
    assert not Delivery.objects.exists()
    agentkit.run("triage", "Hi.")
    assert Delivery.objects.count() == 1


def test_a_change_that_is_rolled_back_leaves_no_delivery(chat):
    listen(signals.turn_finished)(leave_a_row)
    turn = agentkit.send(chat, "Hi.")
    queued()
    with transaction.atomic():
        agentkit.cancel(turn)
        assert Delivery.objects.count() == 1
        transaction.set_rollback(True)
    assert not Delivery.objects.exists()
    assert queued() == []


def test_it_sees_the_status_that_was_reported_although_the_turn_has_been_retried(model):
    heard = []
    listen(signals.turn_finished)(lambda turn: heard.append((turn.status, bool(turn.error))))
    model.will(Raw(401))
    agentkit.retry(agentkit.run("bot", "Hi."))
    testing.run_queued()
    assert heard == [("failed", True), ("completed", False)]


@pytest.mark.parametrize("effect", ["atomic", pytest.param("idempotent", marks=pytest.mark.slow)])
@pytest.mark.parametrize("fault", ["crash-before", "crash-after", "drop-before", "drop-after"])
def test_no_delivery_is_lost_and_no_atomic_one_doubled_whichever_commit_fails(fault, effect):
    listen(signals.turn_finished, effect=effect)(leave_a_row)
    for _ in at_every_commit(lambda: agentkit.send(agentkit.start("bot"), "Hi."), fault):
        recover()
        keys = list(Effect.objects.values_list("key", flat=True))
        assert len(keys if effect == "atomic" else set(keys)) == 1
        assert not Delivery.objects.exists()


def test_a_hint_that_comes_many_times_at_once_runs_it_once():
    listen(signals.turn_finished, effect="atomic")(leave_a_row)
    agentkit.run("bot", "Hi.")
    (hint,) = queued()
    at_once([lambda: deliver(hint)] * 4)
    assert Effect.objects.count() == 1


def test_one_that_keeps_failing_backs_off_holds_up_no_other_and_can_be_run_again(configure):
    configure(MAX_DELIVERY_ATTEMPTS=3)
    keys, hooks, is_broken = [], [], True

    @listen(signals.turn_finished, effect="atomic")
    def flaky(idempotency_key):
        keys.append(idempotency_key)
        Effect.objects.create(note="flaky")
        transaction.on_commit(lambda: hooks.append("ran"))
        if is_broken:
            raise RuntimeError("The CRM is down.")

    listen(signals.turn_finished)(leave_a_row)
    assert agentkit.run("bot", "Hi.").status == "completed"
    drain()
    for seconds, attempts in [(8, 1), (3, 2), (25, 2), (6, 3), (86400, 3)]:
        age(seconds)
        sweep()
        drain()
        assert len(keys) == attempts
    failed = Delivery.objects.get()
    assert failed.status == "failed"
    assert "The CRM is down." in failed.error_detail
    assert [each.note for each in Effect.objects.all()] == ["Done."]

    is_broken = False
    async_to_sync(agentkit.aredeliver)(failed)
    drain()
    assert Effect.objects.filter(note="flaky").count() == 1
    assert set(keys) == {failed.pk}
    assert hooks == ["ran"]
    with pytest.raises(Conflict, match="completed"):
        agentkit.redeliver(failed)


def test_an_atomic_listener_that_hides_a_database_error_has_failed():
    @listen(signals.turn_finished, effect="atomic")
    def careless():
        Effect.objects.create()
        with pytest.raises(Exception, match=r"(?i)null"):
            Effect.objects.create(key=None)

    agentkit.run("bot", "Hi.")
    drain()
    assert "TransactionManagementError" in Delivery.objects.get().error_detail


def test_one_that_kills_its_worker_is_given_up_on_too(configure):
    configure(MAX_DELIVERY_ATTEMPTS=2)

    @listen(signals.turn_finished)
    def fatal():
        raise Crash

    agentkit.run("bot", "Hi.")
    for work in (drain, recover):
        with pytest.raises(Crash):
            work()
    recover()
    assert Delivery.objects.get().status == "failed"


@pytest.mark.parametrize("effect", ["atomic", "idempotent"])
def test_a_slow_listener_is_not_run_again_while_its_worker_lives(configure, effect):
    if effect == "atomic" and connection.vendor == "sqlite":
        pytest.skip("SQLite has one writer")
    configure(HEARTBEAT_INTERVAL=0.02)
    runs, release = [], threading.Event()
    listen(signals.turn_finished, effect=effect)(lambda: (runs.append(1), release.wait(30)))
    agentkit.run("bot", "Hi.")
    worker = in_thread(drain)
    eventually(lambda: runs)
    delivery = Delivery.objects.get()
    if effect == "idempotent":
        age()
        eventually(lambda: not Delivery.objects.due().exists())
    assert "nothing to do" in sweep("--older-than", "0")
    deliver(delivery.pk)
    assert agentkit.run("bot", "Hi.").status == "completed"
    assert len(runs) == 1
    release.set()
    worker.result(30)


def test_a_lost_hint_is_sent_again_but_not_by_every_sweep():
    listen(signals.turn_finished)(leave_a_row)
    agentkit.run("bot", "Hi.")
    hints = queued()
    assert "nothing to do" in sweep()
    age(31)
    assert "would be resent" in sweep("--dry-run")
    sweep()
    sweep()
    assert queued() == hints


def test_a_worker_that_lacks_the_listener_leaves_it_for_one_that_has_it():
    listen(signals.turn_finished)(leave_a_row)
    agentkit.run("bot", "Hi.")
    listener = listeners.pop()
    drain()
    assert "has no listener to turn_finished named" in Delivery.objects.get().error_detail
    listeners.append(listener)
    testing.fast_forward(11)
    assert Effect.objects.count() == 1


def test_it_runs_inside_the_turns_context(configure):
    configure(TURN_CONTEXT="tests.engine.test_listeners.in_tenant")
    heard = []
    listen(signals.turn_finished)(lambda: heard.append(list(entered)))
    agentkit.run("bot", "Hi.", tenant="acme")
    drain()
    assert heard == [["acme"]]


entered = []


class in_tenant:
    def __init__(self, turn):
        self.tenant = turn.conversation.tenant

    def __enter__(self):
        entered.append(self.tenant)

    def __exit__(self, *_):
        entered.pop()


def test_listeners_can_have_a_queue_of_their_own(configure):
    configure(QUEUE="agents", LISTENER_QUEUE="slow")
    listen(signals.turn_finished)(leave_a_row)
    agentkit.run("bot", "Hi.")
    assert queued("slow") == [Delivery.objects.get().pk]


def test_an_atomic_listener_may_delete_the_conversation(chat):
    listen(signals.turn_finished, effect="atomic")(lambda turn: turn.conversation.delete())
    agentkit.run(chat, "Hi.")
    drain()
    assert not Conversation.objects.exists()


@pytest.mark.skipif(connection.vendor != "postgresql", reason="it reads PostgreSQL's locks")
@pytest.mark.parametrize("through_api", [False, True])
def test_a_deletion_waits_for_an_atomic_listener_that_writes_to_the_conversation(api, chat, through_api):
    entered = threading.Event()

    def someone_waits():
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))")
            return cursor.fetchone()

    @listen(signals.turn_finished, effect="atomic")
    def note(turn):
        entered.set()
        eventually(someone_waits)
        agentkit.add_message(turn.conversation, "Triaged.")
        Effect.objects.create()

    agentkit.run(chat, "Hi.")
    worker = in_thread(drain)
    entered.wait(30)
    api.delete(f"/api/conversations/{chat.pk}/") if through_api else chat.delete()
    worker.result(30)
    assert not Conversation.objects.exists()
    assert Effect.objects.count() == 1


def test_pruning_waits_for_deliveries_and_deletion_takes_them_along(chat, owner):
    listen(signals.turn_finished)(leave_a_row)
    agentkit.run(chat, "Hi.")
    for status in ("pending", "failed"):
        Delivery.objects.update(status=status)
        call_command("prune_conversations", "--older-than", "0", stdout=StringIO())
        assert fresh(chat)
    agentkit.send(chat, "This one is cancelled by the deletion.")
    owner.delete()
    drain()
    assert not Delivery.objects.exists()
    assert not Effect.objects.exists()


def test_with_no_listeners_nothing_asks_for_deliveries():
    with CaptureQueriesContext(connection) as queries:
        agentkit.run("bot", "Hi.")
        sweep()
    assert queries
    assert "agentkit_delivery" not in str(list(queries))


async def later(turn): ...


@pytest.mark.parametrize(
    ("define", "reason"),
    [
        (lambda: listen(post_save), "one of agentkit.signals"),
        (lambda: listen(leave_a_row), "one of agentkit.signals"),
        (lambda: listen(signals.tool_finished)(leave_a_row), "takes 'turn', which tool_finished doesn't give"),
        (lambda: listen(signals.turn_finished, effect="atomc")(leave_a_row), "Did you mean 'atomic'"),
        (lambda: listen(signals.turn_finished, effect="atomic")(later), "no async transactions"),
        (lambda: [listen(signals.turn_finished)(lambda: 1) for _ in "ab"], "Pass name="),
    ],
)
def test_a_mistake_is_refused_at_start_up(define, reason):
    with pytest.raises(ConfigurationError, match=reason):
        define()


def test_a_check_names_an_agent_that_is_not_registered():
    listen(signals.turn_finished, agent="bott")(leave_a_row)
    (warning,) = [each for each in checks.run_checks(tags=["agentkit"]) if each.id == "agentkit.W005"]
    assert warning.hint == "Did you mean 'bot'?"
