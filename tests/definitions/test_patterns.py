from typing import Annotated

import pytest
from pydantic import Field

import agentkit
from agentkit import tool
from agentkit.exceptions import ConfigurationError
from tests.support.helpers import statuses
from tests.support.provider import call

LETTERS = r"^\p{L}+$"


def greet(name: Annotated[str, Field(pattern=LETTERS)], times: int = 1): ...


def schema(**properties):
    return {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "properties": properties}


@pytest.mark.parametrize(
    "options", [{}, {"schema": schema(name={"type": "string", "pattern": LETTERS}, times={"default": 1})}]
)
def test_a_pattern_that_re_cannot_compile_is_enforced_and_offered_in_words(agent, model, options):
    model.will([call("greet", name="Žofie"), call("greet", name="R2")])

    turn = agentkit.run(agent(tool(greet, **options)), "hi")

    assert statuses(turn) == ["completed", "failed"]
    offered = model.prompts[0].body["tools"][0]["function"]["parameters"]["properties"]["name"]
    assert offered == {"type": "string", "description": f"It must match the regular expression {LETTERS}"}


def test_other_patterns_and_a_property_named_pattern_are_offered_as_they_are():
    given = schema(code={"pattern": "^[A-Z]+$"}, pattern={"default": {"pattern": "("}})
    assert tool(greet, schema=given).spec()["parameters"] == given


@pytest.mark.parametrize("rule", [{"pattern": "("}, {"patternProperties": {LETTERS: {}}}])
def test_one_that_nothing_can_check_is_refused_at_start_up(rule):
    with pytest.raises(ConfigurationError, match="Write it for Python's `re`"):
        tool(greet, schema=schema(name=rule))


def test_a_schema_with_no_properties_is_offered_with_none():
    assert tool(greet, schema={"type": "object"}).spec()["parameters"] == {"type": "object", "properties": {}}


@pytest.mark.filterwarnings("ignore::FutureWarning")  # as in production
@pytest.mark.parametrize(
    ("rule", "good", "bad"), [({"pattern": "^[[:alpha:]]+$"}, "abc", "a]"), ({"multipleOf": 0.01}, 19.99, 19.995)]
)
def test_a_rule_means_what_its_author_meant(agent, model, rule, good, bad):
    model.will([call("greet", name=good), call("greet", name=bad)])
    assert statuses(agentkit.run(agent(tool(greet, schema=schema(name=rule))), "hi")) == ["completed", "failed"]
