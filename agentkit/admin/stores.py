from django.contrib import admin
from django.utils.translation import gettext_lazy as _

from agentkit.admin.base import ReadOnlyAdmin, preformatted
from agentkit.models import BoardTask, MemoryBlock


@admin.register(MemoryBlock)
class MemoryBlockAdmin(ReadOnlyAdmin):
    list_display = ["id", "label", "owner", "tenant", "used", "read_only", "updated_at"]
    list_select_related = ["owner"]
    list_filter = ["read_only", "created_at"]
    search_fields = ["id", "conversation", "group"]
    fields = [
        *("id", "label", "description", "its_value", "limit", "read_only", "version"),
        *("owner", "tenant", "conversation", "group", "created_at", "updated_at"),
    ]

    its_value = preformatted("value", _("value"))

    @admin.display(description=_("characters"))
    def used(self, block: MemoryBlock) -> str:
        return f"{len(block.value)} / {block.limit}"


@admin.register(BoardTask)
class BoardTaskAdmin(ReadOnlyAdmin):
    list_display = ["id", "board__namespace", "number", "subject", "status_badge", "assignee", "blocked_by"]
    list_select_related = ["board"]
    list_filter = ["status", "created_at"]
    search_fields = ["id", "board__namespace"]
    fields = [
        *("id", "its_board", "number", "subject", "description", "status_badge", "blocked_by", "assignee"),
        *("claimed_by", "working_directory", "created_at", "updated_at"),
    ]

    @admin.display(description=_("board"))
    def its_board(self, task: BoardTask) -> str:
        return " / ".join(str(part) for part in (task.board.tenant, task.board.owner, task.board.namespace) if part)
