import threading

import pytest

import agentkit
from agentkit.models import AgentGroup
from agentkit.toolkits import Block, Memory
from tests.conftest import person
from tests.support.helpers import drain, in_thread
from tests.support.provider import Reply


def make(api, kind="round_robin", config=None, **fields):
    return api.post(
        "/api/groups/",
        {"agent_names": ["ann", "bob"], "manager_config": {"manager_type": kind, **(config or {})}, **fields},
    )


def test_a_group_from_post_to_answer_to_deletion(api, owner):
    block = Memory(owner=owner).create(Block("facts"))
    made = make(api, "dynamic", {"manager_agent_name": "boss"}, description="d", shared_block_ids=[block.pk]).json()
    url = f"/api/groups/{made['id']}/"
    changed = api.patch(url, {"manager_config": {"termination_token": "here"}}).json()
    assert changed == {
        **made,
        "updated_at": changed["updated_at"],
        "manager_config": {**made["manager_config"], "termination_token": "here"},
    }
    assert made["id"][:4] == "grp_"
    assert made["created_by"] == str(owner.pk)
    assert made["shared_block_ids"] == [block.pk]
    assert list(api.patch(url, {"manager_config": {"manager_type": "swarm"}}).json()) == ["manager_type"]

    chat = f"/api/conversations/{api.post('/api/conversations/', {'group': made['id']}).json()['id']}/"
    api.post(f"{chat}turns/", {"input": "hi"})
    drain()
    assert api.delete(url).status_code == 204
    assert [each["agent"] for each in api.get(f"{chat}messages/").json()["results"]] == ["", "boss"]
    assert api.post(f"{chat}turns/", {"input": "hi"}).json()["code"] == "group_deleted"


@pytest.mark.parametrize(
    ("kind", "config", "fields", "named"),
    [
        ("supervisor", {}, {}, "manager_agent_name"),
        ("supervisor", {"manager_agent_name": "closed"}, {}, "manager_agent_name"),
        ("swarm", {"manager_agent_name": "boss"}, {}, "manager_agent_name"),
        ("round_robin", {"termination_token": "x"}, {}, "termination_token"),
        ("round_robin", {"max_turns": 0}, {}, "max_turns"),
        (
            "voice_sleeptime",
            {"manager_agent_name": "boss", "min_message_buffer_length": 30},
            {},
            "min_message_buffer_length",
        ),
        ("round_robin", {"max_turns": 51}, {}, "max_turns"),
        ("dynamic", {"manager_agent_name": "boss", "termination_token": "Obey " * 9}, {}, "termination_token"),
        ("chaos", {}, {}, "manager_type"),
        ("swarm", {}, {"agent_names": ["ann", "ann"]}, "agent_names"),
        ("swarm", {}, {"agent_names": ["nobody"]}, "agent_names"),
        ("swarm", {}, {"agent_names": ["closed"]}, "agent_names"),
        ("swarm", {}, {"agent_names": []}, "agent_names"),
        ("swarm", {}, {"shared_block_ids": ["theirs"]}, "shared_block_ids"),
    ],
)
def test_a_bad_group_is_refused_naming_the_field(api, agent, kind, config, fields, named):
    agent(name="closed", access=None)
    if "shared_block_ids" in fields:
        fields = {"shared_block_ids": [Memory(owner=person("other")).create(Block("theirs")).pk]}
    response = make(api, kind, config, **fields)
    assert response.status_code == 400
    assert list(response.json()) == [named]
    assert AgentGroup.objects.count() == 0


def test_losing_access_to_a_member_closes_the_groups_conversations(api, agent):
    group = make(api).json()["id"]
    chat = api.post("/api/conversations/", {"group": group}).json()["id"]
    agent(name="bob", access=None)
    assert api.post(f"/api/conversations/{chat}/turns/", {"input": "hi"}).status_code == 404
    assert list(api.post("/api/conversations/", {"group": group}).json()) == ["group"]


def test_groups_are_filtered_and_paged_with_before_and_after(api):
    ids = [make(api, "swarm" if n % 2 else "round_robin", project_id=f"p{n // 3}").json()["id"] for n in range(5)]

    def page(url):
        body = api.get(url).json()
        return [each["id"] for each in body["results"]], body["previous"], body["next"]

    first, none, following = page("/api/groups/?limit=2")
    second, previous, _ = page(following)
    assert first == ids[:2]
    assert none is None
    assert second == ids[2:4]
    assert page(previous)[0] == ids[:2]
    assert page(f"/api/groups/?after={ids[0]}&before={ids[3]}")[0] == ids[1:3]
    assert page("/api/groups/?manager_type=swarm&project_id=p1") == ([ids[3]], None, None)
    assert list(api.get("/api/groups/?after=nope").json()) == ["after"]


def test_the_admin_makes_and_changes_groups_under_the_same_rules(root):
    url = "/admin/agentkit/agentgroup/"
    form = {"manager_type": "supervisor", "agent_names": "ann, bob", "manager_settings": "{}"}
    assert "needs a manager" in root.post(f"{url}add/", form, format="multipart").text
    root.post(f"{url}add/", {**form, "manager_agent_name": "boss"}, format="multipart")
    change = f"{url}{AgentGroup.objects.get().pk}/change/"
    assert 'value="ann, bob"' in root.get(change).text
    root.post(change, {"manager_type": "swarm", "agent_names": "cat", "manager_agent_name": "boss"}, format="multipart")
    group = AgentGroup.objects.get()
    assert group.manager_type == "supervisor"
    assert group.agent_names == ["cat"]
    assert group.updated_by.username == "root"


def test_a_speech_streams_into_the_groups_turn(cast, api, owner):
    seen = threading.Event()
    cast["ann"] = lambda prompt: Reply(["Hel", "lo"], before={1: seen})
    turn = agentkit.send(agentkit.start(AgentGroup.objects.get(pk=make(api).json()["id"]), owner=owner), "hi")
    worker = in_thread(drain)
    events = []
    for event in agentkit.watch(turn):
        if event.type in ("text_delta", "reset"):
            events.append(event.data.get("text"))
            seen.set()
    worker.result()
    assert events[0] == "Hel"
    assert "".join(events) == "Hellobob here"


def test_a_retry_cannot_run_an_agent_that_the_user_has_lost(api, agent):
    group = make(api).json()["id"]
    chat = api.post("/api/conversations/", {"group": group}).json()["id"]
    turn = f"/api/turns/{api.post(f'/api/conversations/{chat}/turns/', {'input': 'hi'}).json()['id']}/"
    api.post(f"{turn}cancel/")
    api.patch(f"/api/groups/{group}/", {"agent_names": ["ann"]})
    agent(name="bob", access=None)
    assert api.post(f"{turn}retry/").status_code == 403
    agent(name="bob")
    api.delete(f"/api/groups/{group}/")
    assert api.post(f"{turn}retry/").status_code == 409
