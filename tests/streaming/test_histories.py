"""The histories that chat clients start from. tests/clients gives them to the official clients."""

import json
import re

import pytest
from django.core.files.base import ContentFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

import agentkit
from agentkit import Wait, tool
from agentkit.engine.locks import locked_conversation
from agentkit.engine.transitions import transcript
from agentkit.models import Turn
from agentkit.toolkits import HandOff
from tests.conftest import person
from tests.support.helpers import drain
from tests.support.provider import call

ask = tool(lambda: Wait(3600, by="owner", prompt="Which?"), name="ask")


@pytest.fixture(params=["ag-ui", "ai-sdk"])
def kind(request):
    return request.param


@pytest.fixture
def address(kind, chat):
    return f"/api/{kind}/{chat.pk}/messages/"


def texts(messages):
    parts = [part for each in messages for part in each.get("parts", [{"text": each.get("content")}])]
    return [part["text"] for part in parts if part.get("text")]


def talk(chat, *inputs):
    for text in inputs:
        agentkit.send(chat, text)
        drain()


def test_it_has_nothing_that_is_hidden_from_the_owner(api, address, chat, agent, model):
    agent(tool(lambda: "secret result", name="look", private=True))
    model.will(call("look", word="secret argument"), call("look"), "Found.")
    agentkit.add_message(chat, "secret note", internal=True)
    agentkit.send(chat, "secret input", internal=True, files=[ContentFile(b"text", name="secret.txt")])
    drain()
    with locked_conversation(chat.pk) as locked:
        transcript.append(locked, role="user", kind="summary", blocks=[{"type": "text", "text": "secret summary"}])
    agentkit.send(chat, "Next")
    agentkit.send(chat, "secret and queued", internal=True)

    response = api.get(address)
    assert texts(response.json())[-2:] == ["Found.", "Next"]
    assert "look" in response.text
    assert "secret" not in response.text


def test_staff_are_named_and_what_passed_between_them_and_the_agent_is_left_out(api, address, chat, agent, model):
    agent(toolkits=[HandOff()])
    model.will(call("ask_for_a_person", reason="secret reason"), "I have asked.")
    talk(chat, "A person, please.")
    sam = person("sam", "take_over_conversation", first_name="Sam")
    agentkit.reply(chat, "I am here.", by=sam)
    agentkit.hand_back(chat, by=sam, note="secret note")

    response = api.get(address)
    assert texts(response.json())[-2:] == ["I have asked.", "I am here."]
    assert response.json()[-1]["metadata"] == {"author": "Sam"}
    assert "secret" not in response.text
    sam.delete()
    assert api.get(address).json()[-1]["metadata"] == {"author": ""}


def test_pages_keep_turns_whole_and_lead_back_to_the_start(api, address, chat, agent, model):
    agent(tool(lambda: "seen", name="look"))
    model.will("A.", call("look"), "B.", "C.")
    agentkit.add_message(chat, "Welcome.", role="assistant")
    talk(chat, "a", "b", "c")
    agentkit.send(chat, "d")
    agentkit.send(chat, "queued")
    whole = api.get(address)
    assert "Link" not in whole

    pages = [api.get(address, {"limit": 2})]
    while link := pages[0].get("Link"):
        pages.insert(0, api.get(re.fullmatch('<(.*)>; rel="prev"', link)[1]))
    assert [texts(page.json())[0] for page in pages] == ["Welcome.", "a", "b", "c"]
    assert [message for page in pages for message in page.json()] == whole.json()


def test_a_bad_limit_or_place_is_refused_and_an_empty_conversation_has_an_empty_list(api, address):
    assert api.get(address).json() == []
    assert "MAX_PAGE_SIZE" in api.get(address, {"limit": 201}).json()["limit"][0]
    assert list(api.get(address, {"before": "x"}).json()) == ["before"]


def test_more_turns_take_no_more_queries(api, address, chat, agent, model):
    agent(ask)
    counts = []
    for _ in range(2):
        model.will(call("ask"))
        turn = agentkit.send(chat, "Hi", files=[ContentFile(b"text")])
        drain()
        agentkit.resolve(turn.tool_executions.get(), "This.")
        drain()
        with CaptureQueriesContext(connection) as queries:
            api.get(address)
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_each_message_of_a_turn_says_how_the_turn_stands(api, address, chat):
    cancelled = agentkit.cancel(agentkit.send(chat, "One"))
    active = agentkit.send(chat, "Two")
    assert [each["metadata"] for each in api.get(address).json()] == [
        {"turn": cancelled.pk, "status": "cancelled"},
        {"turn": active.pk, "status": "pending"},
    ]


def test_posting_back_an_added_message_of_the_users_starts_no_turn(api, address, kind, chat):
    talk(chat, "Hi")
    agentkit.add_message(chat, "I have paid.")
    body = {"threadId": chat.pk, "runId": "r", "id": chat.pk, "messages": api.get(address).json()}
    response = api.post(f"/api/{kind}/", json.dumps(body), content_type="application/json")

    assert Turn.objects.count() == 1
    assert response.getvalue().count(b"Done.") <= 1
