from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db.models import ProtectedError, QuerySet, RestrictedError

from agentkit.models import Conversation
from agentkit.sql import transactions
from agentkit.sql.locking import for_update

BATCH = 100


class Command(BaseCommand):
    help = "Delete conversations in which nothing has happened for some days. Those with an unfinished turn are kept."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--older-than", type=float, metavar="DAYS", required=True)
        parser.add_argument("--dry-run", action="store_true", help="Count them, and delete nothing.")

    def handle(self, *args: Any, older_than: float, dry_run: bool, **options: Any) -> None:
        if not 0 <= older_than <= 36500:
            raise CommandError(f"--older-than takes a number of days, from 0 to 36500, not {older_than}.")
        idle = Conversation.objects.idle_for(days=older_than).order_by("pk")
        total = idle.count()
        deleted = 0
        last = ""
        if dry_run:
            self.stdout.write(f"Dry run: {total} conversations would be deleted.")
            return
        while batch := list(idle.filter(pk__gt=last).values_list("pk", flat=True)[:BATCH]):
            deleted = deleted + self.delete(idle, batch)
            last = batch[-1]
            self.stdout.write(f"{deleted} of {total}")
        self.stdout.write(f"Deleted {deleted} conversations.")

    def delete(self, idle: QuerySet[Conversation], batch: list[str]) -> int:
        try:
            return _delete(idle, batch)
        except (ProtectedError, RestrictedError) as error:
            if len(batch) > 1:
                return sum(self.delete(idle, [pk]) for pk in batch)
            self.stdout.write(f"Kept {batch[0]}: {error.args[0]}")
            return 0


def _delete(idle: QuerySet[Conversation], batch: list[str]) -> int:
    with transactions.atomic():
        locked = list(for_update(Conversation.objects.filter(pk__in=batch), skip_locked=True))
        # Asked again under the locks, since someone may have just written to one.
        still_idle = list(idle.filter(pk__in=[conversation.pk for conversation in locked]).values_list("pk", flat=True))
        Conversation.objects.filter(pk__in=still_idle).delete()
    return len(still_idle)
