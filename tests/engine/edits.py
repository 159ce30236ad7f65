"""What the tests of edits share."""

import json

import agentkit
from agentkit import Approval, ToolContext, tool
from tests.project.desk.models import Effect
from tests.support.helpers import assert_sound, drain, fresh

STAFF = Approval(permission="desk.approve")


def pay(ctx: ToolContext, amount: int = 5):
    Effect.objects.create(key=ctx.idempotency_key, note=str(amount))
    return f"Paid {amount}."


def paying(effect="atomic", function=pay, **options):
    return tool(function, name="pay", effect=effect, **options)


def payments():
    return sorted(int(note) for note in Effect.objects.values_list("note", flat=True))


def edit(turn, text="Edited.", **options):
    """Gives the new turn, once all work is done."""
    new = agentkit.send(turn.conversation, text, replaces=turn, **options)
    drain()
    assert_sound()
    return fresh(new)


def errors_of(turn):
    return [execution.error and execution.error["code"] for execution in turn.tool_executions.all()]


def _lines_after(words, prompt):
    return [json.loads(line) for text in prompt.texts("user") if words in text for line in text.splitlines()[1:]]


def done_before(prompt):
    """What the model is told that withdrawn turns did."""
    return _lines_after("The user has taken back", prompt)


def outcomes_in(prompt):
    return [each["outcome"] for each in _lines_after("submitted in the background has ended", prompt)]


def has_read(prompt, words):
    return words in json.dumps(prompt.body)
