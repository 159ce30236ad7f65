"""A run as a whole: who drives it, what it costs, who can see it, and how it is deleted."""

import threading
import traceback
from decimal import Decimal
from io import StringIO

import pytest
from asgiref.sync import async_to_sync
from django.core.management import call_command
from django.db import connection, transaction

import agentkit
from agentkit.evaluation import areplay, judge, replay
from agentkit.exceptions import Conflict, InTransaction, InvalidInput, LimitExceeded, UnknownAgent
from agentkit.models import Conversation, ModelCall, ReplayResult, ReplayRun, SpendingCounter, Turn
from agentkit.tasks import advance_turn
from tests.conftest import person
from tests.evaluation.conftest import is_short, only, ran
from tests.project.desk.models import Effect
from tests.support.helpers import (
    FAULTS,
    at_every_commit,
    drain,
    eventually,
    everything_stored,
    fresh,
    in_thread,
    queued,
)
from tests.support.provider import Raw, Reply, call

PRICES = {"fake:m": {"input": "1000", "output": "1000"}}  # a call of the fake model costs $0.015


def many(count, owner=None, **options):
    return [agentkit.run("bot", f"hi {number}", owner=owner, **options) for number in range(count)]


def test_a_real_message_is_not_swallowed_by_a_replays_conversation(owner):
    replay(many(1, owner))
    with pytest.raises(Conflict, match="internal=False"):
        agentkit.send(owner.agentkit_conversations.latest("created_at"), "Refund me.")


def test_workers_take_a_few_at_a_time_until_all_are_scored(configure, model):
    configure(MAX_RUNNING_REPLAYS=2)
    turns = many(5)
    model.will(Raw(400, {"error": {"message": "No."}}))

    run = replay(turns, scorers=[is_short], wait=False)
    assert run.results.unstarted().count() == 3
    assert not run.has_ended
    drain()

    assert run.has_ended
    assert [result.original for result in run.results.all()] == turns
    assert [result.same_calls for result in run.results.all()] == [False, True, True, True, True]
    assert [result.scores for result in run.results.all()] == [{"is_short": True}] * 5


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_crash_at_any_commit_loses_no_replay_and_repeats_no_effect(configure, model, fault):
    configure(MAX_RUNNING_REPLAYS=1, STALE_AFTER=0.5, HEARTBEAT_INTERVAL=0.1)  # a judge's lost claim is waited out

    def begin():
        model.will(call("external", note="a"), "Paid.", "Hello.")
        turns = many(2)
        ran.clear()
        replay(turns, scorers=[is_short, judge("Polite?")], wait=False)
        return turns[0]

    def reply(prompt):
        if "judge" in prompt.system:
            return '{"reason": "Fine.", "passed": true}'
        if prompt.results or prompt.texts("user") != ["hi 0"]:
            return "Done."
        return [call("external", note="a"), call("atomic"), call("read"), call("external")]

    model.default = reply
    for _ in at_every_commit(begin, fault):
        assert [result.scores for result in ReplayResult.objects.all()] == [{"is_short": True, "judge": True}] * 2
        assert Conversation.objects.top_level().exclude(replay=None).count() == 2
        assert Effect.objects.count() == 1
        assert {name for name, _ in ran} == {"atomic", "read"}


def test_a_scoring_that_is_cancelled_spoils_its_scores_and_the_run_goes_on(configure):
    configure(MAX_RUNNING_REPLAYS=1)
    run = replay(many(2), scorers=[is_short], wait=False)

    agentkit.cancel(run.results.first().turn.conversation)
    drain()

    first, second = run.results.all()
    assert first.scores == {"is_short": None}
    assert first.same_calls is False
    assert "cancelled" in first.score_notes["is_short"]["error"]
    assert second.scores == {"is_short": True}
    with pytest.raises(Conflict, match="A replay can't be retried"):
        agentkit.retry(first.turn)


def test_its_spending_is_in_the_ledger_and_counts_against_no_customer(configure, owner):
    configure(PRICES=PRICES)
    (original,) = many(1, owner, tenant="acme")
    replay([original], max_cost=100)
    caps = [{"PER": per, "PERIOD": "day", "LIMIT": "0.02"} for per in ("owner", "tenant")]
    configure(SPENDING_CAPS=caps)

    run = replay([original], max_cost=100)

    assert only(run).turn.status == "completed"
    assert run.totals()["cost"] == Decimal("0.015")
    assert ModelCall.objects.totals_by("label")["replay:acme"]["cost"] == Decimal("0.03")
    assert ModelCall.objects.filter(tenant="acme").totals()["cost"] == Decimal("0.015")
    assert owner.agentkit_model_calls.count() == 1
    assert original.conversation.totals()["calls"] == 1


