"""Retrying many turns on another model. A request takes one batch, so that thousands outlast no server's timeout."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

from django import forms
from django.core import signing
from django.db.models import Q
from django.utils.translation import gettext

from agentkit.admin.model_choice import ModelChoiceForm
from agentkit.engine.verbs import control
from agentkit.exceptions import Conflict
from agentkit.models import Turn

BATCH = 200
BATCH_SECONDS = 5


def retriable(turns: Any) -> Any:
    """As `retrying.is_retriable`, oldest first."""
    statuses = [Turn.Status.FAILED, Turn.Status.STALE, Turn.Status.CANCELLED]
    ended = turns.filter(status__in=statuses, parent_turn=None, parent_tool_execution=None)
    return ended.not_withdrawn().filter(conversation__replay=None).order_by("created_at", "pk")


@dataclass
class Progress:
    """What one batch hands to the next, through the page."""

    last: list[str] | None = None  # when the last turn was created, and its id
    retried: int = 0
    refusals: dict[str, int] = field(default_factory=dict)  # how many, by the reason

    def signed(self) -> str:
        return signing.dumps(asdict(self), salt=__name__)

    def rest_of(self, turns: Any) -> Any:
        """By their place in the order, since a turn that was refused, or has failed again, is still among them."""
        if self.last is None:
            return retriable(turns)
        created_at, pk = self.last
        return retriable(turns).filter(Q(created_at__gt=created_at) | Q(created_at=created_at, pk__gt=pk))

    def retry_batch(self, turns: Any, model: str, log: Callable[[Turn], object]) -> None:
        stop_at = time.monotonic() + BATCH_SECONDS
        refusals = Counter(self.refusals)
        seen = set()
        for turn in self.rest_of(turns).select_related(None).only("created_at", "absorbed_by")[:BATCH]:
            self.last = [turn.created_at.isoformat(), turn.pk]
            if (lead := turn.absorbed_by_id or turn.pk) in seen:  # it shares the fate of the turn that it steered
                continue
            seen.add(lead)
            try:
                control.retry(turn, model=model)
            except Conflict as error:
                refusals[str(error)] += 1
            except Turn.DoesNotExist:
                refusals[gettext("The turn has been deleted.")] += 1
            else:
                log(turn)
                self.retried += 1
            if time.monotonic() > stop_at:
                break
        self.refusals = dict(refusals)


class RetryForm(ModelChoiceForm):
    progress = forms.CharField(required=False, widget=forms.HiddenInput)

    def clean_progress(self) -> Progress:
        signed = self.cleaned_data["progress"]
        try:
            return Progress(**signing.loads(signed, salt=__name__)) if signed else Progress()
        except signing.BadSignature:
            raise forms.ValidationError(gettext("Go back, and select the turns again.")) from None
