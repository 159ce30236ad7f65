"""Only what a customer's chat needs. Each route has the path and the name that it has in `agentkit.urls`."""

from django.urls import path

from agentkit.api.customers import CustomerEncoder, for_customers
from agentkit.api.views import approvals, conversations, turns, waits

app_name = "agentkit_chat"

urlpatterns = [
    path("conversations/", for_customers(conversations.Conversations, "get", "post"), name="conversation-list"),
    path("conversations/<str:id>/", for_customers(conversations.ConversationDetail, "get"), name="conversation-detail"),
    path("conversations/<str:id>/turns/", for_customers(turns.ConversationTurns, "post"), name="conversation-turns"),
    path(
        "conversations/<str:id>/events/",
        for_customers(conversations.Events, "get", encoder_class=CustomerEncoder),
        name="conversation-events",
    ),
    path("conversations/<str:id>/cancel/", for_customers(conversations.Cancel, "post"), name="conversation-cancel"),
    path("attachments/<str:id>/", for_customers(conversations.AttachmentFile, "get"), name="attachment-detail"),
    path("turns/<str:id>/retry/", for_customers(turns.Retry, "post"), name="turn-retry"),
    path("turns/<str:id>/rating/", for_customers(turns.Rating, "post"), name="turn-rating"),
    path(
        "tool-executions/<str:id>/", for_customers(approvals.ToolExecutionDetail, "get"), name="tool-execution-detail"
    ),
    path("tool-executions/<str:id>/approve/", for_customers(approvals.Approve, "post"), name="tool-execution-approve"),
    path("tool-executions/<str:id>/deny/", for_customers(approvals.Deny, "post"), name="tool-execution-deny"),
    path("tool-executions/<str:id>/resolve/", for_customers(waits.Resolve, "post"), name="tool-execution-resolve"),
    path(
        "tool-executions/<str:id>/cancel/",
        for_customers(waits.CancelBackgroundCall, "post"),
        name="tool-execution-cancel",
    ),
]
