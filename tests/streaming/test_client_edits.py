"""Edits through the AG-UI and AI SDK endpoints. tests/clients has them with the official clients."""

import base64
import itertools
import json
import threading

import pytest
from django.core.files.base import ContentFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

import agentkit
from agentkit import Approval, Wait, tool
from agentkit.api import throttles
from agentkit.models import Attachment, ToolExecution, Turn
from tests.conftest import client_of
from tests.project.desk.agents import act
from tests.project.desk.models import Effect
from tests.support.helpers import at_once, drain, fresh
from tests.support.provider import Raw, call

only_ag_ui = pytest.mark.parametrize("kind", ["ag-ui"])
only_ai_sdk = pytest.mark.parametrize("kind", ["ai-sdk"])
REGENERATE = {"trigger": "regenerate-message"}  # AG-UI needs only a new run

confirm = tool(act, name="confirm", effect="atomic", approval=Approval())


@tool(effect="read")
def locate() -> Wait:
    return Wait(3600, expects=str, by="client")


@pytest.fixture(params=["ag-ui", "ai-sdk"])
def kind(request):
    return request.param


@pytest.fixture(autouse=True)
def _edits_are_allowed(agent):
    agent(confirm, locate, allow_edits=True)


@pytest.fixture
def post(api, chat, kind):
    """Posts a user's message, with whatever comes `after` it, in a new run."""
    runs = itertools.count()

    def post(text, id="m1", files=(), after=(), client=api, **fields):
        parts = [{"type": "text", "text": text}, *files]
        messages = [{"id": id, "role": "user", "content" if kind == "ag-ui" else "parts": parts}, *after]
        body = {"threadId": chat.pk, "id": chat.pk, "runId": f"run{next(runs)}", "messages": messages, **fields}
        return client.post(f"/api/{kind}/", json.dumps(body), content_type="application/json")

    return post


@pytest.fixture
def ask(post):
    """Posts, lets the turn run, and gives what was streamed."""

    def ask(*arguments, **fields):
        response = post(*arguments, **fields)
        assert response.status_code == 200, response.json()
        drain()
        return response.getvalue().decode()

    return ask


def standing():
    return list(Turn.objects.not_withdrawn().values_list("input", flat=True))


def refusal(response):
    return response.status_code, response.json()["code"]


def inline(data):
    return {"type": "file", "url": f"data:text/plain;base64,{base64.b64encode(data).decode()}", "filename": "a.txt"}


def link_to(attachment):
    return {"type": "file", "url": f"http://testserver/api/attachments/{attachment.pk}/"}


def test_an_edit_withdraws_later_messages_and_a_stale_tab_cannot_send_them_again(post, ask, chat):
    ask("One")
    ask("Two", id="m2")
    second = chat.turns.last()
    ask("First")

    for message_id in ("m2", second.messages.first().pk, f"{second.pk}-input"):
        assert refusal(post("Two", id=message_id)) == (409, "withdrawn")
        assert refusal(post("Two", id=message_id, after=[{"role": "assistant"}])) == (409, "withdrawn")
    assert standing() == ["First"]


def test_each_id_of_a_message_leads_to_todays_turn(ask, chat, model):
    model.will("Answer 0.", "Answer 1.", "Answer 2.", "Answer 3.")
    ask("Hi")
    first = chat.turns.get()
    ids = ["m1", first.messages.first().pk, f"{first.pk}-input"]

    for number, message_id in enumerate(ids, 1):
        assert f"Answer {number}." in ask(f"Edit {number}", id=message_id)
    for message_id in ids:
        assert "Answer 3." in ask("Edit 3", id=message_id, after=[{"role": "assistant"}])
    assert standing() == ["Edit 3"]


def test_a_request_that_is_posted_again_makes_no_second_turn(ask):
    for text, fields in (("Hi", {"runId": "a"}), ("Hello", {"runId": "b", "messageId": "m1"})):
        ask(text, **fields)
        ask(text, **fields)

    assert Turn.objects.count() == 2


def test_two_regenerates_at_once_make_one_turn(post, ask, owner, monkeypatch):
    ask("Hi")
    both_have_looked = threading.Barrier(2)
    monkeypatch.setattr(throttles, "count_turn", lambda user: both_have_looked.wait(30))
    clients = [client_of(owner), client_of(owner)]

    at_once([lambda client=client: post("Hi", client=client, **REGENERATE).close() for client in clients])

    assert Turn.objects.count() == 2


def test_a_regenerate_of_a_new_or_unanswered_message_makes_one_turn(post):
    assert post("Hi", **REGENERATE).status_code == 200
    assert post("Hi", **REGENERATE).status_code == 200
    assert Turn.objects.count() == 1


def test_a_failed_turn_can_be_regenerated(ask, model):
    model.will(Raw(400), "Better.")
    ask("Hi")

    assert "Better." in ask("Hi", **REGENERATE)


def test_a_changed_file_is_an_edit_and_only_the_messages_own_links_are_kept(post, ask, chat):
    other = agentkit.run(chat, "Other", files=[ContentFile(b"B", name="b.txt")])
    ask("Hi", files=[inline(b"1")])
    ask("Hi", files=[inline(b"2")])
    kept = chat.turns.last().attachments.get()
    ask("Hi", files=[link_to(kept), inline(b"3")])

    assert [each.read() for each in chat.turns.last().attachments.all()] == [b"2", b"3"]
    assert post("Hi", files=[link_to(other.attachments.get())]).status_code == 400
    assert post("New", id="m2", files=[link_to(kept)]).status_code == 400


