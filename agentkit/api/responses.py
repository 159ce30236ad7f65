"""What a client is shown. Fields are listed one by one, so that a new column is never published by accident."""

from decimal import Decimal
from typing import Any, TypedDict

from django.utils.translation import gettext
from rest_framework import serializers

from agentkit.engine.transitions import outputs
from agentkit.engine.verbs import argument_changes
from agentkit.engine.verbs.answers import may_answer
from agentkit.engine.verbs.approvals import may_decide
from agentkit.identity import has_permission
from agentkit.models import Attachment, Conversation, Message, ModelCall, ToolExecution, Turn
from agentkit.models.engine_keys import WaitTerms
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
    allow_edits = serializers.BooleanField()


class ConversationOut(serializers.ModelSerializer[Conversation]):
    agent = serializers.CharField(source="agent_name")
    subject = serializers.SerializerMethodField()
    held_by = serializers.CharField(source="holder_name", allow_null=True, help_text="The name of a member of staff.")
    waits_for_person = serializers.BooleanField()

    class Meta:
        model = Conversation
        fields = [
            *("id", "agent", "group", "model", "title", "subject", "metadata", "parent"),
            *("held_by", "waits_for_person", "created_at", "updated_at"),
        ]

    def get_subject(self, conversation: Conversation) -> Subject | None:
        kind = conversation.subject_type
        return {"type": f"{kind.app_label}.{kind.model}", "id": conversation.subject_id} if kind else None


class ConversationDetailOut(ConversationOut):
    totals = TotalsOut()

    class Meta(ConversationOut.Meta):
        fields = [*ConversationOut.Meta.fields, "totals"]


class InboxEntryOut(ConversationOut):
    owner = serializers.CharField(source="owner_id", allow_null=True)
    reason = serializers.SerializerMethodField(help_text="Why the agent asked for a person, if it did.")

    class Meta(ConversationOut.Meta):
        fields = [*ConversationOut.Meta.fields, "owner", "reason", "with_people_since"]

    def get_reason(self, conversation: Conversation) -> str:
        return str(self.context["reasons"].get(conversation.pk, ""))


class AttachmentOut(serializers.ModelSerializer[Attachment]):
    media_type = serializers.CharField(source="original.media_type")
    size = serializers.IntegerField(source="original.size")
    assumed_encoding = serializers.CharField(
        allow_null=True, help_text="The code page that a text file was read in, where that was a guess."
    )

    class Meta:
        model = Attachment
        fields = ["id", "name", "media_type", "size", "assumed_encoding", "tool_execution"]


class TurnOut(serializers.ModelSerializer[Turn]):
    agent = serializers.CharField(source="agent_name")
    usage = UsageOut()
    cost = Dollars()
    error = ErrorOut(allow_null=True)
    output_data = serializers.JSONField()
    rating = serializers.IntegerField(allow_null=True, help_text="1 or -1.")
    attachments = AttachmentOut(source="attachments_for_owner", many=True)

    class Meta:
        model = Turn
        fields = [
            *("id", "conversation", "sequence", "agent", "status", "input", "internal", "attachments", "model"),
            *("output_text", "output_data", "error", "usage", "cost", "context_message_sequence"),
            *("parent_turn", "parent_tool_execution", "root_turn", "absorbed_by", "withdrawn_by"),
            *("rating", "rating_comment", "rated_at"),
            *("created_at", "updated_at", "started_at", "heartbeat_at", "wake_at", "completed_at"),
        ]
        validators: list[Any] = []

    def to_representation(self, turn: Turn) -> dict[str, Any]:
        return super().to_representation(turn) | ({"input": ""} if turn.internal else {})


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
    author = serializers.CharField(
        source="author_name", allow_null=True, help_text="The name of the member of staff who wrote it, if one did."
    )
    content = serializers.SerializerMethodField()
    text = serializers.SerializerMethodField()
    rejection = serializers.SerializerMethodField(help_text="Why an input check keeps it from the model, if one does.")

    class Meta:
        model = Message
        fields = [
            *("id", "conversation", "turn", "sequence", "role", "kind", "agent", "author", "content", "text"),
            *("tool_execution", "rejection", "provider_message_id", "metadata", "created_at"),
        ]

    def get_content(self, message: Message) -> list[dict[str, Any]]:
        return redaction.content(message)

    def get_text(self, message: Message) -> str:
        return redaction.text(message)

    def get_rejection(self, message: Message) -> str | None:
        return message.rejection or None


