"""Single steps of reasoning, to call from Python or send to Celery. Each is a small turn underneath."""

from agentkit.reasoning.habits import Planning, Reflection
from agentkit.reasoning.steps import compress_history, loop, plan, reflect, route, run_tool, step

__all__ = ["Planning", "Reflection", "compress_history", "loop", "plan", "reflect", "route", "run_tool", "step"]
