import json
import re
from typing import Annotated

from django.utils import translation
from django.utils.functional import lazy
from pydantic import BaseModel, Field

import agentkit
from agentkit import Agent, Skill, ToolError, tool
from agentkit.toolkits import Block, MemoryTools
from tests.support.provider import call

# As `gettext_lazy`, with no catalogue to compile.
_ = lazy(lambda text: f"<{text} in {translation.get_language()}>", str)


def in_language_of_title(turn):
    return translation.override(turn.conversation.title)


class Answer(BaseModel):
    text: str = Field(description=_("output"))


def test_lazy_text_is_taken_wherever_text_is_and_read_in_each_turns_language(agent, model, configure):
    configure(TURN_CONTEXT=f"{__name__}.in_language_of_title")

    @tool(description=_("tool"), timeout=30)
    def balk(a: Annotated[int, _("annotated")] = 1, b: Annotated[str, Field(description=_("field"))] = _("default")):
        raise ToolError(_("error"))

    schema = {"type": "object", "properties": {"a": {"type": "integer", "description": _("schema")}}}
    locked = tool(lambda a=1: a, name="locked", description=_("unlocked"), schema=schema)
    bot = agent(
        balk,
        instructions=_("instructions"),
        sub_agents=[Agent(name="clerk", description=_("agent"))],
        skills=[
            Skill("one", _("name"), _("inline")),
            Skill("two", "Two", _("loaded"), _("listed"), on_demand=True, tools=[locked]),
        ],
        toolkits=[MemoryTools(Block("notes", _("value"), description=_("block")))],
        output=Answer,
        output_checks=[lambda ctx, answer: answer.text == "good" or _("check")],
    )
    places = "tool annotated field default error schema unlocked instructions agent name inline loaded listed"
    for language in ("de", "fr"):
        model.will([call("balk"), call("load_skill", key="two")], call("locked"), '{"text": "bad"}', '{"text": "good"}')

        assert agentkit.run(bot, "hi", title=language).status == "completed"

        found = set(re.findall(r"<(\w+) in ([\w-]+)>", json.dumps(model.prompts[-1].body)))
        assert found == {(place, language) for place in f"{places} value block output check".split()}


def test_with_no_turn_context_it_is_the_callers_language_on_a_tools_thread_too(agent, model):
    bot = agent(tool(lambda: _("result"), name="say", timeout=30), instructions=_("instructions"))
    model.will(call("say"))

    with translation.override("de"):
        agentkit.run(bot, "hi")

    assert model.prompts[1].system == "<instructions in de>"
    assert model.prompts[1].results == ["<result in de>"]
