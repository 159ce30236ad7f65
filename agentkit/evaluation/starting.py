"""A replay is two turns in a hidden conversation: the replayed one and, queued behind it, one that scores it.

So both are recovered as any turn is. With workers, the commit that ends the scoring also starts the run's next replay.
"""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

from django.utils import timezone

from agentkit.definitions import registry
from agentkit.definitions.agents import Agent
from agentkit.engine import dispatch
from agentkit.engine.locks import locked_conversation
from agentkit.engine.transitions import children, transcript, turns
from agentkit.evaluation import scoring
from agentkit.models import Conversation, ReplayResult, ReplayRun, Turn
from agentkit.models.engine_keys import TurnOptions
from agentkit.sql import transactions
from agentkit.sql.locking import for_update
from agentkit.sql.retries import retrying

_COPIED = ("owner_id", "tenant", "subject_type_id", "subject_id", "title", "metadata", "model", "has_summaries")


def start_next(run_id: str, *, skip_locked: bool = False) -> Turn | None:
    """Gives the turn that will score it, or None if the run has no more."""
    with transactions.all_or_nothing():
        unstarted = for_update(ReplayResult.objects.filter(run=run_id).unstarted(), skip_locked=skip_locked)
        if (result := unstarted.order_by("position").first()) is None:
            return None
        run = result.run
        original = Turn.objects.select_related("conversation").get(pk=result.original_id)
        pk = _open_conversation(result, original).pk
        driving = nullcontext() if run.is_for_workers else dispatch.driving_here(pk, math.inf)
        with locked_conversation(pk) as hidden, driving:
            result.write(turn=_enqueue_replay(hidden, run, original), started_at=timezone.now())
            definition = {"kind": "scoring", "run": run.pk, "starts_next": run.is_for_workers}
            options = TurnOptions(definition=definition)
            return turns.enqueue(hidden, options, agent_name=scoring.AGENT_NAME, input="Score it.", internal=True)


def after_end_of(turn: Turn) -> None:
    """Inside the transaction that ends any turn of a replay, however it ends."""
    definition: dict[str, Any] = turn.engine_options.definition or {}
    if definition.get("kind") != "scoring":
        return
    scoring.conclude(turn)
    if not definition["starts_next"]:
        return
    # A deletion may have cancelled this one, or may hold the next. Only when that is over is it known what is left.
    if turn.status == Turn.Status.CANCELLED or not start_next(definition["run"], skip_locked=True):
        transactions.on_commit(partial(retrying, partial(start_next, definition["run"])))


def build(definition: Mapping[str, Any]) -> Agent | None:
    return registry.agent_for(definition["agent"], definition["of"])


def _open_conversation(result: ReplayResult, original: Turn) -> Conversation:
    """No message is copied. Its sequences go on from where the original began, and `history_of` reads the rest."""
    assert original.context_message_sequence
    return Conversation(
        agent_name=result.run.agent_name or original.agent_name,
        internal=True,
        replay=result,
        last_turn_sequence=original.sequence - 1,
        last_message_sequence=original.context_message_sequence - 1,
        **{name: getattr(original.conversation, name) for name in _COPIED},
    ).insert()


def _enqueue_replay(hidden: Conversation, run: ReplayRun, original: Turn) -> Turn:
    sent_with = original.engine_options
    options = TurnOptions(
        definition=children.as_replayed(hidden.agent_name, None),
        prefix_from=original.conversation_id,
        files=sent_with.files,
        gist=sent_with.gist,
        done_before=sent_with.done_before,
    )
    model = run.model or hidden.model
    if not model and (agent := registry.agents.get(hidden.agent_name)):  # otherwise its worker chooses
        model = agent.default_model(original.model, tenant=hidden.tenant)
    turn = turns.enqueue(
        hidden, options, agent_name=hidden.agent_name, input=original.input, internal=original.internal, model=model
    )
    for steering in original.absorbed.all():  # all at once, since the replay may take other steps
        transcript.append_input(steering, to=turn)
    return turn
