"""Work that nobody typed: internal turns, and conversations that are started once."""

import json

import pytest
from django.core.files.base import ContentFile
from django.db import transaction

import agentkit
from agentkit.exceptions import IdempotencyMismatch, InvalidInput
from agentkit.models import Conversation, Turn
from tests.conftest import person
from tests.support.helpers import at_once, drain
from tests.support.provider import call


def test_the_owner_sees_the_answer_to_an_internal_turn_and_nowhere_its_input(api, chat, model, owner):
    turn = agentkit.run(chat, "SECRET", internal=True, files=[ContentFile(b"text", name="SECRET.txt")])
    assert "SECRET" in model.prompts[0].texts("user")[0]
    here = f"conversations/{chat.pk}"
    for path in ("turns/", f"turns/{turn.pk}/", f"{here}/turns/", f"{here}/messages/", f"turns/{turn.pk}/events/"):
        shown = api.get(f"/api/{path}").getvalue().decode()
        assert "Done." in shown
        assert "SECRET" not in shown
    assert api.get(f"/api/attachments/{turn.attachments.get().pk}/").status_code == 404
    assert "SECRET" not in json.dumps(agentkit.export(owner))
    assert agentkit.export(owner, include_hidden=True)["conversations"][0]["turns"][0]["input"] == "SECRET"


def test_an_internal_input_that_steers_stays_hidden(api, chat, model):
    agentkit.send(chat, "Hello.")
    agentkit.send(chat, "SECRET", internal=True, if_busy="steer")
    drain()
    assert "SECRET" in str(model.prompts[0].items)
    assert "SECRET" not in api.get(f"/api/conversations/{chat.pk}/messages/").text


def test_a_client_can_not_send_an_internal_turn(api, chat):
    assert api.post(f"/api/conversations/{chat.pk}/turns/", {"input": "Hi.", "internal": True}).json()["input"] == "Hi."


def test_a_summary_leaves_an_internal_turn_its_request(agent, chat, model):
    agent(agentkit.tool(lambda: "x" * 3000, name="read"), context_window=3000)

    def reads_on(prompt):
        return "A summary." if not prompt.tools else call("read") if len(model.prompts) < 8 else "Done."

    model.default = reads_on
    agentkit.run(chat, "The nightly task.", internal=True).raise_for_status()
    assert chat.messages.filter(kind="summary").exists()
    assert any(text.endswith("The nightly task.") for text in model.prompts[-1].texts("user"))


def test_a_key_is_not_shared_by_a_hidden_input_and_a_shown_one(chat):
    agentkit.send(chat, "Hi.", idempotency_key="k")
    with pytest.raises(IdempotencyMismatch):
        agentkit.send(chat, "Hi.", idempotency_key="k", internal=True)
    with pytest.raises(InvalidInput, match="True or False"):
        agentkit.send(chat, "Hi.", internal="no")


def test_a_job_that_fires_many_times_at_once_makes_one_turn(owner):
    def nightly():
        with transaction.atomic():
            conversation = agentkit.start("bot", owner=owner, idempotency_key="2026-01-01")
            return agentkit.send(conversation, "Report.", internal=True, idempotency_key="report").pk

    assert len(set(at_once([nightly] * 6))) == 1
    assert Turn.objects.count() == 1
    assert Conversation.objects.count() == 1


def test_a_key_is_for_one_agent_owner_and_tenant(agent, owner):
    agent(name="other")
    same = {"agent": "bot", "owner": owner, "tenant": "a", "idempotency_key": "k"}
    changes = [{"agent": "other"}, {"owner": None}, {"owner": person("b")}, {"tenant": "A"}, {"idempotency_key": "K"}]
    first = agentkit.start(**same)
    assert len({first, *(agentkit.start(**same | change) for change in changes)}) == 6
    assert agentkit.start(**same, title="Ignored.").pk == first.pk
    assert agentkit.start(**same | {"owner": None}) == agentkit.start(**same | {"owner": None})


def test_a_clients_key_gives_one_conversation_and_never_the_projects(api, owner):
    ids = {
        api.post("/api/conversations/", {"agent": "bot"}, headers={"Idempotency-Key": "k"}).json()["id"] for _ in "ab"
    }
    assert len(ids) == 1
    other = api.post("/api/conversations/", {"agent": "bot", "title": "Other"}, headers={"Idempotency-Key": "k"})
    assert other.json()["id"] not in ids
    assert agentkit.start("bot", owner=owner, idempotency_key="k").pk not in ids
