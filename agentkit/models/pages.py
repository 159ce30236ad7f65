"""Proxies that only give the admin's inbox and usage page a place in its index."""

from django.utils.translation import gettext_lazy as _

from agentkit.models.model_call import ModelCall
from agentkit.models.tool_execution import ToolExecution


class ApprovalsPage(ToolExecution):
    class Meta:
        proxy = True
        default_permissions = ()
        verbose_name = _("approval")
        verbose_name_plural = _("approvals")


class UsagePage(ModelCall):
    class Meta:
        proxy = True
        default_permissions = ()
        verbose_name = verbose_name_plural = _("usage")
