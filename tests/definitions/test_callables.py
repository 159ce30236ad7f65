"""Whatever Python can call is a tool. Annotations are postponed here, as they are in many projects."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache, partial, partialmethod, singledispatch, update_wrapper, wraps

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from celery import Celery, shared_task
from django.db import transaction

import agentkit
from agentkit import Approval, ToolContext, tool
from agentkit.exceptions import ConfigurationError
from tests.support.helpers import drain
from tests.support.provider import call

DOC = """List invoices.

Args:
    least: In dollars.
"""
app = Celery(set_as_current=False)


def documented(function):
    function.__doc__ = DOC
    return function


def logged(function):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def run_it(function, **arguments):
    return function(**arguments)


def with_account(function):
    @wraps(function)
    def wrapper(**arguments):
        return function("north", **arguments)

    signature = inspect.signature(function)
    wrapper.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
    return wrapper


@documented
def of_account(account: str, least: Decimal):
    return f"{account} {least!r}"


@documented
def of_branch(country: str, least: Decimal, account: str, **options):
    return f"{account} {least!r}"


@documented
def of_north(least: Decimal):
    return of_account("north", least)


@documented
async def awaited(account: str, least: Decimal):
    return of_account(account, least)


@documented
def with_context(account: str, ctx: ToolContext, least: Decimal):
    assert ctx.turn.pk
    return of_account(account, least)


@documented
def bound_task(self, least: Decimal):
    assert self.request.called_directly
    return of_north(least)


@dataclass
class Ledger:
    account: str = "north"

    @documented
    def __call__(self, least: Decimal):
        return of_account(self.account, least)

    @documented
    def method(self, least: Decimal):
        return self(least)

    @documented
    def of_any(self, account: str, least: Decimal):
        return of_account(account, least)

    @classmethod
    @documented
    def of_class(cls, least: Decimal):
        return cls()(least)

    static = staticmethod(of_north)
    threaded = sync_to_async(method)
    decorated = logged(transaction.atomic(method))
    partly = partialmethod(of_any, account="north")


@documented
class AsyncLedger:
    async def __call__(self, least: Decimal):
        return of_north(least)


CALLABLES = {
    "partial by keyword": partial(of_account, account="north"),
    "partial by position": partial(of_account, "north"),
    "nested partials": partial(update_wrapper(partial(of_branch, "uk", colour="red"), of_branch), account="north"),
    "partial of a tool": partial(tool(of_account), account="north"),
    "partial of an async function": partial(awaited, account="north"),
    "partial of a method": partial(Ledger().of_any, account="north"),
    "partial before a context, by keyword": partial(with_context, account="north"),
    "partial before a context, by position": partial(with_context, "north"),
    "decorated partial": logged(partial(of_account, account="north")),
    "partial as a decorator": wraps(of_north)(partial(run_it, of_north)),
    "partialmethod": Ledger().partly,
    "object": Ledger(),
    "async object": AsyncLedger(),
    "method": Ledger().method,
    "class method": Ledger.of_class,
    "static method": Ledger.static,
    "decorated method": Ledger().decorated,
    "decorator with a signature": with_account(of_account),
    "lru_cache": lru_cache(of_north),
    "singledispatch": partial(singledispatch(of_account), "north"),
    "atomic": transaction.atomic(of_north),
    "sync_to_async": sync_to_async(of_north),
    "sync_to_async of a partial": sync_to_async(partial(of_account, account="north")),
    "sync_to_async method": Ledger().threaded,
    "async_to_sync": partial(async_to_sync(awaited), "north"),
    "task": app.task(of_north),
    "shared task": shared_task(of_north),
    "bound task": app.task(bind=True, autoretry_for=(OSError,))(bound_task),
}


def test_each_kind_of_callable_is_described_and_run_and_what_it_binds_is_out_of_reach(agent, model):
    tools = [tool(each, name=f"t{number}") for number, each in enumerate(CALLABLES.values())]
    model.will(
        [call(each.name, least="2.5") for each in tools], [call(t.name, least=1, account="south") for t in tools]
    )

    turn = agentkit.run(agent(*tools), "hi")

    offered = [each["function"] for each in model.prompts[0].body["tools"]]
    executions = list(turn.tool_executions.all())
    assert len(executions) == 2 * len(CALLABLES)
    for number, kind in enumerate(CALLABLES):
        properties = offered[number]["parameters"]["properties"]
        assert offered[number]["description"] == "List invoices.", kind
        assert {name: each["description"] for name, each in properties.items()} == {"least": "In dollars."}, kind
        assert executions[number].result == "north Decimal('2.5')", (kind, executions[number].error_detail)
        assert executions[len(CALLABLES) + number].error["code"] == "invalid_arguments", kind


def test_a_tool_is_named_after_its_function_or_else_its_class():
    kinds = ("nested partials", "partial of a tool", "object", "shared task", "sync_to_async method")
    names = ["of_branch", "of_account", "Ledger", "of_north", "method"]
    assert [tool(CALLABLES[kind]).name for kind in kinds] == names


class Shop:
    """Searches the shop."""

    @dataclass
    class Filter:
        colour: str

    def __call__(self, by: Filter):
        """Give a colour."""


def test_an_objects_description_and_hints_may_come_from_its_class():
    spec = tool(Shop()).spec()
    assert spec["description"] == "Searches the shop.\n\nGive a colour."
    assert list(spec["parameters"]["$defs"]) == ["Filter"]


@pytest.mark.parametrize(
    "fixed", [partial(lambda **given: given, account="north"), partial(of_branch, "uk", 1, "north")]
)
def test_with_a_schema_too_what_is_bound_is_hidden_and_fixed(agent, model, chat, owner, fixed):
    account = {"account": {"type": "string", "default": "south"}}
    schema = {"type": "object", "properties": {**account, "month": {"type": "integer"}}, "required": ["account"]}
    agent(tool(fixed, name="invoices", schema=schema, approval=Approval()))
    model.will([call("invoices", account="south"), call("invoices", month=3)])

    refused, asked = agentkit.run(chat, "hi").tool_executions.all()
    agentkit.approve(asked, by=owner)
    drain()

    offered = model.prompts[0].body["tools"][0]["function"]["parameters"]
    assert offered == {"type": "object", "properties": {"month": {"type": "integer"}}, "required": []}
    assert refused.error["code"] == "invalid_arguments"
    assert asked.validated_arguments == {"month": 3}
    assert "north" in model.prompts[-1].results[1]


async def lines():
    yield "one"


def greet(ctx: ToolContext, name: str): ...


@pytest.mark.parametrize(
    "function",
    [partial(awaited, "north"), AsyncLedger(), logged(awaited), sync_to_async(of_north), Ledger().threaded, lines],
)
def test_no_form_of_async_can_be_atomic(function):
    with pytest.raises(ConfigurationError, match="plain `def`"):
        tool(function, effect="atomic")


def test_an_async_function_that_was_made_sync_can_be_atomic():
    assert tool(async_to_sync(awaited), effect="atomic").name == "awaited"


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (transaction.atomic(awaited), "would end before it began. Make it a plain `def`"),
        (lru_cache(awaited), "Cache the result inside the function"),
        (partial(of_account, acount="north"), "binds what of_account doesn't take.*acount"),
        (partial(greet, "Ann"), "Bind by keyword"),
        (Ledger.method, "bound method"),
        (classmethod(of_north), "make the tool after the class"),
        (wraps(of_account)(lambda least: of_account("north", least)), "wrapper doesn't take.*'account'"),
        (wraps(of_north)(lambda ctx, **given: of_north(**given)), "wrapper doesn't take.*'ctx'"),
        (wraps(greet)(lambda **given: greet(**given)), "wrapper doesn't take"),
        (max, "a `def` that calls it"),
    ],
)
def test_what_cannot_work_is_refused_with_the_remedy(function, advice):
    with pytest.raises(ConfigurationError, match=advice):
        tool(function)


@pytest.mark.parametrize(
    ("again", "effect"),
    [(lambda inner: inner, "atomic"), (lambda inner: partial(inner, account="north"), "atomic"), (logged, "external")],
)
def test_a_tool_made_from_a_tool_keeps_its_guards(agent, model, chat, again, effect):
    inner = tool(of_account, effect="atomic", approval=Approval(), private=True, max_calls=1)
    outer = tool(again(inner), name="pay")
    agent(outer)
    model.will(call("pay", **dict.fromkeys(outer.parameters.names, "1")))

    assert agentkit.run(chat, "hi").tool_executions.get().is_awaiting_approval
    assert outer.effect == effect
    assert outer.private is True
    assert outer.max_calls == 1
    assert tool(again(tool(of_account, permission="shop.pay"))).permission == "shop.pay"
    assert tool(again(inner), approval=None).approval is None


def test_the_model_reads_what_follows_the_arguments_in_a_docstring():
    def pay(amount: int):
        """Pay.

        Args:
            amount: In pence,
                not pounds.

        Returns:
            The balance.

        Ask the customer first.
        """

    assert tool(pay).spec()["description"] == "Pay.\n\nReturns:\n    The balance.\n\nAsk the customer first."
