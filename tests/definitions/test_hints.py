import sys
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Generic, NotRequired, TypedDict, TypeVar

import pytest
from pydantic import BaseModel, Field

import agentkit
from agentkit import tool
from agentkit.exceptions import ConfigurationError
from tests.support.helpers import statuses
from tests.support.provider import call

Pence = Annotated[int, "In pence."]
T = TypeVar("T")


class Line(TypedDict):
    """One line of an order."""

    price: Decimal
    tip: NotRequired[Pence]
    parts: "NotRequired[list[Line]]"


class Discounted(Line, total=False):
    code: str


class Box(TypedDict, Generic[T]):
    item: T


@dataclass
class Fee:
    amount: Pence


class Refund(BaseModel):
    amount: Pence = Field(alias="sum")


@dataclass
class Order:
    line: Line


def test_text_in_annotated_is_a_description_at_any_depth():
    def pay(
        plain: Pence,
        bounded: Annotated[int, Field(gt=0), "In pence."],
        explicit: Annotated[int, Field(description="In pence."), "a note"],
        several: list[Pence],
        fee: Fee,
        refund: Refund,
        line: Line,
        optional: Pence | None = None,
    ): ...

    schema = tool(pay).spec()["parameters"]
    own = schema["properties"]
    types = schema["$defs"]
    described = [
        *(own["plain"], own["bounded"], own["explicit"], own["several"]["items"], own["optional"]["anyOf"][0]),
        *(types["Fee"]["properties"]["amount"], types["Refund"]["properties"]["sum"]),
        types["Line"]["properties"]["tip"],
    ]
    assert [each.get("description") for each in described] == ["In pence."] * 8
    assert own["bounded"]["exclusiveMinimum"] == 0


def test_the_standard_typed_dict_is_taken_for_arguments_and_output(agent, model):
    seen = []

    @tool
    def order(lines: list[Discounted] | None, box: Box[int]):
        seen.append((lines, box))

    good = call("order", lines=[{"price": "1.5", "parts": [{"price": 1}]}], box={"item": "2"})
    model.will([good, call("order", lines=[{"code": "x"}], box={"item": 1})], '{"price": "3"}')

    turn = agentkit.run(agent(order, output=Line), "hi")

    assert seen == [([{"price": Decimal("1.5"), "parts": [{"price": Decimal(1)}]}], {"item": 2})]
    assert statuses(turn) == ["completed", "failed"]
    assert turn.output_data == {"price": "3"}
    assert order.spec()["parameters"]["$defs"]["Line"]["description"] == "One line of an order."


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="pydantic takes it there")
def test_one_that_cannot_be_reached_is_refused_with_the_remedy():
    def place(order: Order): ...

    with pytest.raises(ConfigurationError, match=r"`order: Order`.*typing_extensions\.TypedDict"):
        tool(place)
