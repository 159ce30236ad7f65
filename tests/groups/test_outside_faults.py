"""Neither a project's manager nor a caller's metadata can leave a conversation stuck, or steer it."""

from dataclasses import fields

import pytest
from django.db import DataError, OperationalError

import agentkit
from agentkit import groups
from agentkit.groups import manager as managers
from agentkit.models import Conversation
from agentkit.models.engine_keys import EngineMetadata, TurnOptions
from agentkit.tasks import advance_turn
from tests.groups.stories import STORIES, group, said
from tests.support.helpers import assert_sound, drain, fresh, queued

# Every key that the engine reads from a message's metadata, or from a turn's options.
KEYS = [field.name for keys in (EngineMetadata, TurnOptions) for field in fields(keys)]
ODD_VALUES = {key: {"a": 1} for key in KEYS}
LIKELY_VALUES = {"unfinished": "refused", "sent_back": "unreadable_action", "covers": 99, "context": 99}


@pytest.fixture
def breaking(monkeypatch):
    """A group whose manager raises what a test then puts under the name of a method."""
    monkeypatch.setattr(managers, "_registered", {})
    errors = {}

    def reach(method):
        if method in errors:
            raise errors[method]

    @groups.register_manager
    class Breaking(groups.Manager):
        type = "breaking"

        def __init__(self, members, config):
            reach("constructor")
            super().__init__(members, config)

        def toolkit_for(self, agent):
            reach("toolkit_for")

        def next(self, meeting):
            reach("next")
            return groups.Finish() if meeting.speeches else groups.Speak("ann")

    return agentkit.start(groups.create(["ann"], manager_config={"manager_type": "breaking"})), errors


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "kind"),
    [
        *[("constructor", kind) for kind in (KeyError, DataError, OperationalError)],
        ("toolkit_for", KeyError),
        ("next", KeyError),
    ],
)
def test_a_manager_that_raises_fails_the_turn_which_can_then_be_retried(breaking, method, kind):
    chat, errors = breaking
    turn = agentkit.send(chat, "hi")
    errors[method] = kind("a bad deploy")
    drain()
    assert fresh(turn).error["code"] == "internal_error"
    assert "a bad deploy" in fresh(turn).error_detail

    errors.clear()
    agentkit.retry(turn)
    drain()
    assert fresh(turn).output_text == "ann here"


def test_a_constructor_that_starts_to_raise_while_a_speech_is_queued_fails_both_turns(breaking):
    chat, errors = breaking
    turn = agentkit.send(chat, "hi")
    advance_turn(*queued())
    errors["constructor"] = KeyError("a bad deploy")
    drain()
    assert turn.children.get().status == "failed"
    assert fresh(turn).status == "failed"
    assert_sound()


@pytest.mark.slow
@pytest.mark.parametrize("kind", STORIES)
def test_metadata_changes_nothing_that_a_group_does(cast, kind):
    config, parts, _ = STORIES[kind]
    cast.update(parts)

    def story(metadata):
        members = ["ann"] if "sleep" in kind else ["ann", "bob"]
        chat = agentkit.start(group(kind, members, **config), metadata=metadata)
        for role in ("user", "assistant"):
            agentkit.add_message(chat, "x", role=role, metadata=metadata)
            turn = agentkit.send(chat, "hi")
            drain()
            fresh(turn).raise_for_status()
        return sorted(said(chat))

    assert story(ODD_VALUES) == story({})


def test_metadata_cannot_pass_for_a_speech_that_is_about_to_be_recorded():
    turn = agentkit.send(chat := agentkit.start(group(members=["ann"])), "hi")
    advance_turn(*queued())
    agentkit.add_message(chat, "x", role="assistant", metadata={"speech": turn.children.get().pk})
    drain()
    assert said(chat)[-1] == "ann: ann here"


@pytest.mark.slow
@pytest.mark.parametrize("metadata", [ODD_VALUES, LIKELY_VALUES], ids=["odd", "likely"])
@pytest.mark.parametrize("tool_calling", ["native", "json"])
def test_metadata_from_any_verb_or_route_changes_no_prompt(agent, model, api, metadata, tool_calling):
    agent(tool_calling=tool_calling, context_window=400)
    model.default = '{"final": "Done."}'

    def prompts(metadata):
        model.prompts.clear()
        made = api.post("/api/conversations/", {"agent": "bot", "metadata": metadata}).json()
        assert api.patch(f"/api/conversations/{made['id']}/", {"metadata": metadata}).json()["metadata"] == metadata
        chat = Conversation.objects.get(pk=made["id"])
        for role in ("assistant", "user") * 3:
            agentkit.add_message(chat, "x" * 200, role=role, metadata=metadata)
        turn = agentkit.run(chat, "hi").raise_for_status()
        assert turn.messages.filter(kind="summary").exists()
        agentkit.add_message(chat, "y", role="assistant", metadata=metadata)
        agentkit.add_message(chat, "z", metadata=metadata)
        agentkit.run(chat, "again").raise_for_status()
        agentkit.run("bot", "hi", metadata=metadata).raise_for_status()
        return [prompt.body for prompt in model.prompts]

    assert prompts(metadata) == prompts({})
