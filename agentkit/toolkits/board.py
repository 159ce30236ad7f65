from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any, TypeVar

from django.db.models import Exists, Q, QuerySet

from agentkit.engine.verbs import inputs
from agentkit.models import AgentGroup, Board, BoardTask, Conversation
from agentkit.sql import database, transactions
from agentkit.sql.locking import for_update
from agentkit.toolkits.base import scope_digest
from agentkit.toolkits.board_state import BoardState, Task

T = TypeVar("T")

_COLUMNS = ("subject", "description", "status", "assignee", "working_directory")


class TaskBoard:
    """The tasks in one namespace of one owner and tenant."""

    def __init__(self, namespace: str, *, owner: Any = None, tenant: str = "") -> None:
        self.namespace = inputs.text(namespace, "namespace", 200)
        self._fields = {"namespace": self.namespace, "owner_id": getattr(owner, "pk", owner), "tenant": tenant}
        self.scope = scope_digest(*self._fields.values())

    def load(self) -> BoardState:
        rows = list(BoardTask.objects.filter(board__scope=self.scope).select_related("board"))
        board = rows[0].board if rows else Board.objects.filter(scope=self.scope).first()
        return BoardState(map(_task_of, rows), board.last_number if board else 0)

    def mutate(self, change: Callable[[BoardState], T]) -> T:
        """Call `change` with the board locked. What it does is stored, unless it raises."""
        with transactions.atomic():
            board = self._lock()
            rows = {row.number: row for row in board.tasks.all()}
            state = BoardState(map(_task_of, rows.values()), board.last_number)
            value = change(state)
            for task in state:
                _store(task, rows.pop(task.id, None), board)
            board.tasks.filter(number__in=rows).delete()
            board.write(last_number=state.last_id)
        return value

    def replace(self, tasks: Iterable[Task]) -> None:
        self.mutate(lambda state: state.replace(tasks))

    def capture(self) -> dict[str, Any]:
        """A snapshot, as JSON data."""
        state = self.load()
        return {"tasks": [asdict(task) for task in state], "last_id": state.last_id}

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """Go back to a snapshot. Ids that were given out since are still never used again."""

        def go_back(state: BoardState) -> None:
            # The turn that held a claim then may be long over, and could not release it.
            state.replace(replace(Task(**task), claimed_by=None) for task in snapshot["tasks"])
            state.last_id = max(state.last_id, snapshot["last_id"])

        self.mutate(go_back)

    def _lock(self) -> Board:
        boards = for_update(Board.objects.filter(scope=self.scope))
        if board := boards.first():
            return board
        # Whoever loses the race to make it waits here for the winner's.
        new = Board(scope=self.scope, conversation=self._conversation(), group=self._group(), **self._fields)
        features = database.connection().features
        target = {"unique_fields": ["scope"]} if features.supports_update_conflicts_with_target else {}
        Board.objects.bulk_create([new], update_conflicts=True, update_fields=["updated_at"], **target)  # type: ignore[arg-type]
        return boards.get()

    def _owners_conversations(self) -> QuerySet[Conversation]:
        return Conversation.objects.filter(owner=self._fields["owner_id"], tenant=self._fields["tenant"])

    def _conversation(self) -> Conversation | None:
        """The conversation that the board is deleted with."""
        return self._owners_conversations().filter(pk=self.namespace).first()

    def _group(self) -> AgentGroup | None:
        """The group that the board is deleted with. Anyone can name a board after one, so the name is not enough."""
        named = AgentGroup.objects.filter(pk=self.namespace, tenant=self._fields["tenant"])
        made_it = Q(created_by=self._fields["owner_id"])
        talks_to_it = Exists(self._owners_conversations().filter(group=self.namespace))
        return named.filter(made_it | talks_to_it).first()


def _task_of(row: BoardTask) -> Task:
    values = {name: getattr(row, name) for name in _COLUMNS}
    return Task(id=row.number, blocked_by=row.blocked_by, claimed_by=row.claimed_by_id, **values)


def _store(task: Task, row: BoardTask | None, board: Board) -> None:
    values = {name: getattr(task, name) for name in _COLUMNS}
    values |= {"blocked_by": list(task.blocked_by), "claimed_by_id": task.claimed_by}
    if row is None:
        BoardTask.objects.create(board=board, number=task.id, **values)
    # Only what changed: an ending turn releases its claims without the board's lock.
    elif changed := {name: value for name, value in values.items() if getattr(row, name) != value}:
        row.write(**changed)
