"""Talking to models. A protocol is a wire format; a provider is an address, a key and some quirks.

These names are what a custom protocol needs.
"""

from agentkit.providers.protocol import InProcess, Protocol
from agentkit.providers.types import PromptMessage, Provider, Reply, Request, Usage

__all__ = ["InProcess", "PromptMessage", "Protocol", "Provider", "Reply", "Request", "Usage"]
