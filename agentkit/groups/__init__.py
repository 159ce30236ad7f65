"""Several agents in one conversation. A manager decides who speaks; each speech is a child turn."""

from agentkit.groups.definition import create, update
from agentkit.groups.manager import Finish, Manager, Speak, register_manager
from agentkit.groups.meeting import Meeting, Speech

__all__ = ["Finish", "Manager", "Meeting", "Speak", "Speech", "create", "register_manager", "update"]
