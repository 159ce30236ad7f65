from datetime import timedelta
from operator import attrgetter
from typing import Any, Self

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Coalesce
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from agentkit.blocks import Block, text_block
from agentkit.exceptions import ConfigurationError, TurnFailed
from agentkit.models.attachment import Attachment
from agentkit.models.base import ChangingRow, RowQuerySet, with_descendants
from agentkit.models.engine_keys import TurnOptions
from agentkit.models.fields import DatabaseNow, DollarField, IdField, JSONTextField, SparseIndex
from agentkit.models.message import Message
from agentkit.models.model_call import TOKEN_KINDS, ModelCall, Totals
from agentkit.models.tool_execution import ToolExecution

ENDED = ("completed", "failed", "cancelled", "stale")
INPUT_REJECTED = "input_rejected"  # an error's code
RATINGS_BY_WORD = {"good": [1], "bad": [-1], "any": [1, -1]}  # how staff choose rated turns


def no_usage() -> dict[str, int]:
    return dict.fromkeys(TOKEN_KINDS, 0)


class TurnQuerySet(RowQuerySet["Turn"]):
    def active(self) -> Self:
        return self.filter(active=True)

    def queued(self) -> Self:
        return self.filter(status=Turn.Status.PENDING, active=None).order_by("sequence")

    def claimable(self) -> Self:
        """Those that wait only for a worker."""
        return self.active().filter(status=Turn.Status.PENDING)

    def claimed(self) -> Self:
        return self.active().filter(status=Turn.Status.RUNNING)

    def against_limits(self) -> Self:
        """Those that count towards MAX_RUNNING_TURNS. A replay takes none of a customer's room."""
        return self.claimed().filter(conversation__replay=None)

    def parked_by_outage(self) -> Self:
        # The index on `wake_at` passes over the turns that wait for people.
        return self.filter(status=Turn.Status.WAITING, wake_at__isnull=False, outage_since__isnull=False)

    def without_settings(self) -> Self:
        """Those of the last hour that failed because TENANT_SETTINGS did. They made no model call to show it."""
        failed = self.filter(status=Turn.Status.FAILED, created_at__gte=timezone.now() - timedelta(hours=1))
        return failed.filter(error__code=ConfigurationError.code, error__message__startswith="TENANT_SETTINGS ")

    def unended(self) -> Self:
        return self.filter(status__in=[status for status in Turn.Status if status not in ENDED])

    def steering(self) -> Self:
        """Those that were sent to join the active turn, and have not begun by themselves."""
        return self.filter(options__if_busy="steer", context_message_sequence=None)

    def not_withdrawn(self) -> Self:
        return self.filter(withdrawn_by=None)

    def rated(self) -> Self:
        return self.filter(rated_at__isnull=False)

    def replayable(self) -> Self:
        """Those that were sent to a registered agent, that it took, and that have ended."""
        own = self.filter(conversation__parent=None, conversation__replay=None, absorbed_by=None)
        taken = own.filter(status__in=ENDED, started_at__isnull=False).exclude(options__has_key="definition")
        # What an input check has refused is shown to no model.
        return taken.exclude(Exists(Message.objects.filter(turn=OuterRef("pk"), rejection__gt="")))

    def with_key(self, key: str) -> Self:
        return self.filter(options__key=key)

    def sent(self) -> Self:
        """Without the outcome turns, which nobody sent."""
        return self.exclude(options__has_key="outcome_of")

    def in_chain(self, first_turn_id: str) -> Self:
        return self.filter(options__chain=first_turn_id)

    def speaking_alone(self) -> Self:
        return self.filter(options__speaks=True)

    def that_heard(self, sequence: int) -> Self:
        """The speeches that were made after hearing this message of their group's transcript."""
        return self.filter(options__heard__gte=sequence)

    def silent_for(self, seconds: float) -> Self:
        return (
            self.active()
            .alias(seen_at=Coalesce("heartbeat_at", "started_at", "created_at"))
            .filter(status__in=[Turn.Status.PENDING, Turn.Status.RUNNING])
            .filter(seen_at__lte=DatabaseNow() - timedelta(seconds=seconds))
        )

    def with_needs_person(self) -> Self:
        """Mark the turns that wait for a decision or an answer from outside, or stand behind one that does."""
        here = OuterRef("conversation")
        asking = ToolExecution.objects.awaiting_decision() | ToolExecution.objects.awaiting_answer()
        blocking = asking.in_foreground().filter(turn__status=Turn.Status.WAITING)
        # Three subqueries, since no index serves one with three alternatives.
        is_blocked: Any = (
            Exists(blocking.filter(turn__conversation=here))
            | Exists(blocking.filter(turn__root_turn__conversation=here))
            | Exists(blocking.filter(turn__conversation__parent=here, turn__root_turn__isnull=False))
        )
        return self.annotate(needs_person=is_blocked)

    def not_backing_off(self) -> Self:
        return self.filter(Q(wake_at=None) | Q(wake_at__lte=DatabaseNow()))

    def due(self) -> Self:
        return self.filter(status=Turn.Status.WAITING, wake_at__lte=DatabaseNow())


