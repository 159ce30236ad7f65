"""Edit and Regenerate, through the official clients."""

import pytest
from django.core.files.base import ContentFile

import agentkit
from agentkit.models import ToolExecution, Turn
from tests.clients import official
from tests.clients.live_server import in_this_process
from tests.clients.official import only_ag_ui, only_ai_sdk
from tests.clients.scripts import LOOK, confirm, locate, settled
from tests.project.desk.agents import TOOLS
from tests.project.desk.models import Effect
from tests.support.helpers import eventually, statuses
from tests.support.provider import Reply, call

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def site(django_db_setup):
    """In this process, so that it knows whether a test's agent allows edits."""
    with in_this_process() as url:
        yield url


@pytest.fixture(params=official.KINDS)
def client(request, node, site, agent, chat, headers, worker):
    agent(*TOOLS, confirm, locate, name="worker", allow_edits=True)
    return official.KINDS[request.param](node, site=site, conversation=chat.pk, headers=headers)


def exchange(question, answer):
    return [("user", question), ("assistant", answer)]


def test_a_refund_is_not_paid_again_on_regenerate(client, model):
    pay = call("atomic", note="refund A1")
    model.will(pay, "Refunded.", pay, "It was refunded already.")
    client.do("send", "Refund A1").finish()

    shown = client.do("regenerate", 0).finish()

    assert [item[0] for item in shown] == ["user", "call", "tool", "assistant"]
    assert shown[-1] == ("assistant", "It was refunded already.")
    assert statuses(Turn.objects.not_withdrawn().get()) == ["failed"]
    assert Effect.objects.count() == 1


def test_an_earlier_message_can_be_edited_twice_and_the_chat_goes_on(client, model):
    cut_off = Reply(["Wrong ", "start"], before={1: "cut"})
    model.will("One.", LOOK, "Two.", "Three.", "Second.", cut_off, "Third.", "Bye.")
    for text in ("1", "2", "3"):
        client.do("send", text).finish()
    first = exchange("1", "One.")

    assert client.do("edit", 1, "2b").finish() == first + exchange("2b", "Second.")
    assert client.do("edit", 1, "2c").finish() == first + exchange("2c", "Third.")
    shown = client.do("send", "4").finish()

    assert shown == first + exchange("2c", "Third.") + exchange("4", "Bye.")
    assert model.prompts[-1].items == shown[:-1]
    assert client.do("load").finish() == shown


def test_a_loaded_message_keeps_its_file_through_edits_and_a_regenerate(client, chat, model, http):
    model.will("One.", "Two.", "Three.", "Four.")
    settled(agentkit.send(chat, "Hi", files=[ContentFile(b"A1", name="order.txt")]))
    client.do("load").finish()

    assert client.do("edit", 0, "Hello").finish()[1:] == [("assistant", "Two.")]
    assert client.do("edit", 0, "Hey").finish()[1:] == [("assistant", "Three.")]
    assert client.do("regenerate", 0).finish()[1:] == [("assistant", "Four.")]

    turn = Turn.objects.not_withdrawn().get()
    assert turn.input == "Hey"
    assert [each.read() for each in turn.attachments.all()] == [b"A1"]
    assert http.get(client.links[0]).content == b"A1"


def test_a_client_side_tool_is_run_for_the_edited_turn(client, model):
    model.will("One.", call("locate"), "You are in Oslo.")
    client.do("send", "Hi").finish()

    shown = client.do("editAndRunTools", 0, "Where am I?", [{"output": {"city": "Oslo"}}]).finish()

    assert [item[0] for item in shown] == ["user", "call", "tool", "assistant"]
    assert shown[-1] == ("assistant", "You are in Oslo.")
    assert Turn.objects.count() == 2


@only_ag_ui
def test_an_edit_drops_an_interrupt_and_the_new_one_can_be_approved(client, model):
    model.will(call("confirm", note="A1"), call("confirm", note="B2"))
    client.do("send", "A1").finish()
    client.do("edit", 0, "B2").finish()

    shown = client.do("answer", True).finish()

    assert shown == [("user", "B2"), ("call", "confirm", {"note": "B2"}), ("tool", "did B2"), ("assistant", "Done.")]
    assert [each.note for each in Effect.objects.all()] == ["B2"]


@only_ai_sdk
def test_an_edit_drops_a_confirmation_and_the_new_one_can_be_approved(client, model, api):
    model.will(call("confirm", note="A1"), call("confirm", note="B2"))
    client.do("send", "A1").until(lambda: client.approvals == ["requested"])
    client.do("disconnect").finish()
    client.do("edit", 0, "B2")
    waiting = eventually(ToolExecution.objects.awaiting_decision().filter(turn__input="B2").first)
    api.post(f"/api/tool-executions/{waiting.pk}/approve/")

    shown = client.finish()

    assert shown == [("user", "B2"), ("call", "confirm", {"note": "B2"}), ("tool", "did B2"), ("assistant", "Done.")]
    assert [each.note for each in Effect.objects.all()] == ["B2"]


@only_ag_ui
def test_a_front_end_that_gives_an_edit_a_new_id_says_what_it_replaces(client, model):
    model.will("One.", "Two.", "Three.")
    client.do("send", "Hi").finish()

    assert client.do("editUnderNewId", 0, "Hello").finish() == exchange("Hello", "Two.")
    assert client.do("replay").finish() == exchange("Hello", "Two.")
    assert client.do("regenerate", 0).finish() == exchange("Hello", "Three.")
    assert model.prompts[-1].items == [("user", "Hello")]


def test_a_turn_that_ends_just_after_the_history_was_loaded_is_only_rejoined(client, chat, model, gate):
    model.will(Reply(["One."], before={0: gate}))
    turn = agentkit.send(chat, "Hi")
    client.do("load").finish()
    gate.set()
    settled(turn)

    assert client.do("onlyRejoin").finish() == exchange("Hi", "One.")
    assert Turn.objects.count() == 1


@pytest.mark.parametrize("client", ["ag-ui", "ai-7"], indirect=True)
def test_a_client_that_posts_only_the_newest_message_can_edit_and_regenerate(client, model):
    model.will("One.", "Two.", "Three.")
    client.do("postOnlyTheNewest").do("send", "Hi").finish()

    assert client.do("edit", 0, "Hello").finish() == exchange("Hello", "Two.")
    assert client.do("regenerate", 0).finish() == exchange("Hello", "Three.")


def test_without_allow_edits_a_regenerate_replays_and_an_edit_is_refused(client, agent, model):
    agent(name="worker")
    model.will("One.")
    client.do("send", "Hi").finish()

    assert client.do("regenerate", 0).finish() == exchange("Hi", "One.")
    client.do("edit", 0, "Hello").until(lambda: client.state["errors"])

    assert "idempotency" in client.state["errors"][0]
    assert Turn.objects.count() == 1
