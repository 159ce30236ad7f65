"""Files and sources in a stream. tests/clients has them with the official clients."""

import agentkit
from agentkit import groups, reasoning, tool
from agentkit.models import Attachment
from tests.streaming.streams import types
from tests.support.background import asks_for
from tests.support.files import CSV, chart, export
from tests.support.helpers import drain
from tests.support.provider import call


def outputs(events):
    return [event.data for event in events if event.type == "tool_output"]


def test_they_follow_the_result_and_are_not_repeated_after_a_rejoin(agent, model, chat, join):
    agent(tool(export, effect="read"))
    model.will(call("export"))
    turn = agentkit.run(chat, "Go.")
    events = join(turn).to_end()

    execution = turn.tool_executions.get()
    place = types(events).index("tool_output")
    assert events[place - 1].type == "tool_result"
    assert outputs(events) == [
        {"id": execution.pk, "name": "export", "files": execution.files, "sources": execution.sources}
    ]
    assert outputs(join(turn, events[place - 1].id).to_end()) == outputs(events)
    assert outputs(join(turn, events[place].id).to_end()) == []


def test_a_sub_agents_come_in_the_stream_at_the_top(agent, model, chat, join, api):
    agent(sub_agents=[agent(tool(export, effect="read"), name="clerk")])
    model.will(call("clerk", task="Export."), call("export"))
    (output,) = outputs(join(agentkit.run(chat, "Go.")).to_end())
    assert api.get(f"/api/attachments/{output['files'][0]['id']}/").getvalue() == CSV


def test_a_background_calls_come_with_its_outcome(agent, model, chat, join, api):
    agent(tool(chart, effect="read", background=True))
    model.default = asks_for(call("chart"))
    model.will(model.default, model.default, "Here it is.")
    agentkit.run(chat, "Go.")
    drain()

    first, second = chat.turns.all()
    assert outputs(join(first).to_end()) == []
    (output,) = outputs(join(second).to_end())
    assert api.get(f"/api/attachments/{output['files'][0]['id']}/").status_code == 200
    assert model.prompts[-1].texts("user")[-1] == "<image_url>"


def test_a_member_of_a_group_gives_files_although_it_was_told_something_internal(agent, model, owner, join, api):
    agent(tool(export, effect="read"))
    meeting = agentkit.start(groups.create(["bot"]), owner=owner)
    turns = []
    for _ in range(2):
        model.will(call("export"))
        turns.append(agentkit.run(meeting, "Go."))
        agentkit.add_message(meeting, "A good customer.", internal=True)
    for turn in turns:
        (output,) = outputs(join(turn).to_end())
        assert api.get(f"/api/attachments/{output['files'][0]['id']}/").getvalue() == CSV


def test_those_of_a_reasoning_step_are_not_the_owners(agent, model, chat, join, api):
    agentkit.register(tool(export, effect="read"))
    agent(tool(lambda: reasoning.run_tool("export", {})["status"], name="think"))
    model.will(call("think"))
    assert outputs(join(agentkit.run(chat, "Go.")).to_end()) == []
    assert api.get(f"/api/attachments/{Attachment.objects.get().pk}/").status_code == 404
