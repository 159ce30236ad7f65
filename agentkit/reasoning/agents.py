"""The agents behind the reasoning steps, built from what a turn keeps in its options."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from agentkit.blocks import ToolCall
from agentkit.definitions import registry
from agentkit.definitions.agents import Agent
from agentkit.definitions.budget import Budget
from agentkit.engine.runner import replies
from agentkit.engine.runner.run import EMPTY_STEP, DirectedAgent, Director, Step, TurnRun
from agentkit.engine.transitions import turns
from agentkit.text import as_text, dumps

MOST_STEPS = 6


@dataclass
class Plan:
    steps: Annotated[list[str], Field(min_length=1), AfterValidator(lambda steps: steps[:MOST_STEPS])]


@dataclass
class Decision:
    thought: str = ""
    tool: str | None = None
    arguments: dict[str, Any] | None = field(default_factory=dict)
    final: str | None = None


@dataclass
class Verdict:
    done: bool
    critique: str = ""


@dataclass
class Choice:
    route: str
    reasoning: str = ""


_FIXED: dict[str, tuple[str, Any]] = {
    "plan": (f"Break the goal into at most {MOST_STEPS} short steps, in the order in which to do them.", Plan),
    "reflect": ("Judge whether the history meets the goal. If it doesn't, say what is wrong or missing.", Verdict),
    "route": ("Choose the one route that best suits the goal. Give its name exactly as listed.", Choice),
    "compress_history": ("Summarise the history within max_words. Keep facts, ids, decisions and what is open.", None),
}
_STEP = "Decide the one next step toward the goal: either a listed tool with its arguments, or the final answer."


def build(definition: Mapping[str, Any]) -> Agent | None:
    name = definition["step"]
    if name in _FIXED:
        return _fixed(name)
    if name == "step":
        instructions = f"{definition['instructions']}\n\n{_STEP}".strip()
        check = _decides_among(definition["tools"])
        return Agent(name="agentkit-step", instructions=instructions, output=Decision, output_checks=[check])
    tools = [tool for name in definition["tools"] if (tool := registry.tools.get(name))]
    if len(tools) < len(definition["tools"]):
        return None
    if name == "run_tool":
        return DirectedAgent(name="agentkit-run_tool", tools=tools, director=OneToolDirector())
    return Agent(
        name="agentkit-loop",
        instructions=definition["instructions"],
        tools=tools,
        tool_calling=definition["tool_calling"],
        budget=Budget(steps=definition["max_steps"], tool_calls=10 * definition["max_steps"]),
    )


@cache
def _fixed(name: str) -> Agent:
    instructions, output = _FIXED[name]
    return Agent(name=f"agentkit-{name}", instructions=instructions, output=output)


def _decides_among(tools: list[str]) -> Any:
    def check(context: Any, decision: Decision) -> bool | str:
        if decision.tool:
            return decision.tool in tools or f"`tool` must be one of {dumps(tools)}, or null."
        return decision.final is not None or "Give either a `tool` or a `final` answer."

    return check


class OneToolDirector(Director):
    """Plays the model's part: asks for the agent's one tool, and then gives its result as the answer."""

    def next_step(self, run: TurnRun) -> Step[Any] | None:
        turn = run.turn
        execution = run.history[-1].tool_execution
        if execution is None:
            (name,) = run.agent.all_tools
            block: ToolCall = {"type": "tool_call", "id": "", "name": name, "arguments": turn.input}
            replies.record(run, replies.Verdict([block], [replies.plan_tool_call(run, block)]))
            return EMPTY_STEP
        if execution.error:
            turns.fail(turn, execution.error["code"], execution.error["message"])
        else:
            turns.complete(turn, as_text(execution.result), execution.result)
        return None
