from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from agentkit import usage_csv
from agentkit.exceptions import InvalidInput
from agentkit.management.arguments import day, days_of
from agentkit.management.terminal import printable
from agentkit.models import ModelCall
from agentkit.models.model_call import GROUPINGS
from agentkit.text import clean


class Command(BaseCommand):
    help = "Write the tokens and cost of model calls as CSV."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--since", type=day, metavar="DAY", help="The first day to count, such as 2026-01-01.")
        parser.add_argument("--until", type=day, metavar="DAY", help="The last day to count.")
        parser.add_argument("--tenant", help="Count only this tenant's. By default, everyone's.")
        parser.add_argument(
            "--group-by", nargs="+", action="extend", choices=GROUPINGS, help="One or more. By default, day."
        )

    def handle(self, *args: Any, tenant: str | None, group_by: list[str] | str | None, **options: Any) -> None:
        groupings = [group_by] if isinstance(group_by, str) else group_by or ["day"]
        model_calls = ModelCall.objects.on_days(*days_of(options))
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
