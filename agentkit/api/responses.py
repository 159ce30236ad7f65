"""What a client is shown. Fields are listed one by one, so that a new column is never published by accident."""

from decimal import Decimal
from typing import Any, TypedDict

from django.utils.translation import gettext
from rest_framework import serializers

from agentkit.models import Attachment, Conversation, Message, ModelCall, ToolExecution, Turn
from agentkit.streaming import redaction


class Subject(TypedDict):
    type: str
    id: str


class Dollars(serializers.DecimalField):
    """A string, whatever the project's COERCE_DECIMAL_TO_STRING."""

    def __init__(self, **options: Any) -> None:
        super().__init__(None, None, coerce_to_string=True, allow_null=True, read_only=True, **options)

    def to_representation(self, value: Any) -> str:
        return format(Decimal(value).normalize(), "f")


class Output(serializers.Serializer[Any]):
    pass


class ErrorOut(Output):
    code = serializers.CharField()
    message = serializers.CharField()


class RefusalOut(Output):
    code = serializers.CharField()
    detail = serializers.CharField()


class UsageOut(Output):
    input_tokens = serializers.IntegerField(allow_null=True)
    output_tokens = serializers.IntegerField(allow_null=True)
    cached_input_tokens = serializers.IntegerField(allow_null=True)
    cache_write_tokens = serializers.IntegerField(allow_null=True)
    reasoning_tokens = serializers.IntegerField(allow_null=True)


class TotalsOut(Output):
    calls = serializers.IntegerField()
    usage = UsageOut()
    cost = Dollars()
    known_cost = Dollars()


class UsageRowOut(TotalsOut):
    key = serializers.CharField()


class AgentOut(Output):
    name = serializers.CharField()
    description = serializers.CharField()


class ConversationOut(serializers.ModelSerializer[Conversation]):
    agent = serializers.CharField(source="agent_name")
    subject = serializers.SerializerMethodField()

    class Meta:
        model = Conversation
        fields = ["id", "agent", "group", "model", "title", "subject", "metadata", "parent", "created_at", "updated_at"]

    def get_subject(self, conversation: Conversation) -> Subject | None:
        kind = conversation.subject_type
        return {"type": f"{kind.app_label}.{kind.model}", "id": conversation.subject_id} if kind else None


class ConversationDetailOut(ConversationOut):
    totals = TotalsOut()

    class Meta(ConversationOut.Meta):
        fields = [*ConversationOut.Meta.fields, "totals"]


class AttachmentOut(serializers.ModelSerializer[Attachment]):
    media_type = serializers.CharField(source="original.media_type")
    size = serializers.IntegerField(source="original.size")
    assumed_encoding = serializers.CharField(
        allow_null=True, help_text="The code page that a text file was read in, where that was a guess."
    )

    class Meta:
        model = Attachment
        fields = ["id", "name", "media_type", "size", "assumed_encoding"]


class TurnOut(serializers.ModelSerializer[Turn]):
    agent = serializers.CharField(source="agent_name")
    usage = UsageOut()
    cost = Dollars()
    error = ErrorOut(allow_null=True)
    output_data = serializers.JSONField()
    attachments = AttachmentOut(many=True)

    class Meta:
        model = Turn
        fields = [
            *("id", "conversation", "sequence", "agent", "status", "input", "attachments", "model"),
            *("output_text", "output_data", "error", "usage", "cost", "context_message_sequence"),
            *("parent_turn", "parent_tool_execution", "root_turn", "absorbed_by"),
            *("created_at", "updated_at", "started_at", "heartbeat_at", "wake_at", "completed_at"),
        ]
        validators: list[Any] = []


class TreeOut(serializers.ModelSerializer[Turn]):
    """An outline, with no text: a child's may be hidden from the owner."""

    agent = serializers.CharField(source="agent_name")
    usage = UsageOut()
    cost = Dollars()
    error = ErrorOut(allow_null=True)
    children = serializers.SerializerMethodField(help_text="Each in this same form.")

    class Meta:
        model = Turn
        fields = [
            *("id", "conversation", "agent", "status", "error", "usage", "cost", "parent_tool_execution"),
            *("created_at", "completed_at", "children"),
        ]

    def to_representation(self, turn: Turn) -> dict[str, Any]:
        shown = super().to_representation(turn)
        if turn.error and turn.conversation.internal:  # it may be a private tool's own words
            shown["error"] = {"code": turn.error["code"], "message": gettext("The details are private.")}
        return shown

    def get_children(self, turn: Turn) -> list[dict[str, Any]]:
        return list(TreeOut(self.context["children"].get(turn.pk, []), many=True, context=self.context).data)


class WholeTreeOut(TreeOut):
    totals = TotalsOut()

    class Meta(TreeOut.Meta):
        fields = [*TreeOut.Meta.fields, "totals"]


class MessageOut(serializers.ModelSerializer[Message]):
    agent = serializers.CharField(source="agent_name")
    content = serializers.SerializerMethodField()
    text = serializers.SerializerMethodField()

    class Meta:
        model = Message
        fields = [
            *("id", "conversation", "turn", "sequence", "role", "kind", "agent", "content", "text"),
            *("tool_execution", "provider_message_id", "metadata", "created_at"),
        ]

    def get_content(self, message: Message) -> list[dict[str, Any]]:
        return redaction.content(message)

    def get_text(self, message: Message) -> str:
        return redaction.text(message)


class ToolExecutionOut(serializers.ModelSerializer[ToolExecution]):
    arguments = serializers.DictField(allow_null=True, help_text="As the model wrote them.")
    validated_arguments = serializers.DictField(
        allow_null=True, help_text="What an approval is for, with the tool's defaults. Null if none was asked for."
    )
    result = serializers.JSONField()
    error = ErrorOut(allow_null=True)
    agent = serializers.CharField(source="turn.agent_name")
    requested_for = serializers.CharField(source="turn.conversation.owner_id", allow_null=True, help_text="The owner.")
    decided_by = serializers.CharField(source="decided_by_id", allow_null=True)

    class Meta:
        model = ToolExecution
        fields = [
            *("id", "turn", "tool_call_id", "tool_name", "status", "arguments", "validated_arguments", "result"),
            *("error", "agent", "requested_for", "approval_expires_at", "decided_by", "decided_at", "decision_reason"),
            *("created_at", "updated_at", "started_at", "completed_at"),
        ]

    def to_representation(self, execution: ToolExecution) -> dict[str, Any]:
        shown = super().to_representation(execution)
        shown |= {"result": redaction.result(execution), "error": redaction.error(execution)}
        # Someone else can only be here as its approver, who must see what they are approving.
        if execution.private and execution.turn.conversation.owner_id == self.context["request"].user.pk:
            shown |= {"arguments": None, "validated_arguments": None, "decision_reason": ""}
        return shown


class ModelCallOut(serializers.ModelSerializer[ModelCall]):
    agent = serializers.CharField(source="agent_name")
    usage = UsageOut()
    cost = Dollars()
    error = ErrorOut(allow_null=True)

    class Meta:
        model = ModelCall
        fields = [
            *("id", "turn", "agent", "label", "provider", "model", "status", "usage", "cost", "latency_ms"),
            *("finish_reason", "error", "created_at", "completed_at"),
        ]
