import datetime
import subprocess
import sys
import uuid
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from django.utils.translation import gettext_lazy
from pydantic import BaseModel, Field

import agentkit
from agentkit import Agent, Approval, Budget, Skill, ToolContext, register, tool
from agentkit.exceptions import ConfigurationError, UnknownAgent
from tests.project.desk.models import Effect, Person
from tests.support.provider import call


class Address(BaseModel):
    city: str


@dataclass
class Parcel:
    weight: Decimal


def test_the_schema_and_descriptions_come_from_hints_and_docstring(agent, model):
    @tool
    def ship(ctx: ToolContext, number: "str", speed: Literal["slow", "fast"] = "slow") -> "NotImported":  # noqa: F821
        """Ship an order.

        Args:
            number: The order's number.
        """

    agentkit.run(agent(ship), "hi")
    assert model.prompts[0].body["tools"][0]["function"] == {
        "name": "ship",
        "description": "Ship an order.",
        "parameters": {
            "type": "object",
            "additionalProperties": False,
            "required": ["number"],
            "properties": {
                "number": {"type": "string", "description": "The order's number."},
                "speed": {"type": "string", "enum": ["slow", "fast"], "default": "slow"},
            },
        },
    }


def test_arguments_arrive_as_the_types_that_were_hinted(agent, model):
    seen = []

    @tool
    def take(
        amount: Decimal, day: datetime.date, to: Address, model_config: int, json: Annotated[int, Field(gt=0)] = 3
    ):
        seen.append((amount, day, to, model_config, json))

    model.will(call("take", amount=10.1, day="2026-01-02", to={"city": "Oslo"}, model_config="7"))
    agentkit.run(agent(take), "hi")
    assert seen == [(Decimal("10.1"), datetime.date(2026, 1, 2), Address(city="Oslo"), 7, 3)]


def test_an_explicit_schema_is_sent_and_enforced(agent, model):
    schema = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 5}}}
    double = tool(lambda **arguments: arguments["n"] * 2, name="double", schema=schema)
    model.will([call("double", n=6), call("double", n=2)])
    agentkit.run(agent(double), "hi")
    assert model.prompts[0].body["tools"][0]["function"]["parameters"] == schema
    assert "n: 6 is greater than the maximum of 5" in model.prompts[1].results[0]
    assert model.prompts[1].results[1] == "4"


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (lambda: "text", "text"),
        (lambda: None, None),
        (lambda: {"b": [1, 2.5, True], "a": None, 3: ()}, {"b": [1, 2.5, True], "a": None, "3": []}),
        (lambda: Decimal("1.10"), "1.10"),
        (lambda: datetime.date(2026, 1, 2), "2026-01-02"),
        (lambda: uuid.UUID(int=0), "00000000-0000-0000-0000-000000000000"),
        (lambda: Parcel(Decimal(2)), {"weight": "2"}),
        (lambda: [Address(city="Oslo")], [{"city": "Oslo"}]),
        (lambda: {"rows": Effect.objects.values("note")}, {"rows": [{"note": "a"}]}),
        (lambda: Effect.objects.values_list("note", flat=True), ["a"]),
        (lambda: gettext_lazy("lazy"), "lazy"),
        (lambda: [float("nan"), float("inf")], [None, None]),
    ],
)
def test_a_tool_may_return_the_usual_python_values(agent, model, value, stored):
    Effect.objects.create(note="a")
    model.will(call("get"))
    execution = agentkit.run(agent(tool(value, name="get")), "hi").tool_executions.get()
    assert execution.status == "completed"
    assert execution.result == stored


def test_an_async_tool_can_use_the_orm_and_its_context(agent, model, owner):
    @tool
    async def who(ctx: ToolContext) -> str:
        return f"{ctx.user.username} of {await Person.objects.acount()}"

    model.will(call("who"))
    assert agentkit.run(agent(who), "hi", owner=owner).tool_executions.get().result == "owner of 1"


