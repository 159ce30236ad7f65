"""Checks the promises against the rows that the tools left, which the engine knows nothing of."""

import json
from collections import Counter, defaultdict

from agentkit.models import Attachment, Conversation, ToolExecution, Turn
from tests.chaos import guarded, shares
from tests.chaos.agents import TIMED_OUT, heard
from tests.chaos.edits import is_withdrawn
from tests.chaos.tenants import count_by_schema, effects_everywhere, in_wrong_schema
from tests.project.desk.models import Ticket
from tests.support.helpers import broken_invariants, everything_stored


def report(load, provider):
    """Prints the counts, and returns the findings."""
    effects = effects_everywhere()
    keys = defaultdict(list)
    for _, note, key in effects:
        keys[note].append(key)
    calls = defaultdict(list)
    for execution in ToolExecution.objects.filter(turn__conversation__replay=None).select_related("turn__conversation"):
        calls[execution.effect].append(execution)
    edited = set(load.editor.calls())

    def left_by(execution):
        return [key for key in keys[execution.arguments.get("note")] if execution not in edited or key == execution.pk]

    print("\nWhat happened")
    print(f"{len(load.answers):6} turns sent, with {count_moves('recovered')} recoveries")
    for effect in ("atomic", "external", "idempotent", "read"):
        statuses = Counter(execution.status for execution in calls[effect])
        ends = ", ".join(f"{count} {status}" for status, count in sorted(statuses.items()))
        print(f"{sum(len(left_by(execution)) for execution in calls[effect]):6} {effect} effects, for calls: {ends}")
    # A request for a person has no answer and, once somebody has come, no outcome.
    executions = ToolExecution.objects.exclude(tool_name="ask_for_a_person")
    waits = list(executions.exclude(wait=None))
    background = list(executions.filter(background=True))
    ended = [
        turn for turn in Turn.objects.filter(conversation__replay=None) if turn.has_ended and not turn.is_side_turn
    ]
    print(f"{len(waits):6} waits, of which {sum(each.result == TIMED_OUT for each in waits)} timed out")
    print(f"{len(background):6} background calls")
    refused = Turn.objects.filter(input=guarded.REFUSED).count()
    print(f"{Attachment.objects.count():6} files from tools, and {refused} messages for an input check to refuse")
    cut_short = Turn.objects.filter(error__code="taken_over").count()
    print(f"{len(load.desk.conversations):6} conversations taken over by staff, which cancelled {cut_short} turns")
    repeats = load.editor.calls().filter(error__code="repeated_call").count()
    cancelled = Turn.objects.filter(error__code="withdrawn").count()
    print(f"{len(load.editor.made):6} edits, which cancelled {cancelled} turns, and {repeats} calls refused as repeats")
    print(f"{len(load.replayer.runs):6} turns replayed")
    print(f"{sum(len(keys[heard(turn)]) for turn in ended):6} atomic deliveries, for {len(ended)} turns that ended")
    print(f"{len(effects):6} effects in all: {count_by_schema(effects)}")
    claims = [count == shares.LIMITS[tenant] for tenant, _, count in shares.running_at_each_claim()]
    print(f"{len(claims):6} claims, of which {sum(claims)} took a tenant's last room")
    print(f"{len(provider.prompts):6} requests to the model, and {count_moves('outage')} waits for an outage to end")

    return {
        "turns lost": lost_turns(load),
        "atomic effects missing or extra": [*wrong_atomic(calls["atomic"], left_by), *wrong_tickets(calls, left_by)],
        "external effects repeated or missing": wrong_external(calls["external"], left_by),
        "idempotent effects missing, or with a changed key": wrong_idempotent(calls["idempotent"], left_by),
        "waits with two answers, or a lost one": wrong_answers(waits, load),
        "background outcomes lost or doubled": wrong_outcomes(background),
        "files lost, doubled or orphaned": guarded.wrong_files(),
        "refused or masked text let through": guarded.leaks(provider.prompts),
        "effects repeated after an edit": load.editor.repeated_effects(keys),
        "withdrawn words in a later prompt": load.editor.leaks(provider.prompts),
        "replays lost, or with an effect": load.replayer.broken_promises(keys),
        "two holders, or an agent that spoke while held": load.desk.broken_promises(),
        "atomic deliveries lost or doubled": [f"{t}: {len(keys[heard(t)])}" for t in ended if len(keys[heard(t)]) != 1],
        "effects in the wrong schema": in_wrong_schema(effects, tenant_by_note()),
        "requests with another tenant's key": shares.with_wrong_key(provider.prompts),
        "keys in a row": [key for key in map(shares.key_of, shares.LIMITS) if key in everything_stored()],
        "claims over a tenant's limit": shares.over_the_limit(),
        "speeches or children lost or repeated": wrong_children(load),
        "broken transcripts": [*broken_transcripts(), *(f"rejected: {why[:200]}" for why in provider.rejections)],
    }


