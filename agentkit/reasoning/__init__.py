"""Single steps of reasoning, to call from Python or send to Celery. Each is a small turn underneath."""

from agentkit.reasoning.steps import compress_history, loop, plan, reflect, route, run_tool, step
from agentkit.reasoning.toolkits import Planning, Reflection

__all__ = ["Planning", "Reflection", "compress_history", "loop", "plan", "reflect", "route", "run_tool", "step"]
