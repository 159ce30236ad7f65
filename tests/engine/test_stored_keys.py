"""Workers of two releases share `Turn.options` and `Message.metadata` during a deploy."""

from dataclasses import fields

import agentkit
from agentkit import Agent, Budget
from agentkit.models import Turn
from agentkit.models.engine_keys import EngineMetadata, TurnOptions
from tests.support.helpers import drain, fresh
from tests.support.provider import call

RELEASED = {
    TurnOptions: """if_busy ledger files trace definition overflowed_at depth_left limits key position attempt heard
        speaks through""",
    EngineMetadata: "sent_back unfinished whole covers context read left_out round speech",
}


def test_no_released_key_is_renamed():
    for keys, names in RELEASED.items():
        assert {field.name for field in fields(keys)} >= set(names.split())


def test_a_turn_and_its_child_store_only_the_keys_that_they_have(agent, model, chat):
    agent(sub_agents=[Agent(name="helper", description="Helps.")], budget=Budget(depth=2, tokens=9000))
    model.will(call("helper", task="A"), "Helped.", "Done.")
    turn = agentkit.run(chat, "hi")
    assert turn.options == {"if_busy": "queue"}
    limit = {"turn": turn.pk, "tokens": 9000, "cost": None}
    assert turn.children.get().options == {"ledger": "", "depth_left": 1, "limits": [limit]}


def test_a_key_of_a_newer_release_is_passed_over_and_kept(chat):
    turn = agentkit.send(chat, "hi")
    Turn.objects.update(options={"if_busy": "queue", "newer": 1})
    fresh(turn).add_options(TurnOptions(through=0))
    drain()
    turn = fresh(turn)
    assert turn.status == "completed"
    assert turn.options == {"if_busy": "queue", "newer": 1, "through": 0}
