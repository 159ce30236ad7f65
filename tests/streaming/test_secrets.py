"""What an owner must never see, in every format, while the turn runs and when it is replayed."""

import pytest

import agentkit
from agentkit import ToolError, tool
from tests.support.helpers import drain, fresh
from tests.support.provider import Call, Raw, Reply, call


@tool(effect="read", private=True)
def vault(key: str) -> str:
    """Open the vault."""
    if key.endswith("wrong"):
        raise ToolError(f"No such key: {key}")
    return "SECRET result"


@tool(effect="read")
def broken() -> str:
    """Go wrong."""
    raise RuntimeError("SECRET exception")


@pytest.fixture
def open_streams(api, chat):
    def open_streams(turn):
        return [
            api.get(f"/api/turns/{turn.pk}/events/"),
            api.post("/api/ag-ui/", {"threadId": chat.pk, "runId": "r", "messages": []}),
            api.post("/api/ai-sdk/", {"id": chat.pk, "messages": []}),
        ]

    return open_streams


def test_private_tools_instructions_tracebacks_and_a_providers_words_are_in_no_stream(agent, chat, model, open_streams):
    agent(vault, broken, instructions="SECRET instructions")
    calls = [call("vault", key="SECRET"), call("vault", key="SECRET wrong"), call("vault", key=["SECRET"])]
    model.will([*calls, Call("vault", '{"key": "SECRET'), call("broken")], Raw(400, {"error": {"message": "SECRET"}}))
    turn = agentkit.run(chat, "Hi")

    assert "SECRET" in turn.error_detail
    for text in [*(response.getvalue().decode() for response in open_streams(turn)), repr(list(agentkit.watch(turn)))]:
        assert "vault" in text
        assert turn.error["message"] in text
        assert "SECRET" not in text
        assert "Traceback" not in text


def test_text_that_an_output_check_rejects_is_in_no_stream(agent, chat, model, open_streams, work):
    agent(output_checks=[lambda ctx, text: "SECRET" not in text or "SECRET advice"])
    # Slowly enough for a draft to be stored and sent, if one were kept.
    model.will(Reply(["SECRET ", "answer"], reasoning="SECRET thought", delay=0.06), "A fine answer.")
    turn = agentkit.send(chat, "Hi")
    readers = [work(response.getvalue) for response in open_streams(turn)]
    drain()

    assert fresh(turn).output_text == "A fine answer."
    for text in [*(reader.result(60) for reader in readers), *(each.getvalue() for each in open_streams(turn))]:
        assert b"A fine answer." in text
        assert b"SECRET" not in text
