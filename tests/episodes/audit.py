"""Checks what the model was asked, what the customers were told and the rows that the tools left."""

from collections import Counter

from agentkit.models import Turn
from tests.chaos.audit import broken_transcripts, count_moves
from tests.chaos.tenants import count_by_schema, effects_everywhere, in_wrong_schema


def report(run):
    """Prints the counts, and returns the findings."""
    effects = effects_everywhere()
    episodes = [customer.episode for customer in run.customers]
    writes = [write for episode in episodes for write in episode.writes]
    landing = [write.label for write in writes if not write.is_refused]
    refused = [write.label for write in writes if write.is_refused]
    reads = {call.label for episode in episodes for call in episode.calls if call not in episode.writes}
    left_by_reads = [effect for effect in effects if effect.note in reads]
    left_by_writes = [effect for effect in effects if effect.note not in reads]
    rows = Counter(effect.note for effect in left_by_writes)
    tenants = {call.label: customer.tenant for customer in run.customers for call in customer.episode.calls}
    model = run.model
    kills = run.kills
    asked = set(model.matched)
    closed = sum((episode.id, episode.reply_positions[-1]) in asked for episode in episodes)

    print("\nWhat happened")
    print(f"{len(episodes):6} episodes, {closed} played to their end and closed with a line that was not recorded")
    print(f"{run.turns_sent:6} turns")
    print(f"{len(model.matched) + len(model.mismatches):6} prompts checked, {len(model.matched) - len(asked)} repeated")
    print(f"{len(model.new_ids):6} reused call ids made unique")
    print(f"{len(writes):6} writes in the recordings, {len(refused)} of them refused")
    print(f"{len(left_by_writes):6} writes landed: {count_by_schema(left_by_writes)}")
    print(f"{len(left_by_reads):6} reads run: {count_by_schema(left_by_reads)}")
    print(f"{run.staff.approvals:6} approvals")
    print(f"{kills.inside_writes + kills.at_any_moment:6} kills, {kills.inside_writes} aimed inside a write")
    print(f"{count_moves('recovered'):6} recoveries")

    rejections = [f"rejected: {why[:200]}" for why in run.cluster.provider.rejections]
    return {
        "prompts unlike the recording": [*model.mismatches, *rejections],
        "recorded prompts never sent": never_asked(episodes, asked),
        "turns without the recorded answer": wrong_answers(run.customers),
        "writes lost or repeated": [f"{label}: {rows[label]} rows" for label in landing if rows[label] != 1],
        "refused writes that left a row": [label for label in refused if rows[label]],
        "writes in the wrong schema": in_wrong_schema(left_by_writes, tenants),
        "reads in the wrong schema": in_wrong_schema(left_by_reads, tenants),
        "writes begun without approval": unapproved(run.customers, run.staff),
        "broken transcripts": broken_transcripts(),
        "planned kills not made": kills.missed(),
    }


def never_asked(episodes, asked):
    for episode in episodes:
        for position in episode.reply_positions:
            if (episode.id, position) not in asked:
                yield f"{episode}, the prompt for message {position}"


def wrong_answers(customers):
    turns = Turn.objects.in_bulk()
    for customer in customers:
        # Turns that were never sent show as prompts that were never sent.
        for turn_id, recorded in zip(customer.turn_ids, customer.episode.turns, strict=False):
            turn = turns[turn_id]
            if turn.status != "completed":
                yield f"{customer.episode}: {turn} is {turn.status}: {turn.error} {turn.error_detail[-200:]!r}"
            elif turn.output_text != recorded.answer:
                yield f"{customer.episode}: {turn} answered {turn.output_text[:80]!r}"


def unapproved(customers, staff):
    for customer in customers:
        for label, gate in customer.gates.items():
            if gate.entrants() and label not in staff.approved_in_time:
                yield label
