"""Photos, sent through the official clients, which go on to post them with every later message."""

import base64
import json

import pytest

from agentkit.models import Attachment, ToolExecution, Turn
from tests.clients.official import only_ag_ui
from tests.support.provider import Reply, call

pytestmark = [pytest.mark.services, pytest.mark.usefixtures("shared_storage")]

MB = 1_000_000


def photo(size, fill=b"a"):
    return b"\x89PNG\r\n\x1a\n" + fill * size


def binary(data, **fields):
    return {"type": "binary", "mimeType": "image/png", "data": base64.b64encode(data).decode(), **fields}


def times_seen(model, data):
    return json.dumps(model.prompts[-1].body).count(base64.b64encode(data).decode())


def test_a_chat_goes_on_after_two_photos_and_a_refused_file(client, model):
    first = photo(MB)
    second = photo(MB, b"b")
    client.do("send", [client.file(first, "a.png")]).finish()
    client.do("send", [client.file(second, "b.png")]).finish()
    client.do("send", [client.file(bytes(100), "zeros.bin")]).until(lambda: client.state["finished"] == 3)
    (refusal,) = client.state["errors"]
    assert "zeros.bin" in refusal

    assert client.do("send", "And?").finish([refusal])[-2:] == [("user", "And?"), ("assistant", "Done.")]
    assert [times_seen(model, first), times_seen(model, second)] == [1, 1]
    assert Turn.objects.count() == 3


def test_a_client_that_posts_only_its_newest_message_keeps_its_history(client, model, gate, until_drafted):
    client.do("postOnlyTheNewest").do("send", "One").finish()
    client.sees_drafts &= client.kind == "ai-sdk"
    model.will(Reply(["Wrong ", "start", "!"], before={1: gate, 2: "cut"}), "Right.")
    client.do("send", "Two")
    until_drafted("Wrong ")
    gate.set()

    shown = client.finish()
    assert shown == [("user", "One"), ("assistant", "Done."), ("user", "Two"), ("assistant", "Right.")]
    assert model.prompts[-1].items == shown[:3]


@only_ag_ui
def test_a_picture_in_the_older_form_or_in_both_reaches_the_model_once(client, model):
    older = photo(30)
    both = photo(30, b"b")
    unnamed = {**client.file(both, ""), "metadata": {}}
    client.do("send", [binary(older, filename="older.png"), unnamed, binary(both, filename="both.png")]).finish()

    assert [times_seen(model, older), times_seen(model, both)] == [1, 1]
    assert sorted(Attachment.objects.values_list("name", flat=True)) == ["both.png", "older.png"]


@only_ag_ui
def test_a_reset_leaves_the_client_its_photos(client, model, gate):
    client.do("send", [client.file(photo(2 * MB), "a.png")]).finish()
    before = client.shown
    model.will(Reply(["Wrong ", "start", "!"], before={1: gate, 2: "cut"}), "Right.")
    client.do("send", "And?").until_shown("assistant", "Wrong ")
    gate.set()

    assert client.finish() == [*before, ("user", "And?"), ("assistant", "Right.")]


@pytest.mark.parametrize("client", ["ag-ui"], indirect=True)
def test_a_history_too_large_for_a_snapshot_survives_a_reset_an_interrupt_and_a_replay(
    client, model, gate, until_drafted
):
    client.do("send", [client.file(photo(3 * MB, fill), "a.png") for fill in (b"a", b"b", b"c")]).finish()
    before = client.shown
    client.sees_drafts = False
    wrong = Reply(["Wrong ", "start", "!"], before={1: gate, 2: "cut"})
    model.will(wrong, Reply(["Sure?"], [call("confirm", note="A1")], reasoning="Hm."))
    client.do("send", "And?")
    until_drafted("Wrong ")
    gate.set()
    client.finish()
    assert [each["toolCallId"] for each in client.state["interrupts"]] == [ToolExecution.objects.get().pk]

    asked = [("reasoning", "Hm."), ("assistant", "Sure?"), ("call", "confirm", {"note": "A1"})]
    whole = [*before, ("user", "And?"), *asked, ("tool", "did A1"), ("assistant", "Done.")]
    assert client.do("answer", True).finish() == whole
    assert client.do("replay").finish() == whole