def test_a_message_that_began_no_turn_cannot_be_edited(post, chat):
    added = agentkit.add_message(chat, "Added", role="user")
    agentkit.send(chat, "Hi")
    agentkit.send(chat, "Steer", if_busy="steer")
    drain()
    steered = chat.messages.filter(role="user").last()

    for message in (added, steered):
        assert refusal(post("Changed", id=message.pk)) == (409, "not_editable")
        assert post(message.text, id=message.pk).status_code == 200
    assert standing() == ["Hi", "Steer"]


def test_an_edit_counts_against_the_throttle(post, ask, configure):
    ask("Hi")
    configure(MAX_TURNS_A_MINUTE=0)

    assert refusal(post("Hello")) == (429, "too_many_turns")


def test_the_pages_of_a_history_leave_out_what_was_withdrawn(ask, api, chat, kind):
    for text, message_id in (("One", "m1"), ("Two", "m2"), ("Three", "m3"), ("Second", "m2")):
        ask(text, id=message_id)

    newest = api.get(f"/api/{kind}/{chat.pk}/messages/?limit=1")
    earlier = api.get(newest["Link"].partition(">")[0][1:])

    asked = [each for each in earlier.json() + newest.json() if each["role"] == "user"]
    assert [each.get("content") or each["parts"][0]["text"] for each in asked] == ["One", "Second"]
    assert "Link" not in earlier


def test_without_allow_edits_an_edit_made_in_python_is_followed(post, ask, agent, chat, model):
    agent()
    model.will("Old.", "Later.", "New.")
    ask("One")
    ask("Two", id="m2")
    first, second = chat.turns.all()
    agentkit.send(chat, "First", replaces=first)

    for message_id in ("m1", first.messages.first().pk, f"{first.pk}-input"):
        assert "New." in ask("One", id=message_id, **REGENERATE)
    for message_id in ("m2", second.messages.first().pk, f"{second.pk}-input"):
        assert refusal(post("Two", id=message_id)) == (409, "withdrawn")
    assert Turn.objects.count() == 3


def test_without_allow_edits_a_turn_is_looked_up_only_by_send(post, agent):
    agent()
    with CaptureQueriesContext(connection) as queries:
        post("Hi", forwardedProps={"replaces": "m0"}, **REGENERATE)

    assert sum('idempotency_digest" = ' in each["sql"].replace("`", '"') for each in queries) == 1
    assert Turn.objects.get().engine_options.client_run is None


@only_ai_sdk
def test_an_edit_that_changes_nothing_still_drops_the_later_messages(ask):
    ask("Hi")
    ask("Hello", messageId="m1")
    ask("More", id="m2")
    ask("Hello", messageId="m1")

    assert standing() == ["Hello"]


@only_ai_sdk
def test_a_regenerate_keeps_files_that_the_page_leaves_out(ask):
    ask("Hi", files=[inline(b"1")])
    ask("Hi", **REGENERATE)

    assert Attachment.objects.get(turn__withdrawn_by=None).read() == b"1"
    assert Turn.objects.count() == 2


@only_ai_sdk
def test_a_tools_result_for_a_withdrawn_turn_is_refused(post, ask, model):
    model.will(call("locate"))
    ask("Hi")
    result = {"toolCallId": ToolExecution.objects.get().pk, "state": "output-available", "output": "Oslo"}
    ask("Hello")

    assert refusal(post("Hi", after=[{"role": "assistant", "parts": [result]}])) == (409, "withdrawn")


@only_ag_ui
def test_a_late_copy_of_a_run_does_not_undo_an_edit(ask):
    ask("Hi", runId="a")
    ask("Hello")
    ask("Hi", runId="a")

    assert standing() == ["Hello"]


@only_ag_ui
def test_a_turn_under_way_is_rejoined_unless_the_run_says_that_it_replaces_it(ask, model):
    model.will(call("confirm"))
    ask("Hi")
    ask("Hi")
    assert Turn.objects.count() == 1

    ask("Hi", forwardedProps={"replaces": "m1"})
    assert Turn.objects.count() == 2


@only_ag_ui
def test_an_approval_that_comes_with_an_edit_runs_nothing(ask, model):
    model.will(call("confirm"))
    ask("Hi")
    waiting = ToolExecution.objects.get()
    ask("Hello", resume=[{"interruptId": waiting.pk, "status": "resolved", "payload": {"approved": True}}])

    assert standing() == ["Hello"]
    assert fresh(waiting).status == "cancelled"
    assert Effect.objects.count() == 0


@only_ag_ui
def test_a_message_that_a_person_is_to_answer_is_not_regenerated(ask, chat, clerk):
    agentkit.take_over(chat, by=clerk)
    ask("Hello?")
    ask("Hello?")

    assert Turn.objects.count() == 1


@only_ag_ui
def test_a_new_id_withdraws_only_what_it_says_that_it_replaces(post, ask):
    ask("One")
    ask("Two", id="m2")
    for _ in range(2):
        ask("Second", id="m3", runId="a", forwardedProps={"replaces": "m2"})
    ask("Three", id="m4", forwardedProps={"replaces": "never sent"})

    assert standing() == ["One", "Second", "Three"]
    assert Turn.objects.count() == 4
    for replaces in (7, "", [], "x" * 201, "m1"):
        assert post("Three", id="m4", forwardedProps={"replaces": replaces}).status_code == 400, replaces