def test_a_tool_is_still_a_function():
    assert tool(lambda: 3, name="three")() == 3


def no_hint(number): ...
def row(person: Person): ...
def star(*numbers: int): ...
def late(number: int, ctx: ToolContext): ...
def missing(number: "Nowhere"): ...  # noqa: F821
def fine(amount: int): ...
async def asynchronous(): ...


@pytest.mark.parametrize(
    ("define", "advice"),
    [
        (lambda: tool(no_hint), "`number: str`"),
        (lambda: tool(row), "`person: Person`.*take its id"),
        (lambda: tool(star), "Name each one"),
        (lambda: tool(late), "must come first"),
        (lambda: tool(missing), "not imported at run time"),
        (lambda: tool(fine, name="find order"), "Pass another name="),
        (lambda: tool(fine, name="x" * 65), "1 to 64"),
        (lambda: tool("name"), "by name"),
        (lambda: tool(efect="read"), "Did you mean 'effect'"),
        (lambda: tool(fine, effect="reed"), "Did you mean 'read'"),
        (lambda: tool(fine, timeout=0), "positive number"),
        (lambda: tool(fine, approval=True), "approval=Approval"),
        (lambda: tool(fine, approval=Approval(when=lambda amonut: True)), "Did you mean 'amount'"),
        (lambda: tool(fine, private=True, terminal=True), "both private and terminal"),
        (lambda: tool(fine, schema={"type": "objekt"}), "not valid"),
        (lambda: tool(asynchronous, effect="atomic"), "plain `def`"),
        (lambda: Agent(name="a", tools=[fine]), "Decorate it with @tool"),
        (lambda: Agent(name="a", skills=[Skill("k", "K", "Text.", on_demand=True, tools=[fine])]), "not a tool"),
        (lambda: Agent(name="a", tools=[tool(fine), tool(fine)]), "two tools named 'fine'"),
        (lambda: Agent(name="a", model="gpt-5"), "provider:name"),
        (lambda: Agent(name="a", fallback_models="a:b"), "needs a list"),
        (lambda: Agent(name="a", access="authenticate"), '"authenticated", a permission'),
        (lambda: Agent(name="a", output=Person), "no JSON Schema"),
        (lambda: register(Agent(name="bot")), "already registered as 'bot'"),
        (lambda: register(fine), "decorated with @tool"),
        (lambda: Budget(steps=0), "at least 1"),
        (lambda: Budget(cost="lots"), "US dollars"),
        (lambda: Approval(expires_after=-1), "positive timedelta"),
        (lambda: Approval(expires_after=float("inf")), "For no expiry"),
        (lambda: Approval(expires_after=float("nan")), "positive timedelta"),
        (lambda: Approval(expires_after=1e12), "year 9999"),
        (lambda: Approval(expires_after=datetime.timedelta.max), "year 9999"),
    ],
)
def test_a_bad_definition_fails_at_once_and_says_how_to_fix_it(define, advice):
    with pytest.raises(ConfigurationError, match=advice):
        define()


def test_agents_py_is_discovered_and_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(UnknownAgent, match="Did you mean 'worker'"):
        agentkit.start("wroker")


def test_defining_tools_with_plain_types_and_sub_agents_imports_nothing_slow():
    code = """
import sys, decimal, typing, agentkit
def pay(amount: decimal.Decimal, tags: list[str] | None = None, how: typing.Literal["card", "cash"] = "card"): ...
pay = agentkit.tool(pay, approval=agentkit.Approval(when=lambda amount: amount > 5))
agentkit.Agent(name="boss", tools=[pay], sub_agents=[agentkit.Agent(name="clerk")])
print(sorted({"pydantic", "jsonschema", "httpx"} & sys.modules.keys()), pay.spec()["parameters"]["required"])
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert result.stdout == "[] ['amount']\n"
