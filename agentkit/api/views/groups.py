from typing import Any

from django.utils.translation import gettext
from django_filters import CharFilter
from rest_framework import serializers
from rest_framework.response import Response

from agentkit import groups
from agentkit.api import fields
from agentkit.api.base import Operation, View
from agentkit.api.filters import Filters
from agentkit.api.pagination import BeforeAndAfter
from agentkit.api.requests import Input
from agentkit.engine.verbs import inputs
from agentkit.exceptions import InvalidInput
from agentkit.groups.definition import MOST_MEMBERS, check_max_turns
from agentkit.models import AgentGroup


class GroupChange(Input):
    agent_names = fields.List(fields.Text(), most=MOST_MEMBERS, required=False)
    description = fields.Text(required=False, allow_blank=True)
    manager_config = fields.Object(required=False)
    shared_block_ids = fields.List(fields.Text(), most=200, required=False)
    project_id = fields.Text(required=False, allow_blank=True)


class NewGroup(GroupChange):
    agent_names = fields.List(fields.Text(), most=MOST_MEMBERS)


class GroupOut(serializers.ModelSerializer[AgentGroup]):
    agent_names = serializers.ListField(child=serializers.CharField())
    manager_config = serializers.DictField()
    shared_block_ids = serializers.SerializerMethodField()
    created_by = serializers.CharField(source="created_by_id", allow_null=True)
    updated_by = serializers.CharField(source="updated_by_id", allow_null=True)

    class Meta:
        model = AgentGroup
        fields = [
            *("id", "manager_type", "agent_names", "description", "manager_agent_name", "manager_config"),
            *("shared_block_ids", "project_id", "created_by", "updated_by", "created_at", "updated_at"),
        ]

    def get_shared_block_ids(self, group: AgentGroup) -> list[str]:
        return [block.pk for block in group.shared_blocks.all()]


class GroupFilters(Filters):
    manager_type = CharFilter()
    project_id = CharFilter()


class GroupView(View):
    def permitted(self, serializer_class: Any) -> dict[str, Any]:
        data = self.valid(serializer_class, self.request.data)
        for name in data.get("agent_names", ()):
            self.access.agent(name, "agent_names")
        if "manager_config" in data:
            data["manager_config"] = inputs.metadata(data["manager_config"], "manager_config")
            if manager := data["manager_config"].get("manager_agent_name"):
                self.access.agent(str(manager), "manager_agent_name")
            check_max_turns(data["manager_config"])
        if "shared_block_ids" in data:
            wanted = set(data.pop("shared_block_ids"))
            data["shared_blocks"] = list(self.access.blocks().filter(pk__in=wanted))
            if len(data["shared_blocks"]) < len(wanted):
                raise InvalidInput(gettext("One of these blocks is not available to you."), field="shared_block_ids")
        return {**data, "by": self.request.user}


class Groups(GroupView):
    pagination_class = BeforeAndAfter
    filterset_class = GroupFilters

    def get_queryset(self) -> Any:
        return self.access.groups()

    @Operation("list_groups", [GroupOut])
    def get(self, request: Any) -> Response:
        """Oldest first."""
        return self.page(GroupOut, self.get_queryset().prefetch_related("shared_blocks"))

    @Operation("create_group", GroupOut, 201, takes=NewGroup)
    def post(self, request: Any) -> Response:
        return self.one(GroupOut, groups.create(**self.permitted(NewGroup), tenant=self.access.tenant), 201)


class GroupDetail(GroupView):
    @Operation("get_group", GroupOut)
    def get(self, request: Any, id: str) -> Response:
        return self.one(GroupOut, self.access.groups().get(pk=id))

    @Operation("change_group", GroupOut, takes=GroupChange)
    def patch(self, request: Any, id: str) -> Response:
        """Only what is sent changes."""
        return self.one(GroupOut, groups.update(self.access.groups().get(pk=id), **self.permitted(GroupChange)))

    @Operation("delete_group", status=204)
    def delete(self, request: Any, id: str) -> Response:
        """Its conversations can still be read, but take no more turns."""
        self.access.groups().get(pk=id).delete()
        return Response(status=204)
