"""Data only, since PostgreSQL can't change a table's rows and its schema in one transaction."""

from itertools import islice
from typing import Any

from django.db import migrations
from django.db.models import Exists, F, OuterRef, Q


def record_decisions(apps: Any, schema_editor: Any) -> None:
    alias = schema_editor.connection.alias
    decision = apps.get_model("agentkit", "Decision")
    executions = apps.get_model("agentkit", "ToolExecution").objects.using(alias).exclude(decided_at=None)
    recorded = set(decision.objects.using(alias).values_list("execution_id", flat=True))
    rows = executions.order_by().values(
        *("error", "started_at", "tool_name", "turn_id", "decided_by_id", "decided_at"),
        execution_id=F("pk"),
        conversation_id=F("turn__conversation_id"),
        tenant=F("turn__conversation__tenant"),
        agent_name=F("turn__agent_name"),
        permission=F("approval_permission"),
    )

    def record_of(*, error: Any, started_at: Any, decided_at: Any, **fields: Any) -> Any:
        is_denied = (error or {}).get("code") == "denied" and started_at is None
        return decision(verdict="denied" if is_denied else "approved", created_at=decided_at, **fields)

    records = (record_of(**row) for row in rows.iterator() if row["execution_id"] not in recorded)
    while batch := list(islice(records, 1000)):
        decision.objects.using(alias).bulk_create(batch)


def free_boards_from_strangers(apps: Any, schema_editor: Any) -> None:
    """A board that was merely named after someone else's group or conversation would be deleted with it."""
    alias = schema_editor.connection.alias
    boards = apps.get_model("agentkit", "Board").objects.using(alias)
    talks = apps.get_model("agentkit", "Conversation").objects.using(alias).filter(group=OuterRef("group"))
    talks = talks.filter(tenant=OuterRef("tenant"))
    of_its_owner = Q(owner=F("group__created_by")) | Exists(talks.filter(owner=OuterRef("owner")))
    of_nobody = Q(owner=None) & (Q(group__created_by=None) | Exists(talks.filter(owner=None)))
    rightful = boards.filter(of_its_owner | of_nobody, tenant=F("group__tenant"))

    wrong = set(boards.exclude(group=None).values_list("pk", flat=True)) - set(rightful.values_list("pk", flat=True))
    for pk in wrong:
        boards.filter(pk=pk).update(group=None)
    in_other_tenants = boards.exclude(conversation=None).exclude(tenant=F("conversation__tenant"))
    for pk in list(in_other_tenants.values_list("pk", flat=True)):
        boards.filter(pk=pk).update(conversation=None)


class Migration(migrations.Migration):
    dependencies = [("agentkit", "0002_approvals")]

    operations = [
        migrations.RunPython(record_decisions, migrations.RunPython.noop),
        migrations.RunPython(free_boards_from_strangers, migrations.RunPython.noop),
    ]
