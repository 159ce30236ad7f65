"""A small turn of its own for something that needs a model, run here and now."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from agentkit.conf import settings
from agentkit.definitions import registry
from agentkit.engine import dispatch
from agentkit.engine.locks import locked_conversation
from agentkit.engine.runner.run import TurnRun, current_run
from agentkit.engine.tools.invoking import current_execution
from agentkit.engine.transitions import children, turns
from agentkit.engine.verbs import inputs
from agentkit.engine.verbs.waiting import finish, outside_transactions
from agentkit.exceptions import ConfigurationError, LimitExceeded
from agentkit.models import Conversation, Turn
from agentkit.models.engine_keys import TurnOptions
from agentkit.sql import transactions
from agentkit.text import dumps

_acting_for: ContextVar[tuple[TurnRun | None, str]] = ContextVar("agentkit_acting_for", default=(None, ""))


def run_nested(
    name: str,
    definition: dict[str, Any],
    input: str,
    *,
    key: str = "",
    needs_model: bool = True,
    model: str = "",
    ledger: str = "",
    owner: Any = None,
    tenant: str = "",
) -> Turn:
    """Inside another turn it is that turn's child, for the same owner, and with a `key` it is run only once there."""
    input = inputs.message_text(input, "input")
    model = inputs.model(model)
    options = TurnOptions(definition=definition, ledger=inputs.text(ledger, "ledger", 200) if ledger else None)

    with outside_transactions(name.removeprefix(registry.BUILT_PREFIX)):
        # A signal's receiver may be called by a worker whose claim has just ended.
        if (run := current_run.get(None)) and run.turn.claim:
            return finish(_child_of(run, name, input, model or run.model, key, options))
        is_left_to_tenant = tenant and settings.TENANT_SETTINGS
        if needs_model and not is_left_to_tenant and not (model := model or settings.DEFAULT_MODEL):
            message = 'No model was given. Pass model="provider:name", or set AGENTKIT["DEFAULT_MODEL"].'
            raise ConfigurationError(message)
        return finish(_on_its_own(name, input, model, options, owner, tenant))


def _on_its_own(name: str, input: str, model: str, options: TurnOptions, owner: Any, tenant: str) -> Turn:
    with transactions.all_or_nothing():
        fields = {"owner_id": getattr(owner, "pk", owner), "tenant": inputs.text(tenant, "tenant", 200)}
        pk = Conversation(agent_name=name, internal=True, **fields).insert().pk
        with locked_conversation(pk) as own, dispatch.driving_here(pk, math.inf):
            return turns.enqueue(own, options, agent_name=name, input=input, model=model)


def _child_of(run: TurnRun, name: str, input: str, model: str, key: str, options: TurnOptions) -> Turn:
    runs_tools = bool(options.definition and options.definition.get("runs_tools"))
    if runs_tools and not key and (execution_id := current_execution.get(None)):
        # A tool that is run again after a crash must not repeat the effects that it had through here.
        key = hashlib.sha256(dumps([execution_id, options.definition, input]).encode()).hexdigest()
    with run.claim.fence() as conversation:
        parent = conversation.turns.get(pk=run.claim.turn_id)
        budget = run.agent.budget
        for earlier in parent.children.with_key(key) if key else ():
            if runs_tools or not earlier.error:
                return earlier
        if runs_tools and children.depth_left(parent, budget) <= 0:
            raise LimitExceeded("Turns are nested as deeply as the budget allows.", code="budget_depth")
        own = children.open_conversation(conversation, name, internal=True)
        with dispatch.driving_here(own.pk, math.inf):
            options = replace(options, key=key, middleware_of=_agent_with_middleware(run))
            return children.spawn(parent, budget, own, input=input, model=model, options=options)


@contextmanager
def acting_for(agent_name: str) -> Iterator[None]:
    """Around an agent's code that runs in a turn which is not its own, so that its middleware still applies."""
    token = _acting_for.set((current_run.get(None), agent_name))
    try:
        yield
    finally:
        _acting_for.reset(token)


def _agent_with_middleware(run: TurnRun) -> str | None:
    """Its name is stored, since another worker may have to finish the child."""
    turn = run.asking_turn
    acting_in, name = _acting_for.get()
    agent = registry.agents.get(name if acting_in is run else turn.agent_name)
    return agent.name if agent and agent.middleware else turn.engine_options.middleware_of