def test_its_own_cap_stops_it_and_covers_its_judge(agent, configure):
    configure(PRICES={"fake:m": {"input": "0", "output": "1000"}}, MAX_REPLAY_COST="0.015")
    agent(model_settings={"max_tokens": 5})  # so each call reserves what it then costs: $0.005
    turns = many(5)

    run = replay(turns)
    assert [(result.turn.error or {}).get("code") for result in run.results.all()] == [None] * 3 + ["spending_cap"] * 2
    assert run.totals()["cost"] == Decimal("0.015")
    assert "replay's spending cap of $0.015" in run.results.last().turn.error["message"]

    judged = only(replay(turns[:1], scorers=[judge("Polite?")], max_cost="0.005"))
    assert "spending_cap" in judged.score_notes["judge"]["error"]


def test_a_model_with_no_price_is_refused_only_under_a_cap_that_was_asked_for():
    turns = many(1)
    assert only(replay(turns)).turn.status == "completed"
    assert only(replay(turns, max_cost=1)).turn.error["code"] == "unpriced_model"


def test_it_uses_the_tenants_provider_and_none_of_its_running_turns(tenants, model):
    own = {"fake": {"PROTOCOL": "openai-chat", "BASE_URL": model.url, "API_KEY": "key-of-acme-123"}}
    tenants["acme"] = {"PROVIDERS": own, "MAX_RUNNING_TURNS": 1}
    turns = many(1, tenant="acme")
    meanwhile = []

    def reply(prompt):
        meanwhile.append(in_thread(agentkit.run, "bot", "a customer", tenant="acme").result(10).status)
        return "Done."

    model.prompts.clear()
    model.will(reply, "Hello.", '{"reason": "Fine.", "passed": true}')
    result = only(replay(turns, scorers=[judge("Polite?")]))

    assert meanwhile == ["completed"]
    assert result.scores == {"judge": True}
    assert {prompt.headers["authorization"] for prompt in model.prompts} == {"Bearer key-of-acme-123"}


def test_its_owner_can_see_nothing_of_it(stored, api, chat, owner, model):
    original = stored(call("read"), "Done.")
    paths = ["conversations", "turns", "approvals", "waits", "usage", f"conversations/{chat.pk}"]
    paths += [f"conversations/{chat.pk}/messages", f"turns/{original.pk}/tree"]

    def seen():
        return [api.get(f"/api/{path}/").json() for path in paths], agentkit.export(owner)

    before = seen()
    model.will(call("refund"), "Other words.")
    result = only(replay([original]))

    assert seen() == before
    hidden = [f"turns/{result.turn_id}", f"conversations/{result.turn.conversation_id}"]
    for path in [*hidden, f"tool-executions/{result.turn.tool_executions.get().pk}"]:
        assert api.get(f"/api/{path}/").status_code == 404
    assert "Other words." in str(agentkit.export(owner, include_hidden=True))


@pytest.mark.parametrize("is_finished", [True, False])
@pytest.mark.parametrize("deleted", ["conversation", "owner", "pruned"])
def test_deleting_the_original_deletes_its_replays_and_the_rest_go_on(configure, chat, owner, deleted, is_finished):
    configure(MAX_RUNNING_REPLAYS=2)
    turns = [agentkit.run(chat, "my secret") for _ in range(4)]
    others = many(2, person("other"))
    run = replay([*turns, *others], scorers=[is_short], wait=False)
    if is_finished:
        drain()

    if deleted == "pruned":
        Conversation.objects.exclude(owner__username="other", replay=None).update(updated_at="2001-01-01T00:00Z")
        call_command("prune_conversations", older_than=30, stdout=StringIO())
    else:
        (chat if deleted == "conversation" else owner).delete()
    drain()

    assert "my secret" not in everything_stored()
    assert [(result.original, result.scores) for result in run.results.all()] == [
        (turn, {"is_short": True}) for turn in others
    ]
    assert all(result.turn for result in run.results.all())


def test_deleting_a_run_stops_it_and_leaves_the_originals_and_the_ledger(configure):
    configure(MAX_RUNNING_REPLAYS=2)
    turns = many(6)
    replay(turns, wait=False)
    advance_turn(queued()[0])

    ReplayRun.objects.all().delete()
    drain()

    assert set(Turn.objects.all()) == set(turns)
    assert Conversation.objects.count() == 6
    assert ModelCall.objects.filter(label="replay").count() == 1


