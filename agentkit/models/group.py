from typing import Any

from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _

from agentkit.definitions import registry
from agentkit.models.base import ChangingRow, RowQuerySet
from agentkit.models.fields import ExactCharField, IdField
from agentkit.models.memory import MemoryBlock


class AgentGroup(ChangingRow):
    """Made and changed through `agentkit.groups`, which checks it."""

    id = IdField("grp")
    manager_type = models.CharField(_("manager type"), max_length=64)
    agent_names = models.JSONField(_("agent names"))
    description = models.TextField(_("description"), blank=True)
    manager_agent_name = models.CharField(_("manager agent name"), max_length=64, blank=True)
    manager_settings = models.JSONField(_("manager settings"), default=dict, blank=True)
    budget = models.JSONField(default=dict, blank=True)
    shared_blocks: "models.ManyToManyField[MemoryBlock, Any]" = models.ManyToManyField(
        "MemoryBlock", "shared_with", verbose_name=_("shared blocks"), blank=True
    )
    project_id = ExactCharField(_("project id"), max_length=200, blank=True)
    tenant = ExactCharField(_("tenant"), max_length=200, blank=True)
    created_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, "agentkit_groups", verbose_name=_("created by"), null=True, blank=True
    )
    updated_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, "+", verbose_name=_("updated by"), null=True, blank=True
    )

    objects = RowQuerySet["AgentGroup"].as_manager()

    class Meta:
        verbose_name = _("group")
        verbose_name_plural = _("groups")
        base_manager_name = "objects"

    @property
    def manager_config(self) -> dict[str, Any]:
        manager = {"manager_agent_name": self.manager_agent_name} if self.manager_agent_name else {}
        return {"manager_type": self.manager_type, **manager, **self.manager_settings}

    @property
    def all_agent_names(self) -> list[str]:
        return [*filter(None, [self.manager_agent_name]), *self.agent_names]

    def definition(self) -> dict[str, Any]:
        """What each turn keeps of the group, so that changing the group disturbs none that is under way."""
        known = filter(None, map(registry.agents.get, self.all_agent_names))
        with_checks = [agent.name for agent in known if agent.input_checks]
        return {
            "kind": "group",
            "id": self.pk,
            "agents": self.all_agent_names,
            "members": self.agent_names,
            "description": self.description,
            "config": self.manager_config,
            "budget": self.budget,
            **({"with_checks": with_checks} if with_checks else {}),
        }


class GroupState(ChangingRow):
    """What a manager carries from one turn of a conversation to the next."""

    conversation = models.OneToOneField("Conversation", models.CASCADE, related_name="group_state", primary_key=True)
    turns_counter = models.PositiveIntegerField(default=0)
    last_processed_message_id = models.CharField(max_length=32, blank=True)

    objects = RowQuerySet["GroupState"].as_manager()

    class Meta:
        default_permissions = ()
