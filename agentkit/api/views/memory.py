from typing import Any

from django.utils.translation import gettext
from django_filters import CharFilter
from rest_framework import serializers
from rest_framework.response import Response

from agentkit.api import fields
from agentkit.api.base import Operation, View
from agentkit.api.filters import Filters
from agentkit.api.requests import Input
from agentkit.exceptions import InvalidInput, NotAllowed
from agentkit.models import MemoryBlock
from agentkit.toolkits import memory


class BlockFields(Input):
    value = fields.Text(required=False, allow_blank=True, trim_whitespace=False)
    description = fields.Text(required=False, allow_blank=True)
    limit = fields.Integer(required=False)


class NewBlock(BlockFields):
    label = fields.Text()  # type: ignore[assignment]
    conversation = fields.Text(required=False, help_text="Without this or a group, it is yours everywhere.")
    group = fields.Text(required=False)


class BlockChange(BlockFields):
    version = fields.Integer(required=False, help_text="Refuse with 409 if it has changed since this one.")


class BlockOut(serializers.ModelSerializer[MemoryBlock]):
    class Meta:
        model = MemoryBlock
        fields = [
            *("id", "label", "value", "description", "limit", "read_only", "is_plain", "version"),
            *("conversation", "group", "created_at", "updated_at"),
        ]


class BlockFilters(Filters):
    label = CharFilter()
    conversation = CharFilter("conversation_id")
    group = CharFilter("group_id")


class Blocks(View):
    filterset_class = BlockFilters

    @Operation("list_memory_blocks", [BlockOut])
    def get(self, request: Any) -> Response:
        return self.page(BlockOut, self.access.blocks())

    @Operation("create_memory_block", BlockOut, 201, takes=NewBlock, errors=(409,))
    def post(self, request: Any) -> Response:
        data = self.valid(NewBlock, request.data)
        scope = {}
        reachable: dict[str, Any] = {
            "conversation": self.access.conversations().top_level(),
            "group": self.access.groups(),
        }
        for name in reachable.keys() & data.keys():
            scope[name] = reachable[name].filter(pk=data.pop(name)).first()
            if scope[name] is None or len(scope) > 1:
                raise InvalidInput(gettext("Give one conversation or one group of your own, or neither."), field=name)
        store = memory.Memory(owner=request.user, tenant=self.access.tenant, **scope)
        return self.one(BlockOut, store.create(memory.Block(**data)), 201)


class BlockDetail(View):
    @Operation("get_memory_block", BlockOut)
    def get(self, request: Any, id: str) -> Response:
        return self.one(BlockOut, self.access.blocks().get(pk=id))

    @Operation("change_memory_block", BlockOut, takes=BlockChange, errors=(409,))
    def patch(self, request: Any, id: str) -> Response:
        block = self.access.blocks().get(pk=id)
        return self.one(BlockOut, memory.change(block, **self.valid(BlockChange, request.data)))

    @Operation("delete_memory_block", status=204)
    def delete(self, request: Any, id: str) -> Response:
        block = self.access.blocks().get(pk=id)
        if block.read_only:
            raise NotAllowed(gettext("The block {label!r} is read-only.").format(label=block.label))
        block.delete()
        return Response(status=204)
