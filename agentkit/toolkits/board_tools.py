from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from agentkit.definitions.context import ToolContext
from agentkit.definitions.toolkit import Toolkit
from agentkit.toolkits.base import store_tool, top_conversation_id
from agentkit.toolkits.board import TaskBoard
from agentkit.toolkits.board_state import BoardState, Status, Task


class BoardTools(Toolkit):
    """Gives an agent one of its owner's boards. By default that is the conversation's, which sub-agents share."""

    def __init__(
        self, namespace: str | Callable[[ToolContext], str] = top_conversation_id, prefix: str = "task"
    ) -> None:
        self.namespace = namespace
        self.tools = [
            store_tool(f"{prefix}_create", self.create, "atomic"),
            store_tool(f"{prefix}_claim", self.claim, "atomic"),
            store_tool(f"{prefix}_update", self.update, "atomic"),
            store_tool(f"{prefix}_get", self.get, "read"),
            store_tool(f"{prefix}_list", self.list_tasks, "read"),
        ]

    def board(self, context: ToolContext) -> TaskBoard:
        namespace = self.namespace(context) if callable(self.namespace) else self.namespace
        return TaskBoard(namespace, owner=context.user, tenant=context.tenant)

    def create(
        self,
        ctx: ToolContext,
        subject: str,
        description: str = "",
        blocked_by: Sequence[int] = (),
        working_directory: str = "",
    ) -> dict[str, Any]:
        """Put a task on the board. It can't start until those in `blocked_by` are completed."""
        values = {"description": description, "blocked_by": blocked_by, "working_directory": working_directory}
        return _shown(self.board(ctx).mutate(lambda state: state.create(subject, **values)))

    def claim(self, ctx: ToolContext, id: int) -> dict[str, Any]:
        """Take a pending task for yourself, and start it."""
        return _shown(self.board(ctx).mutate(lambda state: state.claim(id, ctx.turn.agent_name, turn=ctx.turn)))

    def update(
        self,
        ctx: ToolContext,
        id: int,
        status: Status | None = None,
        subject: str | None = None,
        description: str | None = None,
        assignee: str | None = None,
        blocked_by: Sequence[int] | None = None,
    ) -> dict[str, Any]:
        """Change a task. Set its status to "completed" when it is done, or to "pending" to give it up."""
        given = {"subject": subject, "description": description, "assignee": assignee, "blocked_by": blocked_by}
        values = {name: value for name, value in given.items() if value is not None}

        def change(state: BoardState) -> dict[str, Any]:
            unblocked = state.update(
                id, **values, **({"status": status} if status not in (None, "in_progress") else {})
            )
            if status == "in_progress" and state.get(id).claimed_by != ctx.turn.pk:  # starting it is claiming it
                state.claim(id, assignee or ctx.turn.agent_name, turn=ctx.turn)
            return _shown(state.get(id)) | {"unblocked": [task.id for task in unblocked]}

        return self.board(ctx).mutate(change)

    def get(self, ctx: ToolContext, id: int) -> dict[str, Any]:
        """One task, in full."""
        return _shown(self.board(ctx).load().get(id))

    def list_tasks(self, ctx: ToolContext) -> list[dict[str, Any]]:
        """Every task on the board, with the unfinished ones that it waits for."""
        state = self.board(ctx).load()
        return [
            {
                "id": t.id,
                "subject": t.subject,
                "status": t.status,
                "assignee": t.assignee,
                "waits_for": state.blockers(t.id),
            }
            for t in state
        ]


def _shown(task: Task) -> dict[str, Any]:
    return {name: value for name, value in asdict(task).items() if name != "claimed_by"}
