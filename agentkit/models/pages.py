"""Proxies that only give the admin's inboxes, and its pages of health, ratings and usage, a place in its index."""

from django.utils.translation import gettext_lazy as _

from agentkit.models.conversation import Conversation
from agentkit.models.model_call import ModelCall
from agentkit.models.tool_execution import ToolExecution
from agentkit.models.turn import Turn


class ApprovalsPage(ToolExecution):
    class Meta:
        proxy = True
        default_permissions = ()
        verbose_name = _("approval")
        verbose_name_plural = _("approvals")


class HealthPage(Turn):
    class Meta:
        proxy = True
        default_permissions = ()
        verbose_name = verbose_name_plural = _("health")


class InboxPage(Conversation):
    class Meta:
        proxy = True
        default_permissions = ()
        verbose_name = verbose_name_plural = _("inbox")


class RatingsPage(Turn):
    class Meta:
        proxy = True
        default_permissions = ()
        verbose_name = verbose_name_plural = _("ratings")


class UsagePage(ModelCall):
    class Meta:
        proxy = True
        default_permissions = ()
        verbose_name = verbose_name_plural = _("usage")