class Turn(ChangingRow):
    class Status(models.TextChoices):
        PENDING = "pending", _("pending")
        RUNNING = "running", _("running")
        WAITING = "waiting", _("waiting")
        COMPLETED = "completed", _("completed")
        FAILED = "failed", _("failed")
        CANCELLED = "cancelled", _("cancelled")
        STALE = "stale", _("stale")

    class Rating(models.IntegerChoices):
        GOOD = 1, _("good")
        BAD = -1, _("bad")

    id = IdField("turn")
    conversation = models.ForeignKey(
        "Conversation", models.CASCADE, "turns", verbose_name=_("conversation"), db_index=False
    )
    sequence = models.PositiveIntegerField(_("sequence"))
    agent_name = models.CharField(_("agent name"), max_length=64)
    status = models.CharField(_("status"), max_length=16, choices=Status, default=Status.PENDING)
    input = models.TextField(_("input"), blank=True)
    internal = models.BooleanField(
        _("internal"), default=False, db_default=False, help_text=_("Its input is hidden from the owner.")
    )
    model = models.CharField(_("model"), max_length=200, blank=True)
    options = models.JSONField(default=dict, blank=True)
    idempotency_digest = models.CharField(max_length=64, null=True, blank=True)  # noqa: DJ001
    request_digest = models.CharField(max_length=64, blank=True)

    output_text = models.TextField(_("output text"), blank=True)
    output_data = JSONTextField(null=True, blank=True)
    error = models.JSONField(null=True, blank=True)
    error_detail = models.TextField(blank=True)
    usage = models.JSONField(default=no_usage)
    cost = DollarField(verbose_name=_("cost"), null=True, blank=True)
    has_unpriced_calls = models.BooleanField(default=False)

    parent_turn = models.ForeignKey(
        "self", models.CASCADE, "children", verbose_name=_("parent turn"), null=True, blank=True
    )
    parent_tool_execution = models.OneToOneField(
        "ToolExecution", models.CASCADE, related_name="child_turn", null=True, blank=True
    )
    root_turn = models.ForeignKey(
        "self", models.CASCADE, "descendants", verbose_name=_("root turn"), null=True, blank=True
    )
    absorbed_by = models.ForeignKey(
        "self", models.CASCADE, "absorbed", verbose_name=_("absorbed by"), null=True, blank=True
    )
    has_children = models.BooleanField(default=False)  # so that most turns end without looking for any
    # The turn that replaced this one or an earlier one. With no constraint, since they are only ever deleted together.
    withdrawn_by = models.ForeignKey(
        "self",
        models.DO_NOTHING,
        "+",
        verbose_name=_("withdrawn by"),
        null=True,
        blank=True,
        db_index=False,
        db_constraint=False,
    )

    rating = models.SmallIntegerField(_("rating"), choices=Rating, null=True, blank=True)
    rating_comment = models.TextField(_("comment"), null=True, blank=True)  # noqa: DJ001
    rated_at = models.DateTimeField(_("rated at"), null=True, blank=True)

    context_message_sequence = models.PositiveIntegerField(null=True, blank=True)
    snapshot = models.ForeignKey("Snapshot", models.SET_NULL, "turns", null=True, blank=True)

    # True or null, never false: nulls don't collide, so a plain unique index allows one per conversation.
    active = models.BooleanField(null=True, blank=True)
    claim = models.CharField(max_length=32, blank=True)
    timeline = models.JSONField(default=list, blank=True)

    # Set only while it stands in its tenant's line for a worker: a digest of the tenant, and when it joined.
    line = models.BigIntegerField(null=True, blank=True)
    in_line_since = models.DateTimeField(null=True, blank=True)

    # What has been used of each allowance. `retry` resets them.
    steps = models.PositiveIntegerField(default=0)
    tool_calls_before = models.PositiveIntegerField(default=0)  # those made before the last retry
    repairs = models.PositiveIntegerField(default=0)
    model_retries = models.PositiveIntegerField(default=0)
    fallbacks = models.PositiveIntegerField(default=0)
    recoveries = models.PositiveIntegerField(_("recoveries"), default=0)
    resends = models.PositiveIntegerField(default=0)
    seconds_left = models.FloatField(null=True, blank=True)
    context_window = models.PositiveIntegerField(null=True, blank=True)  # as learnt from an overflow
    unknown_since = models.DateTimeField(null=True, blank=True)
    outage_since = models.DateTimeField(_("outage since"), null=True, blank=True)

    started_at = models.DateTimeField(_("started at"), null=True, blank=True)
    heartbeat_at = models.DateTimeField(_("heartbeat at"), null=True, blank=True)
    deadline_at = models.DateTimeField(null=True, blank=True)
    wake_at = models.DateTimeField(_("wake at"), null=True, blank=True)
    completed_at = models.DateTimeField(_("completed at"), null=True, blank=True)

    needs_person: bool  # from `with_needs_person`

    objects = TurnQuerySet.as_manager()

    class Meta:
        verbose_name = _("turn")
        verbose_name_plural = _("turns")
        base_manager_name = "objects"
        ordering = ["sequence"]
        permissions = [
            ("cancel_turn", "Can cancel turn"),
            ("retry_turn", "Can retry turn"),
            ("view_health", "Can view health"),
        ]
        indexes = [
            models.Index(fields=["status", "created_at"], name="agentkit_turn_status"),
            models.Index(fields=["created_at"], name="agentkit_turn_created"),
            models.Index(fields=["status", "wake_at"], name="agentkit_turn_due"),
            SparseIndex(fields=["line", "in_line_since"], name="agentkit_turn_line"),
            SparseIndex(fields=["rated_at"], name="agentkit_turn_rated"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["conversation", "sequence"], name="agentkit_turn_sequence"),
            models.UniqueConstraint(fields=["conversation", "active"], name="agentkit_turn_one_active"),
            models.UniqueConstraint(fields=["conversation", "idempotency_digest"], name="agentkit_turn_sent_once"),
            models.CheckConstraint(
                condition=Q(active__isnull=True) | (Q(active=True) & ~Q(status__in=ENDED)),
                name="agentkit_turn_ended_is_not_active",
            ),
            models.CheckConstraint(
                condition=Q(claim="") | Q(status="running", active__isnull=False),
                name="agentkit_turn_claimed_is_running",
            ),
        ]

    @property
    def has_ended(self) -> bool:
        return self.status in ENDED

    @property
    def is_claimable(self) -> bool:
        return self.status == self.Status.PENDING and bool(self.active)

    @property
    def is_withdrawn(self) -> bool:
        return self.withdrawn_by_id is not None

    @property
    def is_side_turn(self) -> bool:
        """Whether it is the hidden turn that runs one background call, its `parent_tool_execution`."""
        return self.parent_tool_execution_id is not None and self.parent_turn_id is None

    @property
    def is_unheard_outcome(self) -> bool:
        """Whether it is to tell the agent how a background call ended, and has never been active."""
        return self.context_message_sequence is None and self.engine_options.outcome_of is not None

    @property
    def engine_options(self) -> TurnOptions:
        return TurnOptions.of(self.options)

    @property
    def input_blocks(self) -> list[Block]:
        return [*([text_block(self.input)] if self.input else []), *(self.engine_options.files or [])]

    @property
    def attachments_for_owner(self) -> list[Attachment]:
        """The files that it was sent with, and then those of its tools."""
        shown = [each for each in self.attachments.all() if not each.private]
        sent = [each for each in shown if not (each.tool_execution_id or self.internal)]
        return sent + sorted((each for each in shown if each.tool_execution_id), key=attrgetter("created_at"))

    def add_options(self, added: TurnOptions) -> None:
        self.write(options={**self.options, **added.stored()})

    @property
    def watched_as(self) -> list[str]:
        """The turns in whose streams this one's unfinished replies are shown."""
        return [self.pk, self.parent_turn_id] if self.parent_turn_id and self.engine_options.speaks else [self.pk]

    def previous_error_code(self) -> str | None:
        """What the turn before this one failed with, if it did."""
        error = self.conversation.turns.filter(sequence__lt=self.sequence).values_list("error", flat=True).last()
        return error["code"] if error else None

    def raise_for_status(self) -> Self:
        """Raise `TurnFailed` unless the turn has completed."""
        if self.status == self.Status.COMPLETED:
            return self
        error = self.error or {"code": "not_finished", "message": "It has not finished."}
        raise TurnFailed(f"Turn {self.pk} is {self.status} ({error['code']}). {error['message']}", code=error["code"])

    def totals(self) -> Totals:
        """Tokens and cost of this turn with its descendants. `usage` and `cost` are its own alone."""
        return ModelCall.objects.filter(turn__in=with_descendants(Turn.objects.all(), "parent_turn", self.pk)).totals()
