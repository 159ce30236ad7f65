from django.db import models
from django.utils.functional import cached_property

from agentkit.models.base import Row, RowQuerySet
from agentkit.models.fields import IdField, JSONTextField
from agentkit.text import dumps


class Snapshot(Row):
    """The start of a prompt. A conversation's turns share one for as long as it stays the same."""

    id = IdField("snap")
    conversation = models.ForeignKey("Conversation", models.CASCADE, "snapshots", db_index=False)
    digest = models.CharField(max_length=64)
    instructions = models.TextField(blank=True)
    notes = models.TextField(blank=True)
    tools = JSONTextField(default=list)
    tool_calling = models.CharField(max_length=8, default="native")

    objects = RowQuerySet["Snapshot"].as_manager()

    class Meta:
        base_manager_name = "objects"
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["conversation", "digest"], name="agentkit_snapshot_once")]

    @cached_property
    def size(self) -> int:
        return len(dumps([self.instructions, self.notes, self.tools]).encode())
