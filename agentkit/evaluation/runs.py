from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import partial
from itertools import islice

from celery import current_app
from django.db import IntegrityError
from django.db.models import QuerySet
from django.utils.translation import gettext

from agentkit.conf import settings
from agentkit.definitions.agents import Agent
from agentkit.definitions.budget import dollars
from agentkit.definitions.registry import get_agent
from agentkit.engine.verbs import inputs, waiting
from agentkit.engine.verbs.async_verbs import async_version_of
from agentkit.engine.verbs.control import cancel
from agentkit.evaluation import naming, scoring, starting
from agentkit.evaluation.scorers import Scorer
from agentkit.exceptions import ConfigurationError, InvalidInput, LimitExceeded, shorten
from agentkit.models import Conversation, ReplayResult, ReplayRun, Turn
from agentkit.sql import transactions

BATCH = 100
LARGEST_CAP = 1_000_000


def replay(
    turns: Iterable[Turn] | Turn,
    *,
    agent: Agent | str = "",
    model: str = "",
    scorers: Iterable[Scorer | str] | Mapping[str, Scorer | str] = (),
    wait: bool = True,
    max_cost: Decimal | str | float | None = None,
) -> ReplayRun:
    """Run stored turns again, out of sight and with no effect, and score each against its original.

    With `wait`, that is done in this process. Otherwise the workers do it, once the surrounding transaction commits.
    """
    named = naming.by_name(scorers)
    if not inputs.flag(wait, "wait"):
        run = create(turns, agent=agent, model=model, scorers=named, max_cost=max_cost, is_for_workers=True)
        if not run.is_for_workers:
            transactions.on_commit(partial(_drive_to_end, run, named))
        return run
    with waiting.outside_transactions("evaluation.replay"):
        run = create(turns, agent=agent, model=model, scorers=named, max_cost=max_cost, is_for_workers=False)
        _drive_to_end(run, named)
    return run


areplay = async_version_of(replay)


def create(
    turns: Iterable[Turn] | Turn,
    *,
    agent: Agent | str,
    model: str,
    scorers: Mapping[str, Scorer],
    max_cost: object,
    is_for_workers: bool,
) -> ReplayRun:
    run = ReplayRun(
        agent_name=get_agent(agent).name if agent else "",
        model=inputs.model(model),
        scorers=naming.stored(scorers, must_be_found=is_for_workers),
        max_cost=_cap(max_cost),
        allows_unpriced=max_cost is None,
        # Eager tasks would each start the next from inside themselves, until the stack overflowed.
        is_for_workers=is_for_workers and not current_app.conf.task_always_eager,
    )
    ids = _ids_of(turns)
    try:
        _store(run, ids)
    except IntegrityError:  # one of the turns has just been deleted
        _store(run, ids)
    return run


def _store(run: ReplayRun, ids: list[str]) -> None:
    with transactions.all_or_nothing():
        run.save(force_insert=True)
        position = 0
        for start in range(0, len(ids), BATCH):
            batch = ids[start : start + BATCH]
            agents = dict(Turn.objects.filter(pk__in=batch).replayable().values_list("pk", "agent_name"))
            for name in () if run.agent_name else set(agents.values()):
                get_agent(name)  # or each of its turns would wait for a worker that knows it
            results = [
                ReplayResult(run=run, original_id=pk, position=place)
                for place, pk in enumerate(filter(agents.__contains__, batch), position)
            ]
            ReplayResult.objects.bulk_create(results)
            position += len(results)
        run.skipped = len(ids) - position
        run.save(update_fields=["skipped"])
        for _ in range(settings.MAX_RUNNING_REPLAYS if run.is_for_workers else 0):
            starting.start_next(run.pk)


def drive(run: ReplayRun, scorers: Mapping[str, Scorer]) -> Iterator[None]:
    """One replay after another, here. It yields after each."""
    while scoring_turn := starting.start_next(run.pk):
        try:
            with scoring.using(scorers), suppress(Turn.DoesNotExist):  # its original has been deleted
                waiting.finish(scoring_turn)
        except KeyboardInterrupt:
            with suppress(Conversation.DoesNotExist):
                cancel(scoring_turn.conversation)  # or the sweep would give it to a worker
            raise
        yield


def _drive_to_end(run: ReplayRun, scorers: Mapping[str, Scorer]) -> None:
    for _ in drive(run, scorers):
        pass


def _ids_of(turns: Iterable[Turn] | Turn) -> list[str]:
    most = settings.MAX_REPLAY_TURNS
    if isinstance(turns, QuerySet) and turns.model._meta.concrete_model is Turn:
        ids = list(turns.values_list("pk", flat=True)[: most + 1])
    else:
        given = turns if isinstance(turns, Iterable) and not isinstance(turns, str) else [turns]
        ids = [_id_of(each) for each in islice(given, most + 1)]
    if len(ids) > most:
        raise LimitExceeded(gettext("A replay takes at most {limit} turns (MAX_REPLAY_TURNS).").format(limit=most))
    return list(dict.fromkeys(ids))


def _id_of(turn: object) -> str:
    if not isinstance(turn, Turn):
        raise InvalidInput(f"Only turns can be replayed, not {shorten(repr(turn))}.", field="turns")
    return turn.pk


def _cap(given: object) -> Decimal:
    if given is None:
        return dollars(settings.MAX_REPLAY_COST, 'AGENTKIT["MAX_REPLAY_COST"]')
    try:
        amount = dollars(given, "max_cost")
    except ConfigurationError as error:
        raise InvalidInput(str(error), field="max_cost") from None
    if amount > LARGEST_CAP:
        raise InvalidInput(f"max_cost can be at most {LARGEST_CAP} dollars.", field="max_cost")
    return amount
