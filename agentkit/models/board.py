from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from agentkit.models.base import ChangingRow, RowQuerySet
from agentkit.models.fields import ExactCharField, IdField
from agentkit.models.turn import Turn


class Board(ChangingRow):
    """A namespace of tasks. Its row is their lock, and remembers which numbers have been used."""

    id = IdField("board")
    namespace = ExactCharField(_("namespace"), max_length=200)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, "agentkit_boards", null=True, blank=True)
    tenant = ExactCharField(max_length=200, blank=True)
    # A digest of the three above, since a unique index would not compare their nulls.
    scope = models.CharField(max_length=64, unique=True)
    # What it is deleted with, if its namespace is the id of one of these.
    conversation = models.ForeignKey("Conversation", models.CASCADE, "boards", null=True, blank=True)
    group = models.ForeignKey("AgentGroup", models.CASCADE, "boards", null=True, blank=True)
    last_number = models.PositiveIntegerField(default=0)

    objects = RowQuerySet["Board"].as_manager()

    class Meta:
        default_permissions = ()


class BoardTaskQuerySet(RowQuerySet["BoardTask"]):
    def release_claims_of(self, turn: Turn) -> None:
        if turn.status != Turn.Status.COMPLETED:
            held = self.filter(claimed_by=turn, status=BoardTask.Status.IN_PROGRESS)
            held.update(status=BoardTask.Status.PENDING, assignee="", claimed_by=None, updated_at=timezone.now())


class BoardTask(ChangingRow):
    class Status(models.TextChoices):
        PENDING = "pending", _("pending")
        IN_PROGRESS = "in_progress", _("in progress")
        COMPLETED = "completed", _("completed")

    id = IdField("task")
    board = models.ForeignKey(Board, models.CASCADE, "tasks", db_index=False)
    number = models.PositiveIntegerField(_("number"), help_text=_("Its id on its board, which is never used again."))
    subject = models.CharField(_("subject"), max_length=255)
    description = models.TextField(_("description"), blank=True)
    status = models.CharField(_("status"), max_length=16, choices=Status, default=Status.PENDING)
    blocked_by = models.JSONField(_("blocked by"), default=list, blank=True)
    assignee = models.CharField(_("assignee"), max_length=200, blank=True)
    working_directory = models.CharField(_("working directory"), max_length=1000, blank=True)
    claimed_by = models.ForeignKey(
        Turn, models.SET_NULL, "board_tasks", verbose_name=_("claimed by"), null=True, blank=True
    )

    objects = BoardTaskQuerySet.as_manager()

    class Meta:
        verbose_name = _("board task")
        verbose_name_plural = _("board tasks")
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["board", "number"], name="agentkit_task_number")]
