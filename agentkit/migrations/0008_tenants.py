import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import agentkit.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("agentkit", "0007_words"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="TenantLimit",
            fields=[
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False, verbose_name="created at"),
                ),
                ("updated_at", models.DateTimeField(auto_now=True, verbose_name="updated at")),
                ("id", agentkit.models.fields.IdField("limit")),
                ("tenant", agentkit.models.fields.ExactCharField(max_length=200)),
                ("limit", models.PositiveIntegerField()),
                ("reached_at", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="HealthPage",
            fields=[],
            options={
                "verbose_name": "health",
                "verbose_name_plural": "health",
                "proxy": True,
                "default_permissions": (),
                "indexes": [],
                "constraints": [],
            },
            bases=("agentkit.turn",),
        ),
        migrations.AlterModelOptions(
            name="toolexecution",
            options={
                "base_manager_name": "objects",
                "ordering": ["sequence"],
                "permissions": [("check_toolexecution", "Can mark an interrupted call as checked")],
                "verbose_name": "tool execution",
                "verbose_name_plural": "tool executions",
            },
        ),
        migrations.AlterModelOptions(
            name="turn",
            options={
                "base_manager_name": "objects",
                "ordering": ["sequence"],
                "permissions": [
                    ("cancel_turn", "Can cancel turn"),
                    ("retry_turn", "Can retry turn"),
                    ("view_health", "Can view health"),
                ],
                "verbose_name": "turn",
                "verbose_name_plural": "turns",
            },
        ),
        migrations.AddField(
            model_name="toolexecution",
            name="approval_editable",
            field=agentkit.models.fields.JSONTextField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="toolexecution",
            name="check_note",
            field=models.TextField(blank=True, null=True, verbose_name="note of the check"),
        ),
        migrations.AddField(
            model_name="toolexecution",
            name="checked_at",
            field=models.DateTimeField(blank=True, null=True, verbose_name="checked at"),
        ),
        migrations.AddField(
            model_name="toolexecution",
            name="checked_by",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
                verbose_name="checked by",
            ),
        ),
        migrations.AddField(
            model_name="turn",
            name="in_line_since",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="turn",
            name="line",
            field=models.BigIntegerField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="turn",
            name="outage_since",
            field=models.DateTimeField(blank=True, null=True, verbose_name="outage since"),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=agentkit.models.fields.SparseIndex(fields=["line", "in_line_since"], name="agentkit_turn_line"),
        ),
        migrations.AddConstraint(
            model_name="tenantlimit",
            constraint=models.UniqueConstraint(fields=("tenant",), name="agentkit_limit_once"),
        ),
    ]
