"""What a client may send. Any other field is ignored, so the owner, model, instructions and budget are never its."""

from typing import Any, get_args

from django.utils.translation import gettext
from rest_framework import serializers

from agentkit.engine.verbs import inputs
from agentkit.engine.verbs.sending import IfBusy

LONGEST_WAIT = 60


class Input(serializers.Serializer[Any]):
    pass


class ConversationChange(Input):
    title = serializers.CharField(max_length=255, required=False, allow_blank=True)
    metadata = serializers.DictField(required=False)

    def validate_metadata(self, value: object) -> dict[str, Any]:
        return inputs.metadata(value)


class NewConversation(ConversationChange):
    agent = serializers.CharField(max_length=64, required=False)
    group = serializers.CharField(max_length=64, required=False, help_text="Instead of an agent.")
    subject = serializers.CharField(max_length=255, required=False, allow_null=True, help_text="Its primary key.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if ("agent" in attrs) == ("group" in attrs):
            raise serializers.ValidationError({"agent": [gettext("Give either an agent or a group.")]})
        if "group" in attrs and attrs.get("subject") is not None:
            raise serializers.ValidationError({"subject": [gettext("A group's conversation takes no subject.")]})
        return attrs


class NewTurn(Input):
    input = serializers.CharField(trim_whitespace=False, allow_blank=True, default="")
    if_busy = serializers.ChoiceField(get_args(IfBusy), default="queue")
    files = serializers.ListField(child=serializers.FileField(), default=list)


class Decision(Input):
    reason = serializers.CharField(max_length=2000, allow_blank=True, default="")


class WaitQuery(Input):
    wait = serializers.FloatField(
        min_value=0, max_value=LONGEST_WAIT, default=0, help_text="Seconds to wait for it to end or need a person."
    )

    def validate_wait(self, value: float) -> float:
        return value if value > 0 else 0  # also for NaN


class EventsQuery(Input):
    last_event_id = serializers.CharField(required=False, allow_blank=True, help_text="Instead of the header.")


class UsageQuery(Input):
    group_by = serializers.ChoiceField(["day", "agent", "model", "label"], default="day")
    since = serializers.DateField(required=False, help_text="The first day to count.")
    until = serializers.DateField(required=False, help_text="The last day to count.")
    mine = serializers.BooleanField(default=False, help_text="Only your own, even if you may see everyone's.")
