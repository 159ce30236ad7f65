import json

import pytest

import agentkit
from agentkit import Approval, groups, tool
from agentkit.exceptions import Conflict, InvalidInput
from agentkit.models import BoardTask
from agentkit.toolkits import BoardTools, Task, TaskBoard
from tests.conftest import client_of
from tests.support.helpers import age, at_once, drain, sweep
from tests.support.provider import Raw, call


@pytest.fixture
def board(owner):
    board = TaskBoard("work", owner=owner)
    board.replace(
        [Task(id=1, subject="dig"), Task(id=2, subject="pour"), Task(id=3, subject="build", blocked_by=[1, 2])]
    )
    return board


def test_a_blocked_task_cannot_start_and_completing_one_reports_what_it_unblocked(board):
    assert board.load().get(1).blocks == (3,)
    with pytest.raises(Conflict, match=r"blocked by \[1, 2\]"):
        board.mutate(lambda state: state.claim(3, "me"))
    unblocked = [board.mutate(lambda state, id=id: state.update(id, status="completed")) for id in (1, 2)]
    assert [[task.id for task in each] for each in unblocked] == [[], [3]]
    assert board.mutate(lambda state: state.claim(3, "me")).status == "in_progress"


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"blocked_by": [9]}, "no task 9"),
        ({"blocks": [9]}, "no task 9"),
        ({"blocked_by": [1]}, "block itself"),
        ({"blocks": [1, 3]}, "block itself"),
        ({"blocked_by": [3]}, "cycle"),
        ({"status": "complete"}, "Did you mean 'completed'"),
        ({"subject": " "}, "empty"),
    ],
)
def test_a_mutation_that_raises_installs_nothing(board, change, why):
    before = board.capture()
    with pytest.raises(InvalidInput, match=why):
        board.mutate(lambda state: (state.create("extra"), state.update(1, **change)))
    assert board.capture() == before


def test_edges_can_be_set_from_either_end(board):
    board.mutate(lambda state: (state.create("survey", blocks=[1]), state.update(2, blocks=[])))
    assert [task.blocked_by for task in board.load()] == [(4,), (), (1,), ()]


def test_ids_are_never_reused_after_a_deletion_or_a_restore(board):
    snapshot = json.loads(json.dumps(board.capture()))
    board.mutate(lambda state: (state.delete(1), state.delete(state.create("four").id)))
    board.restore(snapshot)
    assert [(task.id, task.blocked_by) for task in board.load()] == [(1, ()), (2, ()), (3, (1, 2))]
    assert board.mutate(lambda state: state.create("five")).id == 5


def test_namespaces_owners_and_tenants_never_see_each_other(board, owner):
    others = [TaskBoard("Work", owner=owner), TaskBoard("work", owner=owner, tenant="b"), TaskBoard("work")]
    assert [len(other.load()) for other in others] == [0, 0, 0]


def test_of_twenty_concurrent_claims_one_wins(board):
    def claim(name):
        try:
            return board.mutate(lambda state: state.claim(1, name)).assignee
        except Conflict:
            return None

    (winner,) = filter(None, at_once([lambda n=n: claim(f"agent-{n}") for n in range(20)]))
    assert board.load().get(1).assignee == winner


def test_concurrent_first_writes_make_one_board():
    made = at_once([lambda: TaskBoard("new").mutate(lambda state: state.create("a")).id] * 8)
    assert sorted(made) == list(range(1, 9))


@pytest.mark.parametrize("ending", ["completed", "failed", "cancelled", "stale"])
def test_a_claim_is_released_unless_its_turn_completes(board, agent, model, chat, owner, ending):
    agent(tool(lambda: 1, name="wait", approval=Approval()), toolkits=[BoardTools("work")])
    model.will([call("task_claim", id=1), call("task_update", id=2, status="in_progress"), call("wait")])
    model.will(Raw(401) if ending == "failed" else "ok")
    turn = agentkit.run(chat, "hi")
    assert [task.assignee for task in board.load()] == ["bot", "bot", ""]
    agentkit.approve(turn.tool_executions.last(), by=owner)
    if ending == "cancelled":
        agentkit.cancel(turn)
    if ending == "stale":
        age()
        sweep("--no-resume")
    drain()
    held = ("in_progress", "bot") if ending == "completed" else ("pending", "")
    assert agentkit.wait_for(turn).status == ending
    assert [(task.status, task.assignee) for task in board.load()][:2] == [held] * 2


