import json
from datetime import timedelta
from io import StringIO

import pytest
from django.apps import apps
from django.core.files.base import ContentFile
from django.core.management import call_command
from django.db.models import F
from django.db.models.deletion import Collector

import agentkit
from agentkit import Agent, ToolContext, groups, tool
from agentkit.exceptions import InvalidInput
from agentkit.models import Conversation, ModelCall, SpendingCounter
from agentkit.toolkits import Memory, TaskBoard
from tests.conftest import person
from tests.project.desk.models import Effect
from tests.support.helpers import drain, in_thread
from tests.support.provider import call


def rows_left():
    return {
        model.__name__
        for model in apps.get_app_config("agentkit").get_models()
        if not model._meta.proxy and model.objects.exists()
    }


@pytest.fixture
def history(agent, model, owner, chat, configure):
    configure(
        PRICES={"fake:m": {"input": "1", "output": "1"}},
        SPENDING_CAPS=[{"PER": "owner", "PERIOD": "day", "LIMIT": "9"}],
    )
    agent(tool(lambda: "PRIVATE", name="vault", private=True), sub_agents=[Agent(name="helper")])
    model.will([call("vault"), call("helper", task="the task")], "the child's answer", "the answer")
    agentkit.run(chat, "the question", files=[ContentFile(b"abc", "a.txt")])
    agentkit.add_message(chat, "INTERNAL", internal=True)
    Memory(owner=owner).set("key", "the memory")
    TaskBoard("work", owner=owner).mutate(lambda state: state.create("the chore"))
    agentkit.run(groups.create(["helper"], description="the group", by=owner), "hi", owner=owner)


def test_an_export_has_all_of_an_owners_data_and_nobody_elses(history, owner):
    agentkit.run("bot", "SOMEONE ELSE", owner=person("other"))
    text = json.dumps(agentkit.export(owner))
    theirs = [
        "the question",
        "the task",
        "the child's answer",
        "the answer",
        "YWJj",
        "the memory",
        "the chore",
        "the group",
    ]
    assert [words for words in [*theirs, "SOMEONE ELSE", "PRIVATE", "INTERNAL"] if words in text] == theirs
    assert all(words in json.dumps(agentkit.export(owner, include_hidden=True)) for words in ("PRIVATE", "INTERNAL"))


def test_deleting_an_owner_leaves_only_anonymous_spending(history, owner):
    spent = SpendingCounter.objects.get().spent
    owner.delete()
    assert rows_left() == {"ModelCall", "SpendingCounter"}
    assert SpendingCounter.objects.get().spent == spent
    assert set(ModelCall.objects.values_list("owner", "turn", "snapshot", "error_detail")) == {(None, None, None, "")}


@pytest.mark.parametrize("when", ["tool", "model call"])
@pytest.mark.parametrize("what", ["owner", "conversation"])
def test_deleting_in_the_middle_of_a_turn_stops_its_worker(agent, model, chat, owner, when, what):
    def delete():
        in_thread((owner if what == "owner" else Conversation.objects.all()).delete).result(10)
        return "gone"

    def act(ctx: ToolContext):
        return delete()

    agent(tool(act))
    model.will(call("act") if when == "tool" else lambda prompt: delete())
    agentkit.send(chat, "one")
    agentkit.send(chat, "two")
    drain()
    assert rows_left() == {"ModelCall"}
    assert len(model.prompts) == 1
    assert ModelCall.objects.get().status != "running"


def test_rows_written_after_django_has_listed_them_are_deleted_too(chat, owner):
    agentkit.send(chat, "hi")
    collector = Collector("default")
    collector.collect([owner])
    drain()
    Memory(owner=owner).set("late", 1)
    collector.delete()
    assert rows_left() == {"ModelCall"}


def test_pruning_goes_in_batches_and_spares_the_recent_and_the_unfinished(history, chat, monkeypatch):
    monkeypatch.setattr("agentkit.management.commands.prune_conversations.BATCH", 1)
    unfinished = agentkit.send(agentkit.start("bot"), "hi").conversation
    Conversation.objects.update(updated_at=F("updated_at") - timedelta(days=31))
    recent = agentkit.start("bot")

    def prune(*options):
        call_command("prune_conversations", "--older-than", "30", *options, stdout=(out := StringIO()))
        return out.getvalue()

    assert prune("--dry-run") == "Dry run: 2 conversations would be deleted.\n"
    assert prune() == "1 of 2\n2 of 2\nDeleted 2 conversations.\n"
    assert set(Conversation.objects.all()) == {unfinished, recent}


def test_a_conversation_that_the_project_protects_is_kept_whole_and_the_rest_are_pruned(chat, api):
    turn = agentkit.run(chat, "hi")
    other = agentkit.start("bot")
    Effect.objects.create(conversation=chat)

    response = api.delete(f"/api/conversations/{chat.pk}/")
    call_command("prune_conversations", "--older-than", "0", stdout=(out := StringIO()))

    assert response.status_code == 409
    assert response.json()["code"] == "protected"
    assert f"Kept {chat.pk}" in out.getvalue()
    assert other.pk not in out.getvalue()
    assert list(Conversation.objects.all()) == [chat]
    assert turn.messages.count() == 2


def test_only_a_user_can_be_exported(chat):
    for owner in (chat, None, type(chat.owner)()):
        with pytest.raises(InvalidInput, match="must be a saved user"):
            agentkit.export(owner)
