"""Arguments that have one reasonable reading are read. Any others are sent back."""

import json
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, BeforeValidator, Field

import agentkit
from agentkit import Approval, tool
from agentkit.exceptions import OutcomeUnknown
from agentkit.text import jsonable
from tests.support.helpers import drain, fresh
from tests.support.provider import call


class Room(BaseModel):
    kind: Literal["room"] = "room"
    beds: int = 1
    extras: list[str] = Field(default_factory=list, alias="with")


class Hall(BaseModel):
    kind: Literal["hall"]
    beds: int | None = 0


def hinted(
    limit: int = 10,
    floors: list[float] | None = None,
    note: str | None = "none",
    either: list[int] | str = "",
    wing: Literal["all"] | list[int] = "all",
    anything: Any = 0,
    counts: dict[str, int] | None = None,
    rooms: list[Room | Hall] = (),
):
    return locals()


PLAIN = tool(hinted).spec()["parameters"]
DEFAULTS = {name: rule["default"] for name, rule in PLAIN["properties"].items()}
READ = [
    ({"limit": None}, {}),
    ({"floors": " [1, 2]"}, {"floors": [1, 2]}),
    ({"wing": "[1]"}, {"wing": [1]}),
    ({"counts": '{"a": 1}'}, {"counts": {"a": 1}}),
    (
        {"limit": None, "note": None, "either": "[1]", "anything": "{}"},
        {"note": None, "either": "[1]", "anything": "{}"},
    ),
]
REFUSED = [
    {"floors": "1, 2"},
    {"floors": "1"},
    {"floors": "null"},
    {"floors": "[1] and [2]"},
    {"floors": '{"a": 1}'},
    {"floors": "[NaN]"},
    {"floors": "[1e999]"},
    {"floors": '["NaN"]'},
    {"floors": "[" * 5000 + "]" * 5000},
    {"floors": [1, None]},
    {"counts": {"a": None}},
    {"limit": "[1]"},
    {"unknown": None},
]


def run(agent, model, the_tool, *arguments):
    model.will([call(the_tool.name, **each) for each in arguments])
    return list(agentkit.run(agent(the_tool), "hi").tool_executions.all())


@pytest.mark.parametrize("options", [{}, {"schema": PLAIN}], ids=["hints", "schema"])
def test_a_slip_with_one_reading_is_read_and_the_record_stays_as_written(agent, model, options):
    written = [each for each, _ in READ]

    executions = run(agent, model, tool(hinted, **options), *written, *REFUSED)

    assert [each.result for each in executions[: len(READ)]] == [DEFAULTS | meant for _, meant in READ]
    assert [each.error["code"] for each in executions[len(READ) :]] == ["invalid_arguments"] * len(REFUSED)
    assert [each.arguments for each in executions] == written + REFUSED


def test_slips_are_read_inside_objects_and_inside_one_another(agent, model):
    rooms = json.dumps([{"kind": "room", "beds": None, "with": '["cot"]'}, '{"kind": "hall", "beds": null}'])
    hall = {"kind": "hall", "beds": None}

    (typed,) = run(agent, model, tool(hinted), {"rooms": rooms})
    (plain,) = run(agent, model, tool(hinted, schema=PLAIN), {"rooms": rooms})

    assert typed.result["rooms"] == [{"kind": "room", "beds": 1, "with": ["cot"]}, hall]
    assert plain.result["rooms"] == [{"kind": "room", "with": ["cot"]}, hall]


def test_null_is_refused_where_there_is_no_default_and_the_model_hears_of_what_is_left(agent, model):
    def book(nights: int, floors: list[int]): ...

    (execution,) = run(agent, model, tool(book), {"nights": None, "floors": "[1]"})

    assert execution.error["message"].endswith("invalid: nights: Input should be a valid integer")


def test_what_a_validator_takes_keeps_its_meaning_beside_a_slip(agent, model):
    def book(
        nights: Annotated[int, BeforeValidator(lambda value: value or 0)] = 7,
        tags: Annotated[list[str], BeforeValidator(lambda value: [value])] = (),
        limit: int = 10,
    ):
        return [nights, tags, limit]

    (execution,) = run(agent, model, tool(book), {"nights": None, "tags": '["a"]', "limit": None})

    assert execution.result == [0, ['["a"]'], 10]


@pytest.mark.parametrize("options", [{}, {"schema": PLAIN}], ids=["hints", "schema"])
def test_the_approver_sees_what_will_run(agent, model, chat, owner, options):
    agent(tool(hinted, approval=Approval(when=lambda limit, floors: limit == 10 and floors == [1]), **options))
    model.will(call("hinted", limit=None, floors="[1]"))
    execution = agentkit.run(chat, "hi").tool_executions.get()

    agentkit.approve(execution, by=owner)
    drain()

    assert execution.arguments == {"limit": None, "floors": "[1]"}
    assert execution.validated_arguments == jsonable(DEFAULTS | {"floors": [1]})
    assert fresh(execution).result == execution.validated_arguments


def test_the_default_that_null_stood_for_outlasts_a_deploy(agent, model, chat, owner):
    def before(limit: int = 10): ...
    def after(limit: int = 99):
        return limit

    agent(tool(before, name="find", approval=Approval()))
    model.will(call("find", limit=None))
    execution = agentkit.run(chat, "hi").tool_executions.get()
    agent(tool(after, name="find", approval=Approval()))

    agentkit.approve(execution, by=owner)
    drain()

    assert fresh(execution).result == 10


@pytest.mark.parametrize("order", [1, -1])
def test_both_spellings_are_one_call_when_its_outcome_is_in_doubt(agent, model, order):
    fresh_key = Field(default_factory=iter(range(100)).__next__)

    def pay(floors: list[int], key: Annotated[int, fresh_key]):
        raise OutcomeUnknown("The bank did not answer.")

    spellings = [{"floors": "[1, 2]", "key": None}, {"floors": [1, 2]}][::order]

    executions = run(agent, model, tool(pay), *spellings, {"floors": "[3]"})

    assert [each.error["code"] for each in executions] == ["outcome_unknown", "repeated_call", "outcome_unknown"]
