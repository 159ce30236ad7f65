"""Edits and ratings over HTTP."""

import pytest
from django.core.files.base import ContentFile

import agentkit
from agentkit import ToolOutput, tool
from agentkit.models import Turn
from tests.conftest import client_of
from tests.support.helpers import drain, fresh
from tests.support.provider import call

slow = pytest.mark.slow
both_mounts = pytest.mark.parametrize("mount", ["api", pytest.param("chat", marks=slow)])


@pytest.fixture
def turn(agent, chat):
    agent(allow_edits=True)
    return agentkit.run(chat, "Mistyped.")


def replace(client, turn, *, mount="api", format="json", key="", **body):
    body = {"input": "Edited.", "replaces": turn.pk, **body}
    path = f"/{mount}/conversations/{turn.conversation_id}/turns/"
    return client.post(path, body, format=format, headers={"Idempotency-Key": key})


def rate(client, turn, *, mount="api", **body):
    return client.post(f"/{mount}/turns/{turn.pk}/rating/", body)


def listed(api, path, field):
    return [each[field] for each in api.get(f"/api/{path}").json()["results"]]


@both_mounts
def test_an_edit_takes_its_turn_out_of_the_owners_lists(api, chat, turn, mount):
    response = replace(api, turn, mount=mount)
    assert response.status_code == 202
    new = response.json()["id"]

    assert listed(api, f"conversations/{chat.pk}/messages/", "text") == ["Edited."]
    assert listed(api, f"conversations/{chat.pk}/turns/", "id") == [new]
    assert listed(api, "turns/", "id") == [new]
    assert api.get(f"/api/turns/{turn.pk}/").json()["withdrawn_by"] == new


@both_mounts
def test_an_agent_allows_no_edits_unless_it_says_so(agent, api, turn, mount):
    agents = api.get("/api/agents/").json()["results"]
    assert [each["name"] for each in agents if each["allow_edits"]] == ["bot"]
    agent()
    assert replace(api, turn, mount=mount).status_code == 403
    assert not fresh(turn).is_withdrawn


@slow
def test_an_owner_replaces_only_what_they_sent_in_this_conversation(api, chat, turn, owner, clerk):
    internal = agentkit.run(chat, "Remind them.", internal=True)
    elsewhere = agentkit.run("bot", "Hi.", owner=owner)
    for pk in (internal.pk, elsewhere.pk, "turn_unknown", ["x"]):
        response = replace(api, turn, replaces=pk)
        assert response.status_code == 400
        assert list(response.json()) == ["replaces"]
    assert replace(client_of(clerk), turn).status_code == 404
    assert not Turn.objects.exclude(withdrawn_by=None)


@slow
def test_a_repeated_edit_gives_the_same_turn_with_its_key_and_a_conflict_without(api, turn):
    first = replace(api, turn, key="k").json()
    assert replace(api, turn, key="k").json()["id"] == first["id"]

    response = replace(api, turn)
    assert response.status_code == 409
    assert response.json()["code"] == "withdrawn"


@pytest.fixture
def with_file(agent, model, chat):
    give = tool(lambda: ToolOutput("Here.", files=[ContentFile(b"Of a tool.", name="c.txt")]), name="give")
    agent(give, allow_edits=True)
    model.will(call("give"))
    return agentkit.run(chat, "Read it.", files=[ContentFile("Café.".encode("utf-16"), name="a.txt")])


@slow
def test_the_owners_files_are_sent_again_only_if_asked(api, model, with_file):
    def send():
        added = ContentFile(b"More.", name="b.txt")
        return replace(api, with_file, format="multipart", key="k", keep_files=True, files=[added]).json()

    kept = send()
    assert [file["name"] for file in kept["attachments"]] == ["a.txt", "b.txt"]
    assert send()["id"] == kept["id"]
    drain()
    assert "Café." in " ".join(model.prompts[-1].texts("user"))

    assert replace(api, Turn.objects.get(pk=kept["id"])).json()["attachments"] == []


@slow
def test_a_file_that_is_gone_from_storage_must_be_sent_again(api, with_file):
    with_file.attachments.get(name="a.txt").delete_from_storage()
    response = replace(api, with_file, keep_files=True)

    assert response.status_code == 400
    assert list(response.json()) == ["files"]
    assert not fresh(with_file).is_withdrawn


@both_mounts
def test_an_owner_rates_and_takes_the_rating_back(api, turn, mount):
    rated = rate(api, turn, mount=mount, value=-1, comment="Wrong order.").json()
    assert rated["rating"] == -1
    assert rated["rating_comment"] == "Wrong order."
    assert ("model" in rated) == (mount == "api")
    assert rate(api, turn, mount=mount, value=None).json()["rating"] is None


@slow
def test_a_rating_must_be_valid_the_owners_and_of_a_turn_that_has_ended(api, chat, turn, clerk):
    for body in ({}, {"value": 0}, {"value": 2}, {"value": True}, {"value": 1, "comment": "x" * 2001}):
        assert rate(api, turn, **body).status_code == 400
    assert rate(client_of(clerk), turn, value=1).status_code == 404
    assert rate(api, agentkit.send(chat, "Two."), value=1).status_code == 409
    assert not Turn.objects.rated()
