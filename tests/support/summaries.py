"""Long histories, and a model that summarises them."""

import json

from agentkit.models import Message
from tests.support.provider import Raw


def is_summarising(prompt):
    return "You condense" in prompt.system


def model_with_window(model, size, otherwise):
    """It refuses a longer prompt, and numbers its summaries."""
    summaries = []

    def reply(prompt):
        if len(json.dumps(prompt.body)) > size:
            return Raw(400, {"error": {"code": "context_length_exceeded"}})
        if is_summarising(prompt):
            summaries.append(prompt.items[0][1])
            return f"SUMMARY-{len(summaries)}"
        return otherwise(prompt)

    model.default = reply
    return summaries


def fill(chat, count):
    blocks = [[{"type": "text", "text": f"message-{n}-" + "x" * 50}] for n in range(count)]
    rows = (
        Message(conversation=chat, sequence=n + 1, role=("user", "assistant")[n % 2], blocks=blocks[n])
        for n in range(count)
    )
    Message.objects.bulk_create(rows)
    chat.write(last_message_sequence=count)
