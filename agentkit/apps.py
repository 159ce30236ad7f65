from django.apps import AppConfig
from django.db.models.signals import post_delete, pre_delete
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _


class AgentkitConfig(AppConfig):
    name = "agentkit"
    verbose_name = _("Agents")

    def ready(self) -> None:
        from agentkit import checks, tasks  # noqa: F401
        from agentkit.engine import deletion
        from agentkit.models import Attachment, Conversation

        pre_delete.connect(deletion.empty_conversation, Conversation)
        post_delete.connect(deletion.delete_file, Attachment)
        autodiscover_modules("agents")
