from typing import Self

from django.db import models
from django.utils.translation import gettext_lazy as _

from agentkit.models.base import ChangingRow, Row, RowQuerySet
from agentkit.models.fields import DollarField, IdField, JSONTextField
from agentkit.models.model_call import ModelCall, Totals


class ReplayRun(Row):
    """One call of `evaluation.replay`."""

    id = IdField("run")
    agent_name = models.CharField(_("agent name"), max_length=64, blank=True)  # empty for each turn's own
    model = models.CharField(_("model"), max_length=200, blank=True)
    scorers = JSONTextField(default=list)  # each one's name, and how a worker finds it
    max_cost = DollarField(verbose_name=_("spending cap"))
    allows_unpriced = models.BooleanField(default=False)  # whether a model that the cap can't count may be called
    is_for_workers = models.BooleanField(default=False)
    skipped = models.PositiveIntegerField(_("skipped"), default=0)  # turns that can't be replayed

    objects = RowQuerySet["ReplayRun"].as_manager()

    class Meta:
        verbose_name = _("replay")
        verbose_name_plural = _("replays")
        default_permissions = ("add", "view", "delete")

    @property
    def has_ended(self) -> bool:
        return not self.results.filter(scored_at=None).exists()

    def totals(self) -> Totals:
        """Tokens and cost of its replays, with their sub-agents and judges."""
        return ModelCall.objects.filter(turn__conversation__replay__run=self).totals()


class ReplayResultQuerySet(RowQuerySet["ReplayResult"]):
    def unstarted(self) -> Self:
        return self.filter(started_at=None)

    def scored(self) -> Self:
        return self.filter(scored_at__isnull=False)

    def differing(self) -> Self:
        return self.filter(same_calls=False)


class ReplayResult(ChangingRow):
    """One stored turn in a run. Deleting it deletes its replay's hidden conversations."""

    id = IdField("replay")
    run = models.ForeignKey(ReplayRun, models.CASCADE, "results", db_index=False)
    position = models.PositiveIntegerField()
    original = models.ForeignKey("Turn", models.CASCADE, "replays")
    turn = models.OneToOneField("Turn", models.SET_NULL, related_name="replay_result", null=True, blank=True)
    # By the id of each tool call of the replay's: `how` it was answered, and the `original` that it is the same as.
    calls = JSONTextField(default=dict)
    same_calls = models.BooleanField(null=True, blank=True)
    scores = JSONTextField(default=dict)
    score_notes = JSONTextField(default=dict)  # by a score's name: an `error`, or a judge's `model` and `reason`
    started_at = models.DateTimeField(null=True, blank=True)
    scored_at = models.DateTimeField(null=True, blank=True)

    objects = ReplayResultQuerySet.as_manager()

    class Meta:
        default_permissions = ()
        base_manager_name = "objects"
        ordering = ["position"]
        indexes = [models.Index(fields=["run", "started_at", "position"], name="agentkit_replay_next")]