def count_moves(reason):
    return sum(entry.get("reason") == reason for turn in Turn.objects.all() for entry in turn.timeline)


def tenant_by_note():
    """A child is held to the tenant at the top, which the workload chose, and not to the engine's copy of it."""
    tenants = {}
    for execution in ToolExecution.objects.select_related("turn__conversation__root"):
        conversation = execution.turn.conversation
        tenants[execution.arguments.get("note")] = (conversation.root or conversation).tenant
    return tenants | {heard(turn): turn.conversation.tenant for turn in Turn.objects.select_related("conversation")}


def lost_turns(load):
    turns = Turn.objects.in_bulk()
    for turn_id, answer in load.answers.items():
        if not (turn := turns.get(turn_id)):
            yield f"{turn_id} is gone"
        elif (turn.status, turn.output_text) != ("completed", answer) and not was_stopped(turn):
            yield f"{turn} is {turn.status}: {turn.error} {turn.error_detail[-200:]!r}"


def was_stopped(turn):
    """By staff who took over, or by an edit."""
    return turn.status == "cancelled" and (turn.error["code"] == "taken_over" or is_withdrawn(turn))


def wrong_children(load):
    for turn in Turn.objects.filter(pk__in=load.speakers):
        spoke = sorted(turn.messages.filter(role="assistant").values_list("agent_name", flat=True))
        if spoke != load.speakers[turn.pk]:
            yield f"{turn} was answered by {spoke}, not {load.speakers[turn.pk]}"
    for turn in Turn.objects.not_withdrawn().filter(agent_name="boss"):
        if turn.children.count() != turn.tool_executions.count():
            yield f"{turn} has {turn.children.count()} children"
    for turn in Turn.objects.exclude(pk__in=load.answers).exclude(status="completed").exclude(input=guarded.REFUSED):
        if not was_stopped(turn):
            yield f"the child or background {turn} is {turn.status}: {turn.error}"


def wrong_answers(waits, load):
    for execution in waits:
        if [execution.result] != (accepted := load.accepted[execution.pk] or [TIMED_OUT]):
            yield f"{execution} is {execution.status} with {execution.result!r}, and should have {accepted}"


def wrong_outcomes(background):
    """By what the model was told, and not by the engine's own link to the turn that told it."""
    for execution in background:
        if is_withdrawn(execution.turn):
            continue
        note = json.dumps(execution.arguments["note"])
        hidden = execution.turn.conversation.messages.filter(internal=True, withdrawn_at_turn=None)
        told = [each for each in hidden if note in each.text]
        if len(told) != 1 or f'"status":"{execution.status}"' not in told[0].text:
            yield f"{execution} is {execution.status}, and the agent was told {[each.text[-100:] for each in told]}"


def wrong_atomic(executions, left_by):
    for execution in executions:
        if len(left_by(execution)) != (execution.status == "completed"):
            yield f"atomic {execution} is {execution.status} with {len(left_by(execution))} effects"


def wrong_tickets(calls, left_by):
    """Atomic tools also add one to their subject, under its row lock. Other tools may or may not have got that far."""
    least = Counter()
    most = Counter()
    for effect, executions in calls.items():
        for execution in executions:
            subject = execution.turn.conversation.subject_id
            is_done = execution.status == "completed"
            least[subject] += is_done
            most[subject] += is_done if effect == "atomic" else len(left_by(execution))
    for ticket in Ticket.objects.all():
        if not least[str(ticket)] <= ticket.count <= most[str(ticket)]:
            yield f"ticket {ticket} counts {ticket.count}, not {least[str(ticket)]} to {most[str(ticket)]}"


def wrong_idempotent(calls, left_by):
    keys = {call: len(set(left_by(call))) for call in calls}
    return [f"{call}: {n} keys" for call, n in keys.items() if n > 1 or (call.status == "completed" and not n)]


def wrong_external(executions, left_by):
    for execution in executions:
        allowed = {"completed": [1], "interrupted": [0, 1], "running": [0, 1]}.get(execution.status, [0])
        if len(left_by(execution)) not in allowed:
            yield f"external {execution} is {execution.status} with {len(left_by(execution))} effects"


def broken_transcripts():
    for conversation in Conversation.objects.all():
        if broken := list(broken_invariants(conversation)):
            yield f"{conversation}: {', '.join(broken)}"
