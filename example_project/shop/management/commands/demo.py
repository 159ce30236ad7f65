import json
import time
from collections.abc import Iterator
from typing import Any

import httpx
from django.conf import settings
from django.core import mail
from django.core.management.base import BaseCommand, CommandError

from agentkit.models import Delivery, ModelCall, Turn
from example_project.shop.models import Refund
from example_project.shop.running import describe_model, site_and_worker
from example_project.shop.seed import PASSWORD

QUESTION = "My desk lamp arrived scratched. Could you refund $10 of it?"


class Command(BaseCommand):
    help = "Drive a refund through the REST API and a Celery worker, and print its steps."

    def handle(self, *args: Any, **options: Any) -> None:
        self.say(describe_model())
        # Kept in memory, so that the email isn't printed in the middle of an answer.
        settings.EMAIL_BACKEND = "django.core.mail.backends.locmem.EmailBackend"
        with site_and_worker(port=0) as address, self.client(address, "customer") as customer:
            Refund.objects.filter(order__number="A101").delete()  # so that it can be run again and again
            conversation = customer.post("conversations/", json={"agent": "support"}).raise_for_status().json()
            sent = customer.post(f"conversations/{conversation['id']}/turns/", json={"input": QUESTION})
            turn_id = sent.raise_for_status().json()["id"]
            self.say(f"\ncustomer: {QUESTION}")
            self.follow(customer, turn_id)
            for call in customer.get(f"conversations/{conversation['id']}/background-calls/").json()["results"]:
                if call["status"] == "awaiting_approval":
                    self.approve(call["id"], address)
                self.follow(customer, outcome_turn_of(customer, call["id"]))

        refunds = ", ".join(map(str, Refund.objects.filter(order__number="A101"))) or "none"
        calls = ModelCall.objects.filter(turn__conversation=conversation["id"]).count()
        self.say(f"\nThat took {calls} model calls. Refunds: {refunds}.")

    def follow(self, customer: httpx.Client, turn_id: str) -> None:
        for kind, data in events(customer, turn_id):
            self.show(kind, data)
        turn = Turn.objects.get(pk=turn_id)
        if turn.error:
            raise CommandError(f"The turn is {turn.status}: {turn.error['message']}\n{turn.error_detail}")

    def show(self, kind: str, data: dict[str, Any]) -> None:
        if kind == "text_delta":
            self.say(data["text"], ending="")
        elif kind == "reset" or (kind == "message" and data["role"] == "assistant" and data["text"]):
            self.say("")
        elif kind == "tool_call":
            self.say(f"  -> {data['name']} {json.dumps(data['arguments'])}")
        elif kind == "tool_result" and data["status"] == "submitted":
            self.say("  <- it goes on in the background")
        elif kind == "tool_result":
            self.say(f"  <- {json.dumps(data['error'] or data['result'])}")

    def approve(self, execution_id: str, address: str) -> None:
        while Delivery.objects.filter(execution=execution_id, error_detail="").exists():
            time.sleep(0.1)
        for email in getattr(mail, "outbox", ()):
            self.say(f"\nemail to {', '.join(email.to)}: {email.subject}")
        with self.client(address, "staff") as staff:
            approved = staff.post(f"tool-executions/{execution_id}/approve/").raise_for_status().json()
        self.say(f"staff approve, over the API: {approved['summary']}\n")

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


def outcome_turn_of(client: httpx.Client, execution_id: str) -> str:
    while not (turn_id := client.get(f"tool-executions/{execution_id}/").raise_for_status().json()["outcome_turn"]):
        time.sleep(0.1)
    return str(turn_id)
