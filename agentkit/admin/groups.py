from copy import copy
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.widgets import AdminTextInputWidget, ManyToManyRawIdWidget
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from agentkit.admin import display
from agentkit.admin.base import RowAdmin
from agentkit.admin.search import Search
from agentkit.conf import settings
from agentkit.exceptions import InvalidInput
from agentkit.groups import definition
from agentkit.groups.manager import manager_class, manager_types
from agentkit.models import AgentGroup, BoardTask, Conversation, MemoryBlock

MANAGERS = {
    "round_robin": _("The members speak in order."),
    "supervisor": _("The manager agent assigns tasks to members, and answers."),
    "dynamic": _("The manager agent chooses each speaker."),
    "sleeptime": _("The manager agent answers, and the members keep the memory in the background."),
    "voice_sleeptime": _("The manager agent answers, and the members move older messages into memory."),
    "swarm": _("Each speaker answers, or hands off to another member."),
}
SETTINGS = {
    "max_turns": _("the most speeches in a turn, up to %(limit)d"),
    "termination_token": _("the text that ends a turn"),
    "sleeptime_agent_frequency": _("the members run after this many turns"),
    "max_message_buffer_length": _("the members run when more messages than this are not yet in memory"),
    "min_message_buffer_length": _("about this many of the newest messages stay in the prompt"),
}


def _explain(manager_type: str) -> str:
    manager = manager_class(manager_type)
    sentences = [MANAGERS.get(manager_type, "")]
    if manager and manager.has_agent:
        sentences.append(gettext("It needs a manager agent."))
    for name, default in manager.defaults.items() if manager else ():
        meaning = str(SETTINGS.get(name, gettext("a setting"))) % {"limit": settings.MAX_GROUP_TURNS}
        usual = "" if default is None else gettext(" (by default %s)") % default
        sentences.append(format_html("<code>{}</code>: {}{}.", name, meaning, usual))
    return format_html_join(" ", "{}", ((each,) for each in sentences))


def _settings_help(types: list[str]) -> str:
    lines = format_html_join("", "<br><strong>{}</strong>: {}", ((name, _explain(name)) for name in types))
    return format_html("{}{}", gettext('An object in JSON, such as {"max_turns": 4}, or {} for the defaults.'), lines)


def _split(typed: str) -> list[str]:
    return typed.replace(",", " ").split()


class IdsWidget(ManyToManyRawIdWidget):
    """Django's own takes the space in "a, b" for part of an id."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[str]:
        return _split(data.get(name, ""))


class GroupForm(forms.ModelForm):  # type: ignore[type-arg]
    manager_type = forms.ChoiceField(choices=lambda: [(name, name) for name in manager_types()])
    agent_names = forms.CharField(help_text=_("In order, separated by commas."), widget=AdminTextInputWidget)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["agent_names"] = ", ".join(self.instance.agent_names or ())
        if field := self.fields.get("manager_settings"):
            is_new = self.instance._state.adding
            field.help_text = _settings_help(manager_types() if is_new else [self.instance.manager_type])

    def clean_agent_names(self) -> list[str]:
        return _split(self.cleaned_data["agent_names"])

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if self.errors:
            return data
        draft = copy(self.instance)
        draft.manager_type = data.get("manager_type", draft.manager_type)
        draft.tenant = data.get("tenant", draft.tenant)
        draft.manager_settings = {}
        try:
            if not isinstance(data["manager_settings"] or {}, dict):
                raise InvalidInput(gettext('The settings are an object, such as {"max_turns": 4}.'))
            config = {**(data["manager_settings"] or {}), "manager_agent_name": data["manager_agent_name"] or None}
            definition.apply(draft, agent_names=data["agent_names"], manager_config=config)
            if config.get("max_turns") != self.instance.manager_settings.get("max_turns"):  # code may have set more
                definition.check_max_turns(config)
            definition.check_blocks(draft, list(data["shared_blocks"]))
        except InvalidInput as error:
            field = "shared_blocks" if error.field == "shared_block_ids" else error.field
            if field in self.fields:
                self.add_error(field, str(error))
            else:  # one of the settings, which share a field
                self.add_error("manager_settings", f"{field}: {error}" if field else str(error))
            return data
        return data | {"manager_settings": draft.manager_settings}


@admin.register(AgentGroup)
class AgentGroupAdmin(RowAdmin):
    """Unlike the other tables this holds definitions, not history, so it can be edited."""

    form = GroupForm
    list_display = ["who", "members", "manager", "updated_at"]
    list_display_links = ["members"]
    list_select_related = ["created_by"]
    list_filter = ["manager_type", "created_at"]
    search_fields = ["id", "project_id"]
    search = Search(user="created_by", names=["project_id__iexact", "description__icontains", "tenant"])
    search_help_text = _("A username, a project id, part of a description, a tenant or an id.")
    ordering = ["-created_at"]
    raw_id_fields = ["shared_blocks", "created_by"]
    fields = [
        *("manager_type", "agent_names", "manager_agent_name", "manager_settings", "description", "shared_blocks"),
        *("project_id", "tenant", "created_by", "updated_by", "created_at", "updated_at"),
    ]

    @admin.display(description=_("created by"))
    def who(self, group: AgentGroup) -> str:
        return display.who(group.created_by, group.tenant)

    @admin.display(description=_("members"))
    def members(self, group: AgentGroup) -> str:
        names = display.excerpt(", ".join(group.agent_names))
        return display.with_note(names, group.project_id, display.excerpt(group.description))

    @admin.display(description=_("manager"))
    def manager(self, group: AgentGroup) -> str:
        return display.with_note(group.manager_type, group.manager_agent_name)

    def _fixed(self, group: AgentGroup | None) -> list[str]:
        return ["updated_by", "created_at", "updated_at", *(["manager_type", "tenant", "created_by"] if group else [])]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        return self.without_dead_links(request, self._fixed(obj))

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        shown_as = dict(zip(self._fixed(obj), self.without_dead_links(request, self._fixed(obj)), strict=True))
        return [shown_as.get(name, name) for name in super().get_fields(request, obj)]  # type: ignore[arg-type]

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        kwargs |= {"widget": IdsWidget(db_field.remote_field, self.admin_site)}
        kwargs |= {"help_text": _("The ids of memory blocks, separated by commas.")}
        return super().formfield_for_manytomany(db_field, request, **kwargs)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        deleted, counts, lacking, protected = super().get_deleted_objects(objs, request)
        # Nobody may delete these by themselves, but a group's own go with it.
        lacking -= {str(model._meta.verbose_name) for model in (BoardTask, MemoryBlock)}
        is_asking = not (request.POST.get("post") or lacking or protected)
        if is_asking and (count := Conversation.objects.top_level().filter(group__in=objs).count()):
            warning = ngettext(
                "%d conversation will lose its group. It can still be read, but will take no more turns.",
                "%d conversations will lose their group. They can still be read, but will take no more turns.",
                count,
            )
            self.message_user(request, warning % count, messages.WARNING)
        return deleted, counts, lacking, protected

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"created_by": request.user.pk}

    def save_model(self, request: HttpRequest, obj: AgentGroup, form: Any, change: bool) -> None:
        obj.updated_by_id = request.user.pk
        obj.save()
