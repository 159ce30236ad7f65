"""Which chunks each version of a chat client is sent. tests/clients has the pinned versions themselves."""

import pytest

import agentkit
from agentkit.models import Turn
from tests.streaming.streams import chunks_of
from tests.support.provider import Reply


@pytest.mark.slow
@pytest.mark.parametrize(
    ("headers", "is_live"),
    [
        ({}, True),
        ({"X-AI-SDK-Version": "7"}, True),
        ({"X-AI-SDK-Version": "7.0.70", "User-Agent": "ai-sdk/5.0.100"}, True),
        ({"X-AI-SDK-Version": "8.0.0-beta.1"}, True),
        ({"User-Agent": "ai-sdk/provider-utils/3.0.0"}, True),
        ({"X-AI-SDK-Version": "7.0.69"}, False),
        ({"User-Agent": "ai-sdk/6.0.0 runtime/node.js/20"}, False),
    ],
    ids=str,
)
def test_a_draft_goes_only_to_a_version_that_can_drop_it(api, chat, model, gate, work, join, headers, is_live):
    model.will(Reply(["Never ", "finished"], before={1: gate}))
    turn = agentkit.send(chat, "Hi")
    work()
    join(turn).until_text("Never ")
    chunks = chunks_of(api.get(f"/api/ai-sdk/{chat.pk}/stream", headers=headers))
    types = [next(chunks)["type"], next(chunks)["type"]]  # the second comes in one batch with the draft
    agentkit.cancel(turn)
    types += [chunk["type"] for chunk in chunks]

    assert ("text-delta" in types) == is_live
    assert ("reset-step" in types) == is_live
    assert types[-1] == "abort"


def test_early_releases_of_version_5_get_no_finish_reason(api, chat):
    agentkit.run(chat, "Hi")
    for version, reason in {"5": None, "5.0.91": None, "5.0.92": "stop", "6": "stop", "": "stop"}.items():
        response = api.post("/api/ai-sdk/", {"id": chat.pk, "messages": []}, headers={"X-AI-SDK-Version": version})
        assert list(chunks_of(response))[-1].get("finishReason") == reason, version


def test_the_setting_stands_for_a_client_that_states_no_version(api, chat, configure):
    configure(AI_SDK_VERSION="5")
    agentkit.run(chat, "Hi")
    for headers, reason in [({}, None), ({"X-AI-SDK-Version": "7"}, "stop")]:
        response = api.post("/api/ai-sdk/", {"id": chat.pk, "messages": []}, headers=headers)
        assert list(chunks_of(response))[-1].get("finishReason") == reason


def test_a_version_that_is_none_is_refused_before_a_turn_starts(api, chat):
    body = {"id": chat.pk, "messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}]}
    response = api.post("/api/ai-sdk/", body, headers={"X-AI-SDK-Version": "latest"})

    assert "such as 5" in response.json()["X-AI-SDK-Version"][0]
    assert Turn.objects.count() == 0


def test_only_an_ag_ui_client_from_before_1_0_is_not_told_the_outcome_of_a_cancel(api, chat):
    agentkit.cancel(agentkit.send(chat, "Hi"))

    def outcome(**fields):
        response = api.post("/api/ag-ui/", {"threadId": chat.pk, "runId": "r", "messages": [], **fields})
        return list(chunks_of(response))[-1].get("outcome")

    assert outcome() == {"type": "cancelled"}
    assert outcome(forwardedProps={}, protocolVersion="1.0") == {"type": "cancelled"}
    assert outcome(forwardedProps={}) is None
