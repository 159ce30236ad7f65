"""Checks the promises against the rows that the tools left, which the engine knows nothing of."""

from collections import Counter, defaultdict

from agentkit.models import Conversation, ToolExecution, Turn
from tests.chaos.tenants import count_by_schema, effects_everywhere, in_wrong_schema
from tests.project.desk.models import Ticket
from tests.support.helpers import broken_invariants


def report(load, provider):
    """Prints the counts, and returns the findings."""
    effects = effects_everywhere()
    keys = defaultdict(list)
    for _, note, key in effects:
        keys[note].append(key)
    calls = defaultdict(list)
    for execution in ToolExecution.objects.select_related("turn__conversation"):
        calls[execution.effect].append(execution)

    def left_by(execution):
        return keys[execution.arguments.get("note")]

    print("\nWhat happened")
    print(f"{len(load.answers):6} turns sent, with {count_takeovers()} takeovers")
    for effect in ("atomic", "external", "idempotent", "read"):
        statuses = Counter(execution.status for execution in calls[effect])
        ends = ", ".join(f"{count} {status}" for status, count in sorted(statuses.items()))
        print(f"{sum(len(left_by(execution)) for execution in calls[effect]):6} {effect} effects, for calls: {ends}")
    print(f"{len(effects):6} effects in all: {count_by_schema(effects)}")

    return {
        "turns lost": lost_turns(load),
        "atomic effects missing or extra": [*wrong_atomic(calls["atomic"], left_by), *wrong_tickets(calls, left_by)],
        "external effects repeated or missing": wrong_external(calls["external"], left_by),
        "idempotent calls with a changed key": [f"{e}: keys" for e in calls["idempotent"] if len(set(left_by(e))) > 1],
        "effects in the wrong schema": in_wrong_schema(effects, tenant_by_note()),
        "speeches or children lost or repeated": wrong_children(load),
        "broken transcripts": [*broken_transcripts(), *(f"rejected: {why[:200]}" for why in provider.rejections)],
    }


def count_takeovers():
    return sum(entry.get("reason") == "recovered" for turn in Turn.objects.all() for entry in turn.timeline)


def tenant_by_note():
    """A child is held to the tenant at the top, which the workload chose, and not to the engine's copy of it."""
    tenants = {}
    for execution in ToolExecution.objects.select_related("turn__conversation__root"):
        conversation = execution.turn.conversation
        tenants[execution.arguments.get("note")] = (conversation.root or conversation).tenant
    return tenants


def lost_turns(load):
    turns = Turn.objects.in_bulk()
    for turn_id, answer in load.answers.items():
        if not (turn := turns.get(turn_id)):
            yield f"{turn_id} is gone"
        elif (turn.status, turn.output_text) != ("completed", answer):
            yield f"{turn} is {turn.status}: {turn.error} {turn.error_detail[-200:]!r}"


def wrong_children(load):
    for turn in Turn.objects.filter(pk__in=load.speakers):
        spoke = sorted(turn.messages.filter(role="assistant").values_list("agent_name", flat=True))
        if spoke != load.speakers[turn.pk]:
            yield f"{turn} was answered by {spoke}, not {load.speakers[turn.pk]}"
    for turn in Turn.objects.filter(agent_name="boss"):
        if turn.children.count() != turn.tool_executions.count():
            yield f"{turn} has {turn.children.count()} children"
    for turn in Turn.objects.exclude(pk__in=load.answers).exclude(status="completed"):
        yield f"the child or background {turn} is {turn.status}: {turn.error}"


def wrong_atomic(executions, left_by):
    for execution in executions:
        if len(left_by(execution)) != (execution.status == "completed"):
            yield f"atomic {execution} is {execution.status} with {len(left_by(execution))} effects"


def wrong_tickets(calls, left_by):
    """Atomic tools also add one to their subject, under its row lock. Other tools may or may not have got that far."""
    least, most = Counter(), Counter()
    for effect, executions in calls.items():
        for execution in executions:
            subject, is_done = execution.turn.conversation.subject_id, execution.status == "completed"
            least[subject] += is_done
            most[subject] += is_done if effect == "atomic" else len(left_by(execution))
    for ticket in Ticket.objects.all():
        if not least[str(ticket)] <= ticket.count <= most[str(ticket)]:
            yield f"ticket {ticket} counts {ticket.count}, not {least[str(ticket)]} to {most[str(ticket)]}"


def wrong_external(executions, left_by):
    for execution in executions:
        allowed = {"completed": [1], "interrupted": [0, 1], "running": [0, 1]}.get(execution.status, [0])
        if len(left_by(execution)) not in allowed:
            yield f"external {execution} is {execution.status} with {len(left_by(execution))} effects"


def broken_transcripts():
    for conversation in Conversation.objects.all():
        if broken := list(broken_invariants(conversation)):
            yield f"{conversation}: {', '.join(broken)}"
