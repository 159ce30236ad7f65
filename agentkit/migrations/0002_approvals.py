import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import agentkit.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("agentkit", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="agentgroup",
            options={"base_manager_name": "objects", "verbose_name": "group", "verbose_name_plural": "groups"},
        ),
        migrations.AddField(
            model_name="toolexecution",
            name="validated_arguments",
            field=agentkit.models.fields.JSONTextField(blank=True, null=True),
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False, verbose_name="created at"),
                ),
                ("id", agentkit.models.fields.IdField("dec")),
                ("execution_id", models.CharField(max_length=32, verbose_name="tool execution")),
                ("turn_id", models.CharField(max_length=32, verbose_name="turn")),
                ("conversation_id", models.CharField(max_length=32, verbose_name="conversation")),
                ("tenant", agentkit.models.fields.ExactCharField(blank=True, max_length=200, verbose_name="tenant")),
                ("agent_name", models.CharField(max_length=64, verbose_name="agent")),
                ("tool_name", models.CharField(max_length=200, verbose_name="tool name")),
                ("permission", models.CharField(blank=True, max_length=200, verbose_name="approval permission")),
                (
                    "verdict",
                    models.CharField(
                        choices=[("approved", "approved"), ("denied", "denied")], max_length=16, verbose_name="verdict"
                    ),
                ),
                (
                    "decided_by",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="decided by",
                    ),
                ),
            ],
            options={
                "verbose_name": "decision",
                "verbose_name_plural": "decisions",
                "default_permissions": ("view",),
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(fields=["execution_id"], name="agentkit_decision_execution"),
                    models.Index(fields=["conversation_id"], name="agentkit_decision_conversation"),
                    models.Index(fields=["created_at"], name="agentkit_decision_created"),
                ],
            },
        ),
    ]
