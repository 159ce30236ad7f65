from agentkit.models import pages  # noqa: F401
from agentkit.models.attachment import Attachment
from agentkit.models.conversation import Conversation
from agentkit.models.message import Message
from agentkit.models.model_call import ModelCall
from agentkit.models.snapshot import Snapshot
from agentkit.models.spending import SpendingCounter
from agentkit.models.tool_execution import ToolExecution
from agentkit.models.turn import Turn

__all__ = [
    "Attachment",
    "Conversation",
    "Message",
    "ModelCall",
    "Snapshot",
    "SpendingCounter",
    "ToolExecution",
    "Turn",
]
