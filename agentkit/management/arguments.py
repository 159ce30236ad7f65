from argparse import ArgumentTypeError
from collections.abc import Mapping
from datetime import date
from typing import Any

from django.core.management.base import CommandError


def day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a day. Write it as 2026-01-31.") from None


def days_of(options: Mapping[str, Any]) -> tuple[date | None, date | None]:
    """Those of `--since` and `--until`."""
    try:  # `call_command` passes its keywords on as they are
        since, until = (options[name] and day(str(options[name])) for name in ("since", "until"))
    except ArgumentTypeError as error:
        raise CommandError(str(error)) from None
    if since and until and since > until:
        raise CommandError(f"--since {since} is after --until {until}.")
    return since, until
