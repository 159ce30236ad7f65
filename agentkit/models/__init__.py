from agentkit.models import pages, tenant_limit  # noqa: F401
from agentkit.models.attachment import Attachment
from agentkit.models.board import Board, BoardTask
from agentkit.models.conversation import Conversation
from agentkit.models.decision import Decision
from agentkit.models.delivery import Delivery
from agentkit.models.group import AgentGroup, GroupState
from agentkit.models.memory import MemoryBlock
from agentkit.models.message import Message
from agentkit.models.model_call import ModelCall
from agentkit.models.replay import ReplayResult, ReplayRun
from agentkit.models.snapshot import Snapshot
from agentkit.models.spending import SpendingCounter
from agentkit.models.tool_execution import ToolExecution
from agentkit.models.turn import Turn

__all__ = [
    "AgentGroup",
    "Attachment",
    "Board",
    "BoardTask",
    "Conversation",
    "Decision",
    "Delivery",
    "GroupState",
    "MemoryBlock",
    "Message",
    "ModelCall",
    "ReplayResult",
    "ReplayRun",
    "Snapshot",
    "SpendingCounter",
    "ToolExecution",
    "Turn",
]
