"""A few rules in place of a language model, so that the example runs with no key. It understands very little."""

import json
import re
import time
from typing import Any

from agentkit.blocks import text_block, text_of
from agentkit.providers import InProcess, Request, Usage

SECONDS_A_WORD = 0.06
SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}


class StandIn(InProcess):
    def respond(self, request: Request) -> None:
        asked_at = max(index for index, message in enumerate(request.messages) if message.role == "user")
        question = text_of(request.messages[asked_at].blocks)
        since = request.messages[asked_at:]
        results = {block["name"]: block["text"] for m in since for block in m.blocks if block["type"] == "tool_result"}
        self.reply.usage = Usage()
        is_greeter = "You are greeter" in request.instructions
        if isinstance(decision := greet(question) if is_greeter else decide(question, results), str):
            for word in re.findall(r"\S+\s*", decision):
                time.sleep(SECONDS_A_WORD)
                self.emit("text", word)
            self.reply.blocks = [text_block(decision)]
        else:
            name, arguments = decision
            self.reply.blocks = [{"type": "tool_call", "id": "", "name": name, "arguments": json.dumps(arguments)}]


def greet(question: str) -> str | tuple[str, dict[str, Any]]:
    if re.search(r"order|invoice|refund|return|remind|where|^\[This is not from the user", question, re.IGNORECASE):
        return "hand_off", {"to": "support", "say": "My colleague in support will help you with that."}
    return "Welcome! We are open from 9 to 5."


def decide(question: str, results: dict[str, str]) -> str | tuple[str, dict[str, Any]]:
    """An answer, or a tool to call."""
    if error := next((text for text in results.values() if text.startswith("Error: ")), None):
        return f"I'm sorry, I couldn't do that. {error.removeprefix('Error: ')}"
    if ended := re.search(r'^\{"tool":.*', question, re.MULTILINE):
        return pass_on(json.loads(ended[0]))
    if "refund" in results:
        return "I have asked a colleague to approve that, and will tell you what they say. Is there anything else?"
    if "get_return_label" in results:
        return f"Your return label is ready: {json.loads(results['get_return_label'])['tracking_number']}."
    if "order_invoice" in results:
        return "Here is your invoice."
    if "returns_policy" in results:
        return results["returns_policy"].splitlines()[0]
    if "policy" in question.lower():
        return "returns_policy", {}
    if "remind" in results:
        return "I will remind you."
    if "ask_for_a_person" in results:
        return "I have asked a colleague to join us. You can go on writing here meanwhile."
    if re.search(r"\b(person|human|someone|somebody)\b", question, re.IGNORECASE):
        return "ask_for_a_person", {"reason": f"The customer wrote: {question[:200]}"}
    if when := re.search(r"remind me in (\d+) (second|minute|hour|day)s?(.*)", question, re.IGNORECASE):
        return "remind", {
            "about": when[3].strip(" .") or "you asked for one",
            "seconds": int(when[1]) * SECONDS[when[2].lower()],
        }
    if "order_retrieve" in results:
        order = json.loads(results["order_retrieve"])
        if "invoice" in question.lower():
            return "order_invoice", {"number": order["number"]}
        if "return" in question.lower():
            return "get_return_label", {"number": order["number"]}
        if "refund" not in question.lower():
            return f"Order {order['number']} ({order['item']}) is {order['status']}. Is there anything else?"
        amount = re.search(r"\$(\d+(?:\.\d\d)?)", question)
        return "refund", {"number": order["number"], "amount": amount[1] if amount else order["refundable"]}
    if number := re.search(r"\b[A-Z]\d{3}\b", question.upper()):
        return "order_retrieve", {"number": number[0]}
    if "order_list" not in results:
        return "order_list", {}
    orders = json.loads(results["order_list"])
    for order in orders:
        if order["item"].split()[-1].lower() in question.lower():
            return "order_retrieve", {"number": order["number"]}
    listed = ", ".join(f"{order['number']} ({order['item']})" for order in orders) or "none"
    return f"I can find an order, or get an invoice, a return label or a refund. Your orders: {listed}. Which is it?"


def pass_on(ended: dict[str, Any]) -> str:
    """What to say when a background call has ended."""
    outcome = ended["outcome"].splitlines()[-1]  # after any note of what the approver changed
    if ended["status"] == "cancelled":
        return "That has been cancelled."
    if ended["status"] != "completed":
        return f"I'm sorry, that didn't go through. {outcome.removeprefix('Error: ')}"
    if ended["tool"] == "ask_for_a_person":
        return "I'm sorry, nobody is free just now. I will help as far as I can."
    if ended["tool"] == "refund":
        return f"Good news, a colleague has approved it. {outcome} It should reach you within five days."
    return str(outcome)
