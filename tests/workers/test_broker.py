"""A broker that is down, restarts or repeats itself."""

import time

import pytest

import agentkit
from agentkit.engine import dispatch
from agentkit.models import Turn
from tests.support.helpers import fresh, in_thread
from tests.support.provider import call
from tests.support.turns import ended, send, until

pytestmark = pytest.mark.services


@pytest.mark.parametrize("was_connected", [False, True], ids=["first_message", "later_message"])
def test_a_post_is_accepted_without_waiting_for_a_broker_that_is_down_and_runs_once_it_is_back(
    own_redis, short_lease, start_worker, api, owner, monkeypatch, was_connected
):
    worker = start_worker(pool="threads")
    if was_connected:
        ended(send())
    own_redis.kill()
    conversation = agentkit.start("worker", owner=owner)
    pauses = []

    with monkeypatch.context() as patch:
        # How kombu waits between its tries. Watching this says "promptly" without timing anything.
        patch.setattr("kombu.utils.functional.sleep", lambda seconds: (pauses.append(seconds), time.sleep(seconds)))
        response = api.post(f"/api/conversations/{conversation.pk}/turns/", {"input": "Go"})

    assert response.status_code == 202
    assert sum(pauses) == 0
    turn = Turn.objects.get(pk=response.json()["id"])
    until(lambda: f"turn {turn.pk} unsent" in worker.log)
    assert fresh(turn).status == "pending"
    own_redis.start()
    assert ended(turn).status == "completed"


def test_a_post_is_accepted_while_the_broker_is_silent(own_redis, short_lease, start_worker, api, owner):
    send()  # leaves a connection in the pool
    own_redis.freeze()
    conversation = agentkit.start("worker", owner=owner)

    response = in_thread(api.post, f"/api/conversations/{conversation.pk}/turns/", {"input": "Go"}).result(60)

    assert response.status_code == 202
    own_redis.thaw()
    start_worker(pool="threads")
    assert ended(conversation.turns.get()).status == "completed"


def test_the_first_message_after_a_broker_restart_is_not_lost_on_a_stale_connection(own_redis, start_worker):
    before = send()
    own_redis.kill()
    own_redis.start()

    after = send()
    start_worker(pool="threads")

    assert ended(after).status == "completed"
    assert fresh(before).status == "pending"  # its message was lost, so no sweep has sent anything again


def test_a_message_delivered_twice_at_once_and_again_afterwards_makes_one_set_of_model_calls(start_worker, model):
    model.works_through(call("external"), "Done.")
    turn = send()
    dispatch.publish(turn.pk)
    worker = start_worker()

    assert ended(turn).status == "completed"
    dispatch.publish(turn.pk)

    until(lambda: worker.log.count(" succeeded in ") == 3)
    assert len(model.prompts) == 2
    assert turn.model_calls.count() == 2
