from typing import TYPE_CHECKING

from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import post_delete, pre_delete
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _

if TYPE_CHECKING:
    from agentkit.models import Turn


class AgentkitConfig(AppConfig):
    name = "agentkit"
    verbose_name = _("Agents")

    def ready(self) -> None:
        from agentkit import checks, logs, tasks  # noqa: F401
        from agentkit.definitions import registry
        from agentkit.engine import deletion
        from agentkit.engine.transitions import turns
        from agentkit.models import Attachment, BoardTask, Conversation, ReplayResult

        logs.label_records()
        pre_delete.connect(deletion.empty_conversation, Conversation)
        pre_delete.connect(deletion.empty_owner, settings.AUTH_USER_MODEL)
        post_delete.connect(deletion.delete_file, Attachment)
        pre_delete.connect(deletion.empty_replay, ReplayResult)
        turns.on_end += [BoardTask.objects.release_claims_of, _end_replay]
        registry.replay_stand_in = "agentkit.evaluation.answering.ReplayStandIn"
        registry.builders |= {
            "background": "agentkit.engine.runner.side_turns.build",
            "group": "agentkit.groups.agents.build",
            "judge": "agentkit.evaluation.judging.build",
            "reasoning": "agentkit.reasoning.agents.build",
            "replayed": "agentkit.evaluation.starting.build",
            "scoring": "agentkit.evaluation.scoring.build",
        }
        autodiscover_modules("agents")


def _end_replay(turn: "Turn") -> None:
    """Any process may end a turn, and only one that meets a replay should import its code."""
    if turn.conversation.is_replay:
        from agentkit.evaluation import starting

        starting.after_end_of(turn)
