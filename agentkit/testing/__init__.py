"""Testing your own agents, under pytest or Django's TestCase, with no broker and no network."""

from agentkit.testing.assertions import assert_called, assert_completed, assert_not_called, describe
from agentkit.testing.driving import approve_as, crash, deny_as, fast_forward, recover, run_queued
from agentkit.testing.forbidding import forbid_real_models
from agentkit.testing.model import Prompt, ScriptedModel, call
from agentkit.testing.playback import assert_plays_back, capture

__all__ = [
    "Prompt",
    "ScriptedModel",
    "approve_as",
    "assert_called",
    "assert_completed",
    "assert_not_called",
    "assert_plays_back",
    "call",
    "capture",
    "crash",
    "deny_as",
    "describe",
    "fast_forward",
    "forbid_real_models",
    "recover",
    "run_queued",
]
