from typing import Any

from django_filters import CharFilter, ChoiceFilter
from rest_framework import serializers
from rest_framework.response import Response

from agentkit.api import fields
from agentkit.api.base import Operation, View
from agentkit.api.filters import Filters
from agentkit.api.pagination import OldestFirst
from agentkit.api.requests import Input
from agentkit.models import BoardTask
from agentkit.toolkits import TaskBoard


class TaskChange(Input):
    subject = fields.Text(required=False)
    description = fields.Text(required=False, allow_blank=True, trim_whitespace=False)
    status = fields.Choice(BoardTask.Status.values, required=False)
    blocked_by = fields.List(fields.Integer(), most="MAX_BOARD_TASKS", required=False, help_text="By number.")
    blocks = fields.List(fields.Integer(), most="MAX_BOARD_TASKS", required=False, help_text="By number.")
    assignee = fields.Text(required=False, allow_blank=True)
    working_directory = fields.Text(required=False, allow_blank=True)


class NewTask(TaskChange):
    namespace = fields.Text()
    subject = fields.Text()


class TaskClaim(Input):
    assignee = fields.Text()


class TaskOut(serializers.ModelSerializer[BoardTask]):
    namespace = serializers.CharField(source="board.namespace")
    blocked_by = serializers.ListField(child=serializers.IntegerField())
    blocks = serializers.SerializerMethodField()

    class Meta:
        model = BoardTask
        fields = [
            *("id", "namespace", "number", "subject", "description", "status", "blocked_by", "blocks", "assignee"),
            *("working_directory", "created_at", "updated_at"),
        ]

    def get_blocks(self, task: BoardTask) -> list[int]:
        edges = vars(self).setdefault("_edges", {})  # one query a board, not one a task
        if task.board_id not in edges:
            edges[task.board_id] = list(task.board.tasks.values_list("number", "blocked_by"))
        return [number for number, blocked_by in edges[task.board_id] if task.number in blocked_by]


class ChangedTaskOut(TaskOut):
    unblocked = serializers.ListField(child=serializers.IntegerField())

    class Meta(TaskOut.Meta):
        fields = [*TaskOut.Meta.fields, "unblocked"]


class TaskFilters(Filters):
    namespace = CharFilter("board__namespace")
    status = ChoiceFilter(choices=BoardTask.Status.choices)
    assignee = CharFilter()


class BoardView(View):
    def board(self, namespace: str) -> TaskBoard:
        return TaskBoard(namespace, owner=self.request.user, tenant=self.access.tenant)

    def task(self, pk: str) -> BoardTask:
        return self.access.tasks().select_related("board").get(pk=pk)


class Tasks(BoardView):
    pagination_class = OldestFirst
    filterset_class = TaskFilters

    @Operation("list_board_tasks", [TaskOut])
    def get(self, request: Any) -> Response:
        return self.page(TaskOut, self.access.tasks().select_related("board"))

    @Operation("create_board_task", TaskOut, 201, takes=NewTask, errors=(404, 409))
    def post(self, request: Any) -> Response:
        data = self.valid(NewTask, request.data)
        board = self.board(data.pop("namespace"))
        if board.namespace.startswith("conv_"):
            self.access.conversations().get(pk=board.namespace)
        task = board.mutate(lambda state: state.create(**data))
        return self.one(TaskOut, BoardTask.objects.get(board__scope=board.scope, number=task.id), 201)


class TaskDetail(BoardView):
    @Operation("get_board_task", TaskOut)
    def get(self, request: Any, id: str) -> Response:
        return self.one(TaskOut, self.task(id))

    @Operation("change_board_task", ChangedTaskOut, takes=TaskChange, errors=(409,))
    def patch(self, request: Any, id: str) -> Response:
        row = self.task(id)
        changes = self.valid(TaskChange, request.data)
        unblocked = self.board(row.board.namespace).mutate(lambda state: state.update(row.number, **changes))
        changed: Any = self.task(id)
        changed.unblocked = [task.id for task in unblocked]
        return self.one(ChangedTaskOut, changed)

    @Operation("delete_board_task", status=204)
    def delete(self, request: Any, id: str) -> Response:
        row = self.task(id)
        self.board(row.board.namespace).mutate(lambda state: state.delete(row.number))
        return Response(status=204)


class Claim(BoardView):
    @Operation("claim_board_task", TaskOut, takes=TaskClaim, errors=(409,))
    def post(self, request: Any, id: str) -> Response:
        row = self.task(id)
        assignee = self.valid(TaskClaim, request.data)["assignee"]
        self.board(row.board.namespace).mutate(lambda state: state.claim(row.number, assignee))
        return self.one(TaskOut, self.task(id))
