from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import post_delete, pre_delete
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _


class AgentkitConfig(AppConfig):
    name = "agentkit"
    verbose_name = _("Agents")

    def ready(self) -> None:
        from agentkit import checks, logs, tasks  # noqa: F401
        from agentkit.definitions import registry
        from agentkit.engine import deletion
        from agentkit.engine.transitions import turns
        from agentkit.models import Attachment, BoardTask, Conversation

        logs.label_records()
        pre_delete.connect(deletion.empty_conversation, Conversation)
        pre_delete.connect(deletion.empty_owner, settings.AUTH_USER_MODEL)
        post_delete.connect(deletion.delete_file, Attachment)
        turns.on_end.append(BoardTask.objects.release_claims_of)
        registry.builders |= {
            "background": "agentkit.engine.runner.side_turns.build",
            "group": "agentkit.groups.agents.build",
            "reasoning": "agentkit.reasoning.agents.build",
        }
        autodiscover_modules("agents")
