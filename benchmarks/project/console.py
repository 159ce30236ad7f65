"""What the benchmarks ask of a process that has the project loaded."""

import time
from collections import Counter
from typing import Any

import django
from celery import current_app
from django.contrib.auth import get_user_model
from django.core.management import call_command
from django.db import transaction

import agentkit
from benchmarks.harness.remote import serve


def install() -> str:
    """Create the tables and a user, and return that user's token."""
    from rest_framework.authtoken.models import Token

    call_command("migrate", run_syncdb=True, verbosity=0)
    return str(Token.objects.create(user=get_user_model().objects.create_user("owner")).key)


def send(script: str, count: int) -> dict[str, Any]:
    """Turns in new conversations. They are committed together, so Celery gets them in one burst."""
    owner = _owner()
    with transaction.atomic():
        turns = [agentkit.send(agentkit.start("plain", owner=owner), script).pk for _ in range(count)]
        committing_at = time.monotonic()
    return {"turns": turns, "at": committing_at}


def run(agent: str, script: str) -> list[str]:
    turn = agentkit.run(agent, script, owner=_owner())
    return [turn.status, turn.output_text]


def outcomes(turns: list[str]) -> Counter[str]:
    from agentkit.models import Turn

    return Counter(f"{turn.status}: {turn.error or turn.output_text}" for turn in Turn.objects.filter(pk__in=turns))


def dispatch(task: str, count: int = 1, *arguments: object) -> float:
    sent_at = time.monotonic()
    for _ in range(count):
        current_app.tasks[task].delay(*arguments)
    return sent_at


def _owner() -> Any:
    return get_user_model().objects.get(username="owner")


if __name__ == "__main__":
    django.setup()
    from benchmarks.project import cloning, lines, pages, searches, tasks, timers  # noqa: F401

    serve(
        install,
        send,
        run,
        outcomes,
        dispatch,
        cloning.multiply,
        lines.fill_lines,
        lines.time_claim,
        pages.prepare,
        pages.visit,
        pages.count_swept,
        pages.prepare_with_waits,
        searches.fill_with_words,
        searches.time_migration,
        searches.prepare_searches,
        searches.time_search,
        timers.count_woken,
        timers.time_timers,
    )
