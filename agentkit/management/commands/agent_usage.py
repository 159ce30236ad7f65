from argparse import ArgumentTypeError
from datetime import date
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from agentkit import usage_csv
from agentkit.exceptions import InvalidInput
from agentkit.management.terminal import printable
from agentkit.models import ModelCall
from agentkit.models.model_call import GROUPINGS
from agentkit.text import clean


class Command(BaseCommand):
    help = "Write the tokens and cost of model calls as CSV."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--since", type=_day, metavar="DAY", help="The first day to count, such as 2026-01-01.")
        parser.add_argument("--until", type=_day, metavar="DAY", help="The last day to count.")
        parser.add_argument("--tenant", help="Count only this tenant's. By default, everyone's.")
        parser.add_argument(
            "--group-by", nargs="+", action="extend", choices=GROUPINGS, help="One or more. By default, day."
        )

    def handle(self, *args: Any, tenant: str | None, group_by: list[str] | str | None, **options: Any) -> None:
        # `call_command` passes its keywords on as they are.
        since, until = (options[name] and _day(str(options[name])) for name in ("since", "until"))
        groupings = [group_by] if isinstance(group_by, str) else group_by or ["day"]
        if since and until and since > until:
            raise CommandError(f"--since {since} is after --until {until}.")
        model_calls = ModelCall.objects.on_days(since, until)
        if tenant is not None:
            model_calls = model_calls.filter(tenant=clean(tenant))
        try:
            self._write(usage_csv.render(model_calls, groupings))
        except InvalidInput as error:
            raise CommandError(str(error)) from None

    def _write(self, text: str) -> None:
        if self.stdout.isatty():
            self.stdout.write(printable(text.removeprefix("\ufeff").replace("\r\n", "\n"), keep="\n"))
        elif buffer := getattr(self.stdout, "buffer", None):  # so that no locale changes its encoding or line ends
            buffer.write(text.encode())
            buffer.flush()
        else:
            self.stdout.write(text)


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a day. Write it as 2026-01-31.") from None
