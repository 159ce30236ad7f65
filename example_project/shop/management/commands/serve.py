import threading
from contextlib import suppress
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from example_project.shop.running import describe_model, site_and_worker
from example_project.shop.seed import PASSWORD


class Command(BaseCommand):
    help = "Run the shop and a worker, for a browser."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *args: Any, port: int, **options: Any) -> None:
        with site_and_worker(port) as address, suppress(KeyboardInterrupt):
            self.stdout.write(
                f"{describe_model()}\n"
                f"Chat:  {address}/  (customer / {PASSWORD})\n"
                f"Admin: {address}/admin/  (staff / {PASSWORD}; use a private window, so as to be both at once)\n"
                "Stop with Ctrl-C."
            )
            self.stdout.flush()
            threading.Event().wait()
