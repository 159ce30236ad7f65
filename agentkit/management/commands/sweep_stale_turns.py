from collections import Counter
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from agentkit.engine.sweep import Sweep


class Command(BaseCommand):
    help = "Resume turns whose worker has gone silent, send lost ones again, and wake those that are due."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--older-than", type=float, metavar="SECONDS", help="Default: the STALE_AFTER setting.")
        parser.add_argument("--dry-run", action="store_true", help="Say what would be done, and do nothing.")
        parser.add_argument("--no-resume", action="store_true", help="End silent turns as stale instead.")

    def handle(self, *args: Any, older_than: float | None, dry_run: bool, no_resume: bool, **options: Any) -> None:
        if older_than is not None and not 0 <= older_than < 1e9:
            raise CommandError(f"--older-than takes a number of seconds, zero or more, not {older_than}.")
        done = Sweep(older_than=older_than, resume=not no_resume, dry_run=dry_run).run()
        for turn_id, action in done.items():
            self.stdout.write(f"{turn_id} {'would be ' if dry_run else ''}{action}")
        counts = ", ".join(f"{count} {action}" for action, count in Counter(done.values()).items())
        self.stdout.write(f"{'Dry run' if dry_run else 'Swept'}: {counts or 'nothing to do'}.")
        if "unsent" in done.values():
            raise CommandError("The broker could not be reached. The unsent turns stay pending.")
