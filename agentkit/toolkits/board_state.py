"""A task board's rules, on plain values. `TaskBoard` stores the result."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal, get_args

from django.utils.translation import gettext

from agentkit.conf import settings
from agentkit.engine.verbs import inputs
from agentkit.exceptions import Conflict, InvalidInput, LimitExceeded, suggest

Status = Literal["pending", "in_progress", "completed"]

_LENGTHS = {"subject": 255, "description": 20_000, "assignee": 200, "working_directory": 1000}


@dataclass(frozen=True, kw_only=True)
class Task:
    id: int
    subject: str
    description: str = ""
    status: Status = "pending"
    blocked_by: tuple[int, ...] = ()
    blocks: tuple[int, ...] = ()  # derived from the others' `blocked_by`
    assignee: str = ""
    working_directory: str = ""
    claimed_by: str | None = None  # a turn's id: if that turn doesn't complete, the claim is released

    def __post_init__(self) -> None:
        for name, limit in _LENGTHS.items():
            object.__setattr__(self, name, inputs.text(getattr(self, name), name, limit))
        for name in ("blocked_by", "blocks"):
            object.__setattr__(self, name, tuple(sorted(set(getattr(self, name)))))
        if not (type(self.id) is int and 0 < self.id < 2**30):
            message = gettext("A task's id is a positive whole number, not {id!r}.")
            raise InvalidInput(message.format(id=self.id), field="id")
        if not self.subject.strip():
            raise InvalidInput(gettext("The subject is empty."), field="subject")
        if self.status not in get_args(Status):
            message = gettext("No status is {status!r}.").format(status=self.status)
            raise InvalidInput(f"{message} {suggest(self.status, get_args(Status))}", field="status")


class BoardState:
    """Each method leaves it valid, or raises and leaves it as it was."""

    def __init__(self, tasks: Iterable[Task] = (), last_id: int = 0) -> None:
        self._tasks = _linked({task.id: task for task in tasks})
        self.last_id = max([last_id, *self._tasks])

    def __iter__(self) -> Iterator[Task]:
        return iter(self._tasks.values())

    def __len__(self) -> int:
        return len(self._tasks)

    def get(self, id: int) -> Task:
        if id not in self._tasks:
            raise InvalidInput(gettext("There is no task {id!r}.").format(id=id), field="id")
        return self._tasks[id]

    def blockers(self, id: int) -> list[int]:
        return [each for each in self.get(id).blocked_by if self._tasks[each].status != "completed"]

    def create(self, subject: str, **values: Any) -> Task:
        return self._put(Task(id=self.last_id + 1, subject=subject), values)

    def update(self, id: int, **values: Any) -> list[Task]:
        """Change a task. Returns the tasks that this has unblocked."""
        task = self.get(id)
        blocked = [each for each in task.blocks if self.blockers(each)]
        if values.get("status") == "pending":
            values = {"assignee": "", **values, "claimed_by": None}
        self._put(task, values)
        return [self._tasks[each] for each in blocked if not self.blockers(each)]

    def claim(self, id: int, assignee: str, *, turn: Any = None) -> Task:
        task = self.get(id)
        if task.status != "pending" or task.assignee not in ("", assignee):
            message = (
                gettext("Task {id} is {status}, with {assignee}.")
                if task.assignee
                else gettext("Task {id} is {status}.")
            )
            raise Conflict(message.format(id=id, status=task.status, assignee=task.assignee))
        return self._put(task, {"status": "in_progress", "assignee": assignee, "claimed_by": getattr(turn, "pk", turn)})

    def delete(self, id: int) -> None:
        self.get(id)
        self.replace(_without(task, id) for task in self if task.id != id)

    def replace(self, tasks: Iterable[Task]) -> None:
        tasks = list(tasks)
        if len(by_id := {task.id: task for task in tasks}) < len(tasks):
            raise InvalidInput(gettext("Two tasks have the same id."), field="id")
        _check(by_id)
        self._tasks = _linked(by_id)
        self.last_id = max([self.last_id, *by_id])

    def _put(self, before: Task, values: dict[str, Any]) -> Task:
        for name in values.keys() - (names := {field.name for field in fields(Task)} - {"id"}):
            raise InvalidInput(f"A task has no {name!r}. {suggest(name, names)}", field=name)
        task = replace(before, **values)
        tasks = {**self._tasks, task.id: task}
        for other in set(task.blocks) ^ set(before.blocks):
            if other not in tasks:
                raise InvalidInput(gettext("There is no task {id!r}.").format(id=other), field="blocks")
            added = replace(tasks[other], blocked_by=(*tasks[other].blocked_by, task.id))
            tasks[other] = added if other in task.blocks else _without(tasks[other], task.id)
        changed = BoardState(last_id=self.last_id)
        changed.replace(tasks.values())
        if before.status == "pending" and task.status != "pending" and (blockers := changed.blockers(task.id)):
            message = gettext("Task {id} can't start: it is blocked by {blockers}.")
            raise Conflict(message.format(id=task.id, blockers=blockers), code="blocked")
        self._tasks = changed._tasks
        self.last_id = changed.last_id
        return self._tasks[task.id]


def _without(task: Task, blocker: int) -> Task:
    if blocker not in task.blocked_by:
        return task
    return replace(task, blocked_by=tuple(each for each in task.blocked_by if each != blocker))


def _check(tasks: dict[int, Task]) -> None:
    if len(tasks) > settings.MAX_BOARD_TASKS:
        message = gettext("A board holds at most {limit} tasks (MAX_BOARD_TASKS).")
        raise LimitExceeded(message.format(limit=settings.MAX_BOARD_TASKS))
    for task in tasks.values():
        if task.id in task.blocked_by:
            raise InvalidInput(gettext("Task {id} can't block itself.").format(id=task.id), field="blocked_by")
        for unknown in set(task.blocked_by) - tasks.keys():
            raise InvalidInput(gettext("There is no task {id!r}.").format(id=unknown), field="blocked_by")
    try:
        TopologicalSorter({task.id: task.blocked_by for task in tasks.values()}).prepare()
    except CycleError as error:
        message = gettext("That would make a cycle: {ids}.")
        raise InvalidInput(message.format(ids=error.args[1]), field="blocked_by") from None


def _linked(tasks: dict[int, Task]) -> dict[int, Task]:
    blocks: dict[int, list[int]] = {id: [] for id in sorted(tasks)}
    for id in blocks:
        for blocker in tasks[id].blocked_by:
            blocks[blocker].append(id)
    return {
        id: tasks[id] if tasks[id].blocks == tuple(ids) else replace(tasks[id], blocks=tuple(ids))
        for id, ids in blocks.items()
    }
