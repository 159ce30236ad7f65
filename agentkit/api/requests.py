"""What a client may send. Any other field is ignored, so the owner, model, instructions and budget are never its."""

from typing import Any, get_args

from django.utils.translation import gettext
from rest_framework import serializers

from agentkit.api import fields
from agentkit.engine.verbs import approvals, checking, inputs, rating
from agentkit.models.engine_keys import IfBusy
from agentkit.models.model_call import GROUPINGS

LONGEST_WAIT = 60


class Input(serializers.Serializer[Any]):
    def __init_subclass__(cls) -> None:
        for field in cls._declared_fields.values():
            fields.require_bounded(field)


class ConversationChange(Input):
    title = fields.Text(max_length=255, required=False, allow_blank=True)
    metadata = fields.Object(required=False)

    def validate_metadata(self, value: object) -> dict[str, Any]:
        return inputs.metadata(value)


class NewConversation(ConversationChange):
    agent = fields.Text(max_length=64, required=False)
    group = fields.Text(max_length=64, required=False, help_text="Instead of an agent.")
    subject = fields.Text(max_length=255, required=False, allow_null=True, help_text="Its primary key.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if ("agent" in attrs) == ("group" in attrs):
            raise serializers.ValidationError({"agent": [gettext("Give either an agent or a group.")]})
        if "group" in attrs and attrs.get("subject") is not None:
            raise serializers.ValidationError({"subject": [gettext("A group's conversation takes no subject.")]})
        return attrs


class NewTurn(Input):
    input = fields.Text(trim_whitespace=False, allow_blank=True, default="")
    if_busy = fields.Choice(get_args(IfBusy), default="queue")
    files = fields.List(serializers.FileField(), most="MAX_FILES", default=list)
    replaces = fields.Text(
        max_length=32,
        required=False,
        allow_null=True,
        help_text="The id of a turn to withdraw, with all later ones. The agent must allow edits.",
    )
    keep_files = serializers.BooleanField(default=False, help_text="Send the replaced turn's files again too.")


class Rating(Input):
    value = fields.Integer(min_value=-1, max_value=1, allow_null=True, help_text="1 or -1. Null takes a rating back.")
    comment = fields.Text(max_length=rating.LONGEST_COMMENT, allow_blank=True, default="")


class Decision(Input):
    reason = fields.Text(max_length=approvals.LONGEST_REASON, allow_blank=True, default="")


class Approval(Decision):
    arguments = fields.Object(
        required=False, allow_null=True, help_text="Only those that the call lists as `editable` may be changed."
    )
    validated_arguments = fields.Object(
        required=False, allow_null=True, help_text="If given, they must be the call's own."
    )


class Answer(Input):
    result = serializers.JSONField(required=False, allow_null=True, help_text="It must fit the wait's `expects`.")
    error = fields.Text(max_length=2000, required=False, help_text="In place of a result: what the model is told.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if not attrs:
            raise serializers.ValidationError({"result": [gettext("Give a result or an error.")]})
        return attrs


class Check(Input):
    note = fields.Text(max_length=checking.LONGEST_NOTE, allow_blank=True, default="", help_text="What you found.")


class WaitQuery(Input):
    wait = serializers.FloatField(
        min_value=0, max_value=LONGEST_WAIT, default=0, help_text="Seconds to wait for it to end or need a person."
    )

    def validate_wait(self, value: float) -> float:
        return value if value > 0 else 0  # also for NaN


class EventsQuery(Input):
    last_event_id = fields.Text(required=False, allow_blank=True, help_text="Instead of the header.")


class ConversationEventsQuery(EventsQuery):
    last = fields.Integer(min_value=1, max_value=10**9, required=False, help_text="Begin this many turns from the end.")
    before = fields.Integer(
        min_value=1, max_value=10**9, required=False, help_text="End before the turn with this sequence."
    )
    follow = serializers.BooleanField(default=True, help_text="If false, send what there is, and end.")


class TakeOver(Input):
    force = serializers.BooleanField(default=False, help_text="Take it even if a colleague holds it.")


class Reply(Input):
    text = fields.Text(trim_whitespace=False)


class HandBack(Input):
    note = fields.Text(allow_blank=True, default="", help_text="For the agent. The owner is not shown it.")
    seen = fields.Integer(
        min_value=0, max_value=10**9, required=False, help_text="Refuse if the owner wrote after this sequence."
    )


class InboxQuery(Input):
    colleagues = serializers.BooleanField(default=False, help_text="Also list those that other staff hold.")


class UsageQuery(Input):
    group_by = fields.Choice(list(GROUPINGS), default="day")
    since = serializers.DateField(required=False, help_text="The first day to count.")
    until = serializers.DateField(required=False, help_text="The last day to count.")
    mine = serializers.BooleanField(default=False, help_text="Only your own, even if you may see everyone's.")


class UsageCSVQuery(UsageQuery):
    group_by: Any = fields.List(
        fields.Choice(list(GROUPINGS)), most=len(GROUPINGS), default=list, help_text="By default, only `day`."
    )
