from datetime import UTC
from typing import Any

from django.core.exceptions import ValidationError
from django_filters import fields
from django_filters import rest_framework as filters

from agentkit.models import Message, ToolExecution, Turn


class _InUTC(fields.IsoDateTimeField):  # type: ignore[misc]
    """Databases hold a narrower range of offsets and years than can be written."""

    def clean(self, value: Any) -> Any:
        moment = super().clean(value)
        if moment and not 1000 <= moment.year <= 9000:
            raise ValidationError(self.error_messages["invalid"], code="invalid")
        return moment.astimezone(UTC) if moment and moment.tzinfo else moment


class MomentFilter(filters.IsoDateTimeFilter):  # type: ignore[misc]
    field_class = _InUTC


class Filters(filters.FilterSet):  # type: ignore[misc]
    created_after = MomentFilter("created_at", "gte")
    created_before = MomentFilter("created_at", "lt")


class ConversationFilters(Filters):
    agent = filters.CharFilter("agent_name")
    group = filters.CharFilter("group_id")
    subject = filters.CharFilter("subject_id")


class TurnFilters(Filters):
    agent = filters.CharFilter("agent_name")
    conversation = filters.CharFilter("conversation_id")
    status = filters.MultipleChoiceFilter(choices=Turn.Status.choices, distinct=False)


class MessageFilters(Filters):
    turn = filters.CharFilter("turn_id")
    role = filters.ChoiceFilter(choices=Message.Role.choices)
    kind = filters.ChoiceFilter(choices=Message.Kind.choices)
    after_sequence = filters.NumberFilter(method="after", min_value=0, max_value=2**31 - 1)

    def after(self, rows: Any, name: str, value: Any) -> Any:
        return rows.filter(sequence__gt=int(value))


class ToolExecutionFilters(Filters):
    tool_name = filters.CharFilter()
    status = filters.MultipleChoiceFilter(choices=ToolExecution.Status.choices, distinct=False)
