"""What watchers see of a reply that middleware changes. The manual's own examples are run here."""

import json
import re
from dataclasses import replace

import pytest
from django.core.files.base import ContentFile

import agentkit
from agentkit import tool
from agentkit.blocks import text_block
from tests.streaming.streams import types, view
from tests.support.helpers import eventually, everything_stored
from tests.support.processes import ROOT
from tests.support.provider import Reply, call

ADDRESS = "jo.bloggs+shop@example.com"
CARD = "4111 1111 1111 1111"


@pytest.fixture
def manual():
    names = {}
    page = (ROOT / "docs/how-to/wrap-model-requests.md").read_text()
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, names)
    return names


def placeholders_in(prompt):
    return re.findall(r"PRIVATE_\w{12}", json.dumps(prompt.body))


def texts(events):
    return [data for kind, data in view(events) if kind == "text_delta"]


@pytest.mark.parametrize("provider", ["chat", "responses", "claude"])
def test_the_provider_gets_no_personal_data_and_nobody_else_a_placeholder(
    manual, agent, model, chat, join, work, gate, provider
):
    def write(to: str):
        return {"log": f"Sent:\n{to}"}

    def answer(prompt):
        placeholder = placeholders_in(prompt)[0]
        return Reply(["I wrote to ", placeholder[:5], placeholder[5:], "."], before={4: gate})

    agent(tool(write), middleware=[manual["mask_personal_data"]], model=f"{provider}:m")
    model.will(lambda prompt: call("write", to=placeholders_in(prompt)[0]), answer)
    turn = agentkit.send(chat, f"Write to {ADDRESS}.", files=[ContentFile(CARD, "card.txt")])
    stream = join(turn)
    work()
    stream.until_type("tool_result")
    eventually(lambda: len(model.prompts) == 2)
    gate.set()
    events = stream.to_end()

    assert texts(events) == [f"I wrote to {ADDRESS}."]
    assert "reset" not in types(events)
    assert turn.tool_executions.get().arguments == {"to": ADDRESS}
    assert "PRIVATE" not in repr(events) + everything_stored()
    sent = json.dumps([prompt.body for prompt in model.prompts])
    assert "example.com" not in sent
    assert CARD not in sent
    assert model.prompts[1].texts("user") == model.prompts[0].texts("user")


@pytest.mark.parametrize(("final", "resets"), [("Rude words.", 0), ("Kind words.", 1)])
def test_a_streamed_reply_is_taken_back_only_if_it_was_changed(agent, model, chat, join, work, gate, final, resets):
    agent(middleware=[lambda ctx, request, get_reply: replace(get_reply(request), blocks=[text_block(final)])])
    model.will(Reply(["Rude ", "words."], before={1: gate}))
    stream = join(agentkit.send(chat, "Hi"))
    work()
    stream.until_text("Rude ")
    gate.set()

    assert texts(stream.to_end()) == [final]
    assert types(stream.events).count("reset") == resets


def test_nothing_is_shown_of_a_reply_that_is_held_back(agent, model, chat, join, work):
    def holds(ctx, request, get_reply):
        return get_reply(request, stream=False)

    # The inner one asks for a stream, and the outer one has the last word.
    agent(middleware=[holds, lambda ctx, request, get_reply: get_reply(request)])
    model.will(Reply(["One ", "two ", "three."], delay=0.1))
    stream = join(agentkit.send(chat, "Hi"))
    work()
    assert [event.data["text"] for event in stream.to_end() if event.type == "text_delta"] == ["One two three."]


def test_the_manuals_cache_answers_the_same_owners_same_request(manual, agent, model, owner, staff):
    agent(middleware=[manual["remember_replies"]])
    model.will("First.", "Second.")
    answers = [agentkit.run("bot", "Hi", owner=user).output_text for user in (owner, owner, staff)]
    assert answers == ["First.", "First.", "Second."]
