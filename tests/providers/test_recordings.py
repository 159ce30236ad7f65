"""Real providers' replies. They are not in this repository: RECORDINGS names their folder."""

import json
import os
from pathlib import Path

import pytest

import agentkit
from tests.support.provider import Raw

FOLDER = Path(os.environ.get("RECORDINGS") or Path(__file__).parents[3] / "shared" / "recordings")
FILES = sorted(FOLDER.glob("*.json"))
ALIASES = {"openai-chat": "chat", "openai-responses": "responses", "anthropic": "claude"}


def test_the_recordings_are_there():
    if not FILES and not os.environ.get("CI"):
        pytest.skip(f"no recordings in {FOLDER}")
    assert len(FILES) >= 60


@pytest.mark.parametrize("stream", [True, False], ids=["asked-to-stream", "not-asked"])
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_recording_reads_as_expected(path, stream, model, configure, agent):
    recording = json.loads(path.read_text())
    expect = recording["expect"]
    configure(MODEL_RETRIES=0, PROVIDERS=model.settings(STREAM=stream))
    model.will(Raw(recording["status"], recording["body"], {"Content-Type": recording["content_type"]}))

    turn = agentkit.run(agent(model=f"{ALIASES[recording['protocol']]}:m"), "hi")
    call = turn.model_calls.first()
    reply = turn.messages.filter(role="assistant").first()

    assert (call.error is not None) == expect["error"]
    assert (reply.text if reply else "") == expect["text"]
    assert [{"name": e.tool_name, "arguments": e.arguments} for e in turn.tool_executions.all()] == expect["tool_calls"]
    assert call.input_tokens == expect["input_tokens"]
    assert call.cached_input_tokens == expect["cached_input_tokens"]
    thinking = call.reasoning_tokens if recording["vendor"] == "gemini" else 0
    assert call.output_tokens == (expect["output_tokens"] and expect["output_tokens"] + thinking)
    # What was read can be sent back: the provider's checks run on this second turn.
    assert agentkit.run(turn.conversation, "and?").status == "completed"