class WaitOut(Output):
    by = serializers.ChoiceField(
        ["owner", "client", "staff"], allow_null=True, help_text="Null if no person may answer."
    )
    prompt = serializers.CharField(allow_null=True, help_text="Null unless you may answer.")
    expects = serializers.DictField(allow_null=True, help_text="The JSON Schema of an answer, if you may give one.")
    expires_at = serializers.DateTimeField()

    def to_representation(self, execution: ToolExecution) -> Any:
        if execution.wait is None:
            return None
        terms = execution.wait_terms if may_answer(self.context["request"].user, execution) else WaitTerms()
        wait = {"by": execution.who_is_asked, "prompt": terms.prompt, "expects": terms.schema}
        return super().to_representation({**wait, "expires_at": execution.wait_expires_at})


class FileOut(Output):
    id = serializers.CharField(help_text="An attachment's.")
    name = serializers.CharField()
    media_type = serializers.CharField()
    size = serializers.IntegerField()


class SourceOut(Output):
    title = serializers.CharField()
    address = serializers.CharField(help_text="As the tool gave it. It is text, and must not be made a link.")
    url = serializers.CharField(allow_null=True, help_text="The address, if it is http, https or a path.")


class ToolExecutionOut(serializers.ModelSerializer[ToolExecution]):
    arguments = serializers.DictField(allow_null=True, help_text="As the model wrote them.")
    validated_arguments = serializers.DictField(
        allow_null=True, help_text="What an approval is for, with the tool's defaults. Null if none was asked for."
    )
    edited_arguments = serializers.DictField(allow_null=True, help_text="What the approver changed, if anything.")
    editable = serializers.SerializerMethodField(help_text="The arguments that you may change as you approve.")
    summary = serializers.CharField(allow_null=True, help_text="A sentence for the approver, and null for anyone else.")
    preview = serializers.JSONField(help_text="For the approver: the result of a trial run that was rolled back.")
    wait = WaitOut(source="*", allow_null=True, help_text="Null unless its tool returned a `Wait`.")
    result = serializers.JSONField()
    files = FileOut(many=True)
    sources = SourceOut(many=True)
    error = ErrorOut(allow_null=True)
    agent = serializers.CharField(source="turn.agent_name")
    requested_for = serializers.CharField(source="turn.conversation.owner_id", allow_null=True, help_text="The owner.")
    decided_by = serializers.CharField(source="decided_by_id", allow_null=True)

    class Meta:
        model = ToolExecution
        fields = [
            *("id", "turn", "tool_call_id", "tool_name", "status", "arguments", "validated_arguments", "result"),
            *("error", "agent", "requested_for", "approval_expires_at", "decided_by", "decided_at", "decision_reason"),
            *("summary", "preview", "editable", "edited_arguments", "wait", "background", "outcome_turn"),
            *("files", "sources", "created_at", "updated_at", "started_at", "completed_at"),
        ]

    def to_representation(self, execution: ToolExecution) -> dict[str, Any]:
        shown = super().to_representation(execution)
        shown |= {"result": redaction.result(execution), "error": redaction.error(execution)}
        if not outputs.is_for_owner(execution):
            shown |= {"files": [], "sources": []}
        user = self.context["request"].user
        is_briefed = shown["summary"] or shown["preview"] is not None or shown["editable"]
        if is_briefed and not may_decide(user, execution):
            shown |= {"summary": None, "preview": None, "editable": []}
        conversation = execution.turn.conversation
        if conversation.owner_id != user.pk and _sees_what_is_hidden(user, execution):
            return shown
        if conversation.internal and not (may_decide(user, execution) or may_answer(user, execution)):
            return shown | dict.fromkeys(("arguments", "validated_arguments", "edited_arguments", "result", "error"))
        if execution.private:
            shown |= dict.fromkeys(("arguments", "validated_arguments", "edited_arguments", "preview"))
            shown |= {"decision_reason": "", "editable": []}
        return shown

    def get_editable(self, execution: ToolExecution) -> list[str]:
        return argument_changes.editable(execution) if execution.is_awaiting_approval else []


def _sees_what_is_hidden(staff: Any, execution: ToolExecution) -> bool:
    """Whoever decides or answers must see what they act on. To cancel a call, one needn't."""
    if not (execution.private or execution.turn.conversation.internal):
        return True
    is_asked = may_decide(staff, execution) or may_answer(staff, execution)
    return is_asked or has_permission(staff, "agentkit.view_toolexecution", execution.turn.conversation.tenant)


class ModelCallOut(serializers.ModelSerializer[ModelCall]):
    agent = serializers.CharField(source="agent_name")
    usage = UsageOut()
    cost = Dollars()
    error = ErrorOut(allow_null=True)

    class Meta:
        model = ModelCall
        fields = [
            *("id", "turn", "agent", "label", "provider", "model", "status", "usage", "cost", "latency_ms"),
            *("finish_reason", "intercepted_by", "error", "created_at", "completed_at"),
        ]
