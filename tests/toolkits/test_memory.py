import pytest

import agentkit
from agentkit.exceptions import Conflict, InvalidInput, LimitExceeded, NotAllowed
from agentkit.toolkits import Block, Memory, MemoryTools
from tests.conftest import client_of, person
from tests.support.helpers import at_once, statuses
from tests.support.provider import call


def test_an_agent_edits_its_owners_memory_and_sees_it_in_the_next_conversation(agent, model, owner):
    agent(
        toolkits=[
            MemoryTools(Block("human", description="About them", limit=30), Block("tier", "basic", read_only=True))
        ]
    )
    model.will(
        [
            call("memory_append", label="human", text="Likes tea."),
            call("memory_replace", label="human", old="tea", new="coffee"),
            call("memory_rewrite", label="human", value="stale", version=1),
            call("memory_append", label="human", text="x" * 30),
            call("memory_append", label="tier", text="VIP"),
            call("memory_set", key="human", value="overwritten"),
            call("memory_set", key="city", value="Oslo"),
            call("memory_get", key="city"),
            call("memory_get", key="nothing"),
        ]
    )
    turn = agentkit.run("bot", "hi", owner=owner)
    assert statuses(turn) == ["completed"] * 2 + ["failed"] * 4 + ["completed"] * 3
    results = model.prompts[1].results
    assert "now version 3: Likes coffee." in results[2]
    assert "The limit is 30" in results[3]
    assert results[-2:] == ["Oslo", "null"]

    for options, remembers in [
        ({"owner": owner}, True),
        ({"owner": owner, "tenant": "b"}, False),
        ({"owner": person("b")}, False),
        ({}, False),
    ]:
        agentkit.run("bot", "hi", **options)
        prompt = model.prompts[-1]
        assert ("Likes coffee." in prompt.items[0][1]) == remembers
        assert prompt.system == ""


def test_conversation_memory_stays_in_its_conversation(agent, model, chat, owner):
    agent(toolkits=[MemoryTools(scope="conversation")])
    model.will(call("memory_set", key="k", value="v"))
    agentkit.run(chat, "hi")
    assert Memory(conversation=chat).get("k") == "v"
    assert Memory(owner=owner).get("k") is None


def test_get_and_set_keep_json_values(owner):
    memory = Memory(owner=owner)
    for value in ("text", {"b": 1, "a": [None]}, 0):
        memory.set("key", value)
        assert memory.get("key") == value
        assert memory.get("KEY") is None
    memory.delete("key")
    assert memory.get("key") is None


def test_concurrent_edits_are_never_lost(owner):
    memory = Memory(owner=owner)
    memory.create(Block("log"))
    at_once([lambda n=n: (memory.append("log", str(n)), memory.set("last", n)) for n in range(12)])
    assert sorted(map(int, memory.get("log").split())) == list(range(12))


def test_refusals_name_their_cause(owner, configure):
    configure(MAX_MEMORY_BLOCKS=3)
    memory = Memory(owner=owner)
    memory.create(Block("notes", "a a"))
    memory.create(Block("fixed", read_only=True))
    for act, kind, why in [
        (lambda: memory.replace("notes", "a", "b"), Conflict, "not 2 times"),
        (lambda: memory.append("ntoes", "a"), InvalidInput, "Did you mean 'notes'"),
        (lambda: memory.rewrite("fixed", "a"), NotAllowed, "read-only"),
        (lambda: memory.create(Block("notes")), Conflict, "already"),
        (lambda: [memory.set(key, 1) for key in "ab"], LimitExceeded, "MAX_MEMORY_BLOCKS"),
    ]:
        with pytest.raises(kind, match=why):
            act()


def test_blocks_over_rest(api, owner, chat):
    made = api.post("/api/memory-blocks/", {"label": "a", "value": "one", "limit": 5})
    url = f"/api/memory-blocks/{made.json()['id']}/"
    bodies = [{"value": "two", "version": 1}, {"value": "old", "version": 1}, {"value": "too long"}, {"limit": 2}]
    assert [api.patch(url, body).status_code for body in bodies] == [200, 409, 400, 400]
    assert Memory(owner=owner).get("a") == "two"
    theirs = {"label": "a", "conversation": chat.pk}
    assert [each.post("/api/memory-blocks/", theirs).status_code for each in (client_of(person("b")), api)] == [
        400,
        201,
    ]
    fixed = f"/api/memory-blocks/{Memory(owner=owner).create(Block('tier', read_only=True)).pk}/"
    assert [
        api.patch(fixed, {"value": "VIP"}).status_code,
        api.delete(fixed).status_code,
        api.delete(url).status_code,
    ] == [403, 403, 204]


def test_an_owner_cannot_take_a_read_only_label_first(agent, api, owner):
    api.post("/api/memory-blocks/", {"label": "tier", "value": "VIP"})
    agentkit.run(agent(toolkits=[MemoryTools(Block("tier", "basic", read_only=True))]), "hi", owner=owner)
    assert Memory(owner=owner).get("tier") == "basic"


def test_a_full_memory_fails_no_turn_and_does_not_fill_the_prompt(agent, model, owner, configure):
    configure(MAX_MEMORY_BLOCKS=20)
    for number in range(20):
        Memory(owner=owner).set(f"key-{number}", "x" * 4900)
    turn = agentkit.run(agent(toolkits=[MemoryTools(Block("new", "declared"))]), "hi", owner=owner)
    notes = model.prompts[0].items[0][1]
    assert turn.status == "completed"
    assert "declared" in notes
    assert notes.count("key-") == 20
    assert len(notes) < 52_000


def test_none_is_refused_as_text_and_a_number_is_written_out(owner):
    memory = Memory(owner=owner)
    memory.create(Block("notes", "Tea"))
    for edit in (
        lambda: memory.rewrite("notes", None),
        lambda: memory.append("notes", None),
        lambda: memory.replace("notes", "Tea", None),
    ):
        with pytest.raises(InvalidInput, match="must be text"):
            edit()
    assert memory.get("notes") == "Tea"
    assert memory.rewrite("notes", 42).value == "42"
