import json
from collections.abc import Iterator
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from agentkit.engine.health import health
from agentkit.management.terminal import printable


class Command(BaseCommand):
    help = "Say whether agentkit is working, and exit with 1 if it is not."
    requires_system_checks: Any = []  # they take longer than the command

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true", dest="as_json", help="Print what agentkit.health() gives.")

    def handle(self, *args: Any, as_json: bool, **options: Any) -> None:
        report = health()
        self.stdout.write(json.dumps(report, indent=2) if as_json else "\n".join(map(printable, _lines(report))))
        if not report["ok"]:
            raise CommandError(f"Not ok: {', '.join(dict.fromkeys(each['code'] for each in report['problems']))}.")


def _lines(report: dict[str, Any]) -> Iterator[str]:
    yield "OK" if report["ok"] else "NOT OK"
    for problem in report["problems"]:
        yield "  {code}: {message}".format(**problem)
    yield ""
    workers = report["workers"]
    alive = {True: "alive", False: "none", None: "unknown"}[workers["alive"]]
    yield f"Workers: {alive}" + (f" (queue {workers['queue']!r})" if workers["queue"] else "")
    yield "Broker: " + {True: "reachable", False: "unreachable", None: "not asked"}[workers["broker_reachable"]]
    turns = report["turns"]
    oldest = f", the oldest for {turns['oldest_pending_seconds']} s" if turns["pending"] else ""
    yield f"Pending turns: {turns['pending']}{oldest}"
    yield f"Pending at their tenant's limit: {turns['pending_at_limit']}"
    yield f"Running turns: {turns['running']}, of which {report['stale']['silent']} with a silent worker"
    yield f"Parked by an outage: {turns['parked_by_outage']}"
    if turns["without_settings"]:
        yield f"Failed in TENANT_SETTINGS in the last hour: {turns['without_settings']}"
    yield f"Ended stale in the last hour: {report['stale']['ended']}"
    yield f"Interrupted calls to check: {report['unchecked_calls']}"
    yield "Model calls in the last 5 minutes:" + ("" if report["providers"] else " none")
    for provider in report["providers"]:
        codes = ", ".join(f"{count} {code}" for code, count in provider["codes"].items())
        yield "  {provider}: {failures} of {calls} failed".format(**provider) + (f" ({codes})" if codes else "")
        for tenant in provider["tenants"]:
            yield "    tenant {tenant!r}: {failures} of {calls}".format(**tenant)
    yield "Listeners in trouble:" + ("" if report["listeners"] else " none")
    for listener in report["listeners"]:
        yield "  {listener}: {retrying} retrying, {failed} failed".format(**listener)