def test_the_tools_work_on_the_conversations_board_which_goes_with_it(agent, model, chat):
    agent(toolkits=[BoardTools()])
    made = [
        call("task_create", subject="a"),
        call("task_create", subject="b", blocked_by=[1]),
        call("task_claim", id=2),
    ]
    model.will([*made, call("task_update", id=1, status="completed"), call("task_get", id=2), call("task_list")])
    _, _, refused, completed, got, listed = agentkit.run(chat, "hi").tool_executions.all()
    assert "blocked by [1]" in refused.error["message"]
    assert completed.result["unblocked"] == [2]
    assert got.result["subject"] == "b"
    assert [task["waits_for"] for task in listed.result] == [[], []]
    chat.delete()
    assert not BoardTask.objects.exists()


def board_named_after(row, **scope):
    board = TaskBoard(row.pk, **scope)
    board.mutate(lambda state: state.create("chore"))
    return board


def test_a_board_named_after_someone_elses_group_outlives_it(api, staff):
    group = groups.create(["bot"], by=staff)
    agentkit.start(group, owner=staff)
    task = api.post("/api/board-tasks/", {"namespace": group.pk, "subject": "mine"}).json()
    assert client_of(staff).delete(f"/api/groups/{group.pk}/").status_code == 204
    assert api.get(f"/api/board-tasks/{task['id']}/").status_code == 200


def test_a_board_goes_with_a_group_that_its_owner_made_or_talks_to(owner, staff):
    group = groups.create(["bot"], by=staff)
    agentkit.start(group, owner=owner)
    agentkit.start(group)
    for user in (staff, owner, None):
        board_named_after(group, owner=user)
    group.delete()
    assert not BoardTask.objects.exists()


def test_a_board_outlives_the_group_and_the_conversation_of_another_tenant(owner):
    group = groups.create(["bot"], by=owner, tenant="a")
    conversation = agentkit.start(group, owner=owner, tenant="a")
    boards = [board_named_after(row, owner=owner, tenant="b") for row in (group, conversation)]
    conversation.delete()
    group.delete()
    assert [len(board.load()) for board in boards] == [1, 1]


def test_tasks_over_rest_and_in_the_admin(api, root):
    first = api.post("/api/board-tasks/", {"namespace": "n", "subject": "<b>a"}).json()
    second = api.post("/api/board-tasks/", {"namespace": "n", "subject": "b", "blocked_by": [1]}).json()
    assert api.post(f"/api/board-tasks/{second['id']}/claim/", {"assignee": "me"}).status_code == 409
    assert list(api.patch(f"/api/board-tasks/{first['id']}/", {"blocked_by": [2]}).json()) == ["blocked_by"]
    assert api.patch(f"/api/board-tasks/{first['id']}/", {"status": "completed"}).json()["unblocked"] == [2]
    assert [each["blocks"] for each in api.get("/api/board-tasks/?namespace=n").json()["results"]] == [[2], []]

    block = api.post("/api/memory-blocks/", {"label": "<b>a"}).json()
    for page in (
        "boardtask/",
        f"boardtask/{first['id']}/change/",
        "memoryblock/",
        f"memoryblock/{block['id']}/change/",
    ):
        assert "&lt;b&gt;a" in root.get(f"/admin/agentkit/{page}").text
    assert api.delete(f"/api/board-tasks/{first['id']}/").status_code == 204
    assert api.get(f"/api/board-tasks/{second['id']}/").json()["blocked_by"] == []
