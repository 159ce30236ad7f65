from copy import copy
from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agentkit.admin.base import RowAdmin
from agentkit.exceptions import InvalidInput
from agentkit.groups import definition
from agentkit.groups.manager import manager_types
from agentkit.models import AgentGroup


class GroupForm(forms.ModelForm):  # type: ignore[type-arg]
    manager_type = forms.ChoiceField(choices=lambda: [(name, name) for name in manager_types()])
    agent_names = forms.CharField(help_text=_("In order, separated by commas."), widget=forms.TextInput({"size": 60}))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["agent_names"] = ", ".join(self.instance.agent_names or ())

    def clean_agent_names(self) -> list[str]:
        return list(self.cleaned_data["agent_names"].replace(",", " ").split())

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if self.errors:
            return data
        draft = copy(self.instance)
        draft.manager_type = data.get("manager_type", draft.manager_type)
        draft.tenant, draft.manager_settings = data.get("tenant", draft.tenant), {}
        try:
            if not isinstance(data["manager_settings"] or {}, dict):
                raise InvalidInput(gettext('The settings are an object, such as {"max_turns": 4}.'))
            config = {**(data["manager_settings"] or {}), "manager_agent_name": data["manager_agent_name"] or None}
            definition.apply(draft, agent_names=data["agent_names"], manager_config=config)
            definition.check_blocks(draft, list(data["shared_blocks"]))
        except InvalidInput as error:
            field = "shared_blocks" if error.field == "shared_block_ids" else error.field
            self.add_error(field if field in self.fields else "manager_settings", str(error))
            return data
        return data | {"manager_settings": draft.manager_settings}


@admin.register(AgentGroup)
class AgentGroupAdmin(RowAdmin):
    """Unlike the other tables this holds definitions, not history, so it can be edited."""

    form = GroupForm
    list_display = ["id", "manager_type", "agent_names", "manager_agent_name", "project_id", "created_by", "updated_at"]
    list_select_related = ["created_by"]
    list_filter = ["manager_type", "created_at"]
    search_fields = ["=id", "=project_id"]
    ordering = ["-created_at"]
    raw_id_fields = ["shared_blocks", "created_by"]
    fields = [
        *("manager_type", "agent_names", "manager_agent_name", "manager_settings", "description", "shared_blocks"),
        *("project_id", "tenant", "created_by", "updated_by", "created_at", "updated_at"),
    ]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["updated_by", "created_at", "updated_at", *(["manager_type", "tenant", "created_by"] if obj else [])]

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"created_by": request.user.pk}

    def save_model(self, request: HttpRequest, obj: AgentGroup, form: Any, change: bool) -> None:
        obj.updated_by_id = request.user.pk
        obj.save()
