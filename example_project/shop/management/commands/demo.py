import json
from collections.abc import Iterator
from typing import Any

import httpx
from django.core.management.base import BaseCommand, CommandError

from agentkit.models import Turn
from example_project.shop.models import Refund
from example_project.shop.running import describe_model, site_and_worker
from example_project.shop.seed import PASSWORD

QUESTION = "My desk lamp arrived scratched. Could you refund $10 of it?"


class Command(BaseCommand):
    help = "Drive a turn through the REST API and a Celery worker, and print its steps."

    def handle(self, *args: Any, **options: Any) -> None:
        self.say(describe_model())
        with site_and_worker(port=0) as address, self.client(address, "customer") as customer:
            Refund.objects.filter(order__number="A101").delete()  # so that it can be run again and again
            conversation = customer.post("conversations/", json={"agent": "support"}).raise_for_status().json()
            sent = customer.post(f"conversations/{conversation['id']}/turns/", json={"input": QUESTION})
            turn_id = sent.raise_for_status().json()["id"]
            self.say(f"\ncustomer: {QUESTION}")
            for kind, data in events(customer, turn_id):
                self.show(kind, data, address)

        turn = Turn.objects.get(pk=turn_id)
        if turn.error:
            raise CommandError(f"The turn is {turn.status}: {turn.error['message']}\n{turn.error_detail}")
        refunds = ", ".join(map(str, Refund.objects.filter(order__number="A101"))) or "none"
        self.say(f"\nThe turn completed after {turn.model_calls.count()} model calls. Refunds: {refunds}.")

    def show(self, kind: str, data: dict[str, Any], address: str) -> None:
        if kind == "text_delta":
            self.say(data["text"], ending="")
        elif kind == "reset" or (kind == "message" and data["role"] == "assistant" and data["text"]):
            self.say("")
        elif kind == "tool_call":
            self.say(f"  -> {data['name']} {json.dumps(data['arguments'])}")
        elif kind == "tool_result":
            self.say(f"  <- {json.dumps(data['error'] or data['result'])}")
        elif kind == "approval" and data["state"] == "requested":
            self.say(f"  .. {data['name']} waits for staff, who approve it over the API")
            with self.client(address, "staff") as staff:
                staff.post(f"tool-executions/{data['id']}/approve/").raise_for_status()

    def say(self, text: str, ending: str = "\n") -> None:
        self.stdout.write(text, ending=ending)
        self.stdout.flush()

    def client(self, address: str, user: str) -> httpx.Client:
        return httpx.Client(base_url=f"{address}/api/", auth=(user, PASSWORD), timeout=60, trust_env=False)


def events(client: httpx.Client, turn_id: str) -> Iterator[tuple[str, dict[str, Any]]]:
    with client.stream("GET", f"turns/{turn_id}/events/") as response:
        kind = ""
        for line in response.raise_for_status().iter_lines():
            if line.startswith("event: "):
                kind = line.removeprefix("event: ")
            elif line.startswith("data: "):
                yield kind, json.loads(line.removeprefix("data: "))
