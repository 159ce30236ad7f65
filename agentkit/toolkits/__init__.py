"""Things to give an agent. They are built on the engine, which doesn't know them."""

from agentkit.definitions.toolkit import Toolkit
from agentkit.toolkits.board import TaskBoard
from agentkit.toolkits.board_state import BoardState, Task
from agentkit.toolkits.board_tools import BoardTools
from agentkit.toolkits.hand_off import HandOff
from agentkit.toolkits.memory import Block, Memory
from agentkit.toolkits.memory_tools import MemoryTools
from agentkit.toolkits.viewsets import ViewSetTools

__all__ = [
    "Block",
    "BoardState",
    "BoardTools",
    "HandOff",
    "Memory",
    "MemoryTools",
    "Task",
    "TaskBoard",
    "Toolkit",
    "ViewSetTools",
]
