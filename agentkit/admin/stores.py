from django.contrib import admin
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agentkit.admin import display
from agentkit.admin.base import ReadOnlyAdmin, preformatted
from agentkit.admin.search import Search
from agentkit.models import BoardTask, MemoryBlock


@admin.register(MemoryBlock)
class MemoryBlockAdmin(ReadOnlyAdmin):
    list_display = ["who", "remembered", "used", "updated_at"]
    list_display_links = ["remembered"]
    list_select_related = ["owner"]
    list_filter = ["read_only", "created_at"]
    search_fields = ["id", "conversation", "group"]
    search = Search(user="owner", names=["label__iexact", "tenant"])
    search_help_text = _("A username, a label, a tenant or an id.")
    fields = [
        *("id", "label", "description", "its_value", "limit", "read_only", "version"),
        *("owner", "tenant", "conversation", "group", "created_at", "updated_at"),
    ]

    its_value = preformatted("value", _("value"))

    @admin.display(description=_("owner"))
    def who(self, block: MemoryBlock) -> str:
        return display.who(block.owner, block.tenant)

    @admin.display(description=_("memory block"))
    def remembered(self, block: MemoryBlock) -> str:
        return display.with_note(block.label, block.read_only and gettext("read only"), display.excerpt(block.value))

    @admin.display(description=_("characters"))
    def used(self, block: MemoryBlock) -> str:
        return f"{len(block.value)} / {block.limit}"


@admin.register(BoardTask)
class BoardTaskAdmin(ReadOnlyAdmin):
    list_display = ["who", "task", "state", "created_at"]
    list_display_links = ["task"]
    list_select_related = ["board__owner"]
    list_filter = ["status", "created_at"]
    search_fields = ["id", "board__namespace"]
    search = Search(user="board__owner", names=["board__namespace__iexact", "subject__icontains", "assignee__iexact"])
    search_help_text = _("A username, a namespace, part of a subject, an assignee or an id.")
    fields = [
        *("id", "its_board", "number", "subject", "description", "status_badge", "blocked_by", "assignee"),
        *("claimed_by", "working_directory", "created_at", "updated_at"),
    ]

    @admin.display(description=_("owner"))
    def who(self, task: BoardTask) -> str:
        return display.who(task.board.owner, task.board.tenant)

    @admin.display(description=_("task"))
    def task(self, task: BoardTask) -> str:
        return display.with_note(display.excerpt(task.subject), f"{task.board.namespace} #{task.number}")

    @admin.display(description=_("status"))
    def state(self, task: BoardTask) -> str:
        blocked = task.blocked_by and gettext("blocked by %s") % ", ".join(f"#{each}" for each in task.blocked_by)
        return display.with_note(self.status_badge(task), task.assignee, blocked)

    @admin.display(description=_("board"))
    def its_board(self, task: BoardTask) -> str:
        return " / ".join(str(part) for part in (task.board.tenant, task.board.owner, task.board.namespace) if part)