@pytest.mark.slow
@pytest.mark.parametrize("deleted", ["run", "conversation", "owner"])
def test_a_deletion_beside_the_workers_neither_deadlocks_nor_leaves_a_replay(configure, model, deleted):
    configure(PRICES={"fake:m": {"input": "1", "output": "1"}})
    for number in range(3):
        chat = agentkit.start("bot", owner=person(f"owner {number}"))
        turns = [*(agentkit.run(chat, "hi") for _ in range(6)), *many(1)]
        gate = threading.Event()
        model.will(*(Reply(["Done."], before={0: gate}, delay=0.01 * each) for each in range(4)))
        run = replay(turns, wait=False)
        workers = [in_thread(lambda pk=pk: (advance_turn(pk), drain())) for pk in queued()]
        eventually(lambda: not model.script)

        gate.set()
        {"run": run, "conversation": chat, "owner": chat.owner}[deleted].delete()
        for worker in workers:
            worker.result(30)
        drain()

        kept = ReplayResult.objects.all()
        assert [result.same_calls for result in kept] == [True] * (0 if deleted == "run" else number + 1)
        assert Conversation.objects.exclude(replay=None).count() == len(kept)
        assert not SpendingCounter.objects.exclude(reserved=0).exists()


@pytest.mark.skipif(connection.vendor == "sqlite", reason="its one lock keeps the worker out")
def test_a_deletion_that_is_rolled_back_does_not_stall_the_run(configure, chat):
    configure(MAX_RUNNING_REPLAYS=1)
    run = replay([*many(1), agentkit.run(chat, "hi")], wait=False)

    with transaction.atomic():
        chat.delete()
        working = in_thread(drain)
        eventually(lambda: run.results.scored().exists())
        transaction.set_rollback(True)
    working.result(30)

    assert run.results.scored().count() == 2


def test_eager_celery_replays_one_after_another_and_not_one_inside_another(settings):
    turns = many(3)
    settings.CELERY_TASK_ALWAYS_EAGER = True
    run = replay(turns, scorers=[depth_of_stack], wait=False)
    assert len({result.scores["depth_of_stack"] for result in run.results.all()}) == 1


def depth_of_stack(original, replayed):
    return len(traceback.extract_stack())


def test_a_replay_on_a_model_that_fails_raises_no_alarm(model):
    turns = many(1)
    model.default = Raw(404, {"error": {"message": "No such model."}})
    assert only(replay(turns, model="fake:typo")).turn.status == "failed"
    assert [(each["calls"], each["failures"]) for each in agentkit.health()["providers"]] == [(1, 0)]


def test_an_interrupted_caller_leaves_nothing_for_the_workers():
    def interrupt(original, replayed):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        replay(many(2), scorers=[interrupt])

    assert not Turn.objects.unended().exists()
    assert ReplayResult.objects.unstarted().count() == 1
    assert queued() == []


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"agent": "bott"}, UnknownAgent, "Did you mean 'bot'"),
        ({"model": "gpt"}, InvalidInput, "provider:name"),
        ({"max_cost": "lots"}, InvalidInput, "max_cost must be an amount"),
        ({"max_cost": 1e30}, InvalidInput, "at most"),
        ({"turns": ["turn_1"]}, InvalidInput, "Only turns"),
        ({"turns": Conversation.objects.all()}, InvalidInput, "Only turns"),
        ({"scorers": is_short}, InvalidInput, "must be a list"),
        ({"scorers": [len]}, InvalidInput, "plain function of the original and the replay"),
        ({"scorers": ["no.such"]}, InvalidInput, "can't be imported"),
        ({"scorers": [is_short, is_short]}, InvalidInput, "Two scorers"),
        ({"scorers": [lambda original, replayed: 1], "wait": False}, InvalidInput, "A worker can't import"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_stored(options, error, words):
    with pytest.raises(error, match=words):
        replay(**{"turns": many(1), **options})
    assert not ReplayRun.objects.exists()


def test_too_many_turns_or_an_agent_that_has_gone_are_refused(configure):
    configure(MAX_REPLAY_TURNS=2)
    turns = many(3)
    with pytest.raises(LimitExceeded, match="MAX_REPLAY_TURNS"):
        replay(Turn.objects.all())
    Turn.objects.update(agent_name="retired")
    with pytest.raises(UnknownAgent, match="retired"):
        replay(turns[:2])
    assert not ReplayRun.objects.exists()
    assert replay(Turn.objects.all()[:2], agent="bot").results.scored().count() == 2


def test_in_a_transaction_only_the_workers_may_do_it_and_only_after_the_commit():
    turns = many(1)
    with transaction.atomic():
        with pytest.raises(InTransaction):
            replay(turns)
        run = replay(turns, wait=False)
        assert queued() == []
    drain()
    assert run.has_ended


def test_it_has_an_async_twin():
    turns = many(1)
    assert fresh(async_to_sync(areplay)(turns)).has_ended
