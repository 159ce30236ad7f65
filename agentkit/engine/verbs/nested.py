"""A small turn of its own for something that needs a model, run here and now."""

import math
from typing import Any

from agentkit.conf import settings
from agentkit.engine import dispatch
from agentkit.engine.locks import lock_conversation
from agentkit.engine.runner.work import current_work
from agentkit.engine.transitions import children, turns
from agentkit.engine.verbs import inputs
from agentkit.engine.verbs.waiting import finish, refuse_in_transaction
from agentkit.exceptions import ConfigurationError
from agentkit.models import Conversation, Turn, db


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
    refuse_in_transaction(name.removeprefix("agentkit-"))
    input, model = inputs.message_text(input, "input"), inputs.model(model)
    options: dict[str, Any] = {
        "definition": definition,
        **({"ledger": inputs.text(ledger, "ledger", 200)} if ledger else {}),
    }

    if work := current_work.get(None):
        with work.claim.fence() as conversation:
            parent = conversation.turns.get(pk=work.claim.turn_id)
            earlier = parent.children.filter(options__key=key).exclude(status__in=("failed", "cancelled", "stale"))
            if not (turn := earlier.first() if key else None):
                own = children.open_conversation(conversation, name, internal=True)
                with dispatch.driving_here(own.pk, math.inf):
                    budget = work.agent.budget
                    turn = children.spawn(
                        parent, budget, own, input=input, model=model or work.model, key=key, **options
                    )
        return finish(turn)

    if needs_model and not (model := model or settings.DEFAULT_MODEL):
        raise ConfigurationError('No model was given. Pass model="provider:name", or set AGENTKIT["DEFAULT_MODEL"].')
    with db.atomic():
        fields = {"owner_id": getattr(owner, "pk", owner), "tenant": inputs.text(tenant, "tenant", 200)}
        own = lock_conversation(Conversation.objects.create(agent_name=name, internal=True, **fields).pk)
        with dispatch.driving_here(own.pk, math.inf):
            turn = turns.enqueue(own, agent_name=name, input=input, model=model, options=options)
    return finish(turn)
