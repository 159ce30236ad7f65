from django.urls import path

from agentkit.api.views import approvals, boards, chat_clients, conversations, groups, memory, schema, turns, usage

app_name = "agentkit"

urlpatterns = [
    path("agents/", conversations.Agents.as_view(), name="agent-list"),
    path("conversations/", conversations.Conversations.as_view(), name="conversation-list"),
    path("conversations/<str:id>/", conversations.ConversationDetail.as_view(), name="conversation-detail"),
    path("conversations/<str:id>/messages/", conversations.Messages.as_view(), name="conversation-messages"),
    path("conversations/<str:id>/turns/", turns.ConversationTurns.as_view(), name="conversation-turns"),
    path("attachments/<str:id>/", conversations.AttachmentFile.as_view(), name="attachment-detail"),
    path("turns/", turns.Turns.as_view(), name="turn-list"),
    path("turns/<str:id>/", turns.TurnDetail.as_view(), name="turn-detail"),
    path("turns/<str:id>/tree/", turns.Tree.as_view(), name="turn-tree"),
    path("turns/<str:id>/cancel/", turns.Cancel.as_view(), name="turn-cancel"),
    path("turns/<str:id>/retry/", turns.Retry.as_view(), name="turn-retry"),
    path("turns/<str:id>/tool-executions/", turns.ToolExecutions.as_view(), name="turn-tool-executions"),
    path("turns/<str:id>/model-calls/", turns.ModelCalls.as_view(), name="turn-model-calls"),
    path("turns/<str:id>/events/", turns.Events.as_view(), name="turn-events"),
    path("approvals/", approvals.Approvals.as_view(), name="approval-list"),
    path("tool-executions/<str:id>/", approvals.ToolExecutionDetail.as_view(), name="tool-execution-detail"),
    path("tool-executions/<str:id>/approve/", approvals.Approve.as_view(), name="tool-execution-approve"),
    path("tool-executions/<str:id>/deny/", approvals.Deny.as_view(), name="tool-execution-deny"),
    path("usage/", usage.Usage.as_view(), name="usage"),
    path("memory-blocks/", memory.Blocks.as_view(), name="memory-block-list"),
    path("memory-blocks/<str:id>/", memory.BlockDetail.as_view(), name="memory-block-detail"),
    path("board-tasks/", boards.Tasks.as_view(), name="board-task-list"),
    path("board-tasks/<str:id>/", boards.TaskDetail.as_view(), name="board-task-detail"),
    path("board-tasks/<str:id>/claim/", boards.Claim.as_view(), name="board-task-claim"),
    path("groups/", groups.Groups.as_view(), name="group-list"),
    path("groups/<str:id>/", groups.GroupDetail.as_view(), name="group-detail"),
    path("ag-ui/", chat_clients.AGUI.as_view(), name="ag-ui"),
    path("ai-sdk/", chat_clients.AISDK.as_view(), name="ai-sdk"),
    # With no final slash, as the SDK's client writes it.
    path("ai-sdk/<str:id>/stream", chat_clients.AISDKResume.as_view(), name="ai-sdk-resume"),
    path("schema/", schema.Schema.as_view(), name="schema"),
]
