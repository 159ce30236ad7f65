import pytest

import agentkit
from agentkit import groups
from agentkit.models import AgentGroup, Board, BoardTask, MemoryBlock
from tests.admin.pages import post, url
from tests.conftest import client_of, person
from tests.support.helpers import fresh

FORM = {"manager_type": "swarm", "agent_names": "bot, worker"}


def block(label, **fields):
    return MemoryBlock.objects.create(label=label, scope=label, limit=100, **fields)


@pytest.mark.parametrize("from_the_list", [False, True])
def test_a_group_is_deleted_with_its_tasks_and_memory_after_a_warning(from_the_list):
    group = groups.create(["bot"])
    conversation = agentkit.start(group)
    block("notes", group=group)
    BoardTask.objects.create(board=Board.objects.create(namespace=group.pk, group=group), number=1, subject="Pack")
    client = client_of(person("keeper", "view_agentgroup", "delete_agentgroup", is_staff=True))
    path = url(AgentGroup) if from_the_list else f"{url(AgentGroup)}{group.pk}/delete/"
    form = {"action": "delete_selected", "_selected_action": group.pk} if from_the_list else {}

    assert "1 conversation will lose its group" in post(client, path, **form).text
    assert AgentGroup.objects.exists()
    assert "will lose" not in post(client, path, post="yes", **form).text
    assert [model.objects.count() for model in (AgentGroup, MemoryBlock, BoardTask)] == [0, 0, 0]
    assert fresh(conversation).group is None


def test_the_form_explains_the_settings_keeps_the_apis_limit_and_reads_ids_with_spaces(root):
    add = f"{url(AgentGroup)}add/"
    assert "<code>termination_token</code>: the text that ends a turn (by default DONE!)." in root.get(add).text
    assert "max_turns: It can be at most 50" in post(root, add, **FORM, manager_settings='{"max_turns": 5000}').text
    assert not AgentGroup.objects.exists()

    blocks = [block("a"), block("b")]
    post(root, add, **FORM, manager_settings='{"max_turns": 50}', shared_blocks=f" {blocks[0].pk}, {blocks[1].pk},")
    assert list(AgentGroup.objects.get().shared_blocks.all()) == blocks


def test_a_group_that_code_gave_more_turns_can_still_be_edited_by_staff_who_may_not_view_users(owner):
    group = groups.create(["bot"], manager_config={"manager_type": "swarm", "max_turns": 200}, by=owner)
    client = client_of(person("editor", "change_agentgroup", is_staff=True))
    post(client, url(AgentGroup, group.pk), **FORM, manager_settings='{"max_turns": 200}')
    assert fresh(group).agent_names == ["bot", "worker"]
    assert fresh(group).created_by == owner
