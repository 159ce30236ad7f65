from collections.abc import Callable, Mapping, Sequence
from functools import update_wrapper
from typing import Any, Generic, Literal, ParamSpec, TypedDict, TypeVar, Unpack

from celery import current_app
from django.utils.functional import cached_property

from agentkit.blocks import calls_of, reasoning_of
from agentkit.conf import settings
from agentkit.definitions import registry
from agentkit.definitions.context import ToolContext
from agentkit.definitions.tools import Tool, tool
from agentkit.engine.prompt import summary_prompt
from agentkit.engine.prompt.history import history_of
from agentkit.engine.verbs.nested import run_nested
from agentkit.exceptions import ConfigurationError, InvalidInput, ToolError, TurnFailed, suggest
from agentkit.models import Message, Turn
from agentkit.text import dumps, jsonable

P = ParamSpec("P")
R = TypeVar("R")


class Options(TypedDict, total=False):
    model: str
    ledger: str
    owner: Any  # a user, or for Celery's sake its primary key
    tenant: str
    key: str


class Step(Generic[P, R]):
    """A function that is also a Celery task, and perhaps a tool."""

    def __init__(self, function: Callable[P, R]) -> None:
        update_wrapper(self, function)
        self._function = function
        self.name = function.__name__

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    @property
    def task(self) -> Any:
        return current_app.tasks[f"agentkit.reasoning.{self.name}"]

    def delay(self, *args: P.args, **kwargs: P.kwargs) -> Any:
        return self.task.apply_async(args, kwargs, **({"queue": settings.QUEUE} if settings.QUEUE else {}))

    @cached_property
    def as_tool(self) -> Tool[..., Any]:
        if self.name not in _TOOLS:
            raise ConfigurationError(f"Of the reasoning steps, only {', '.join(_TOOLS)} can be given as tools.")
        return tool(_TOOLS[self.name], name=self.name, effect="read")


def _ask(name: str, question: Mapping[str, Any], options: Options, **definition: Any) -> Turn:
    if "goal" in question and not str(question["goal"]).strip():
        raise InvalidInput("The goal is empty.", field="goal")
    definition = {"kind": "reasoning", "step": name, **definition}
    return run_nested(f"agentkit-{name}", definition, dumps(jsonable(question)), **options)


def _answered(turn: Turn) -> dict[str, Any]:
    model_call = turn.raise_for_status().model_calls.latest("created_at")
    return {**turn.output_data, "model": f"{model_call.provider}:{model_call.model}"}


def _readable(history: Any) -> Any:
    """History is text, or a list of messages or of any JSON values."""
    if isinstance(history, str):
        return history
    return [
        {each.role: " ".join(map(summary_prompt.describe, each.content))} if isinstance(each, Message) else each
        for each in history
    ]


def _registered(name: str) -> Tool[..., Any]:
    if name not in registry.tools:
        advice = f"{suggest(name, registry.tools)} A tool is found by name once it is given to register()."
        raise InvalidInput(f"No tool is registered as {name!r}. {advice}", field="tools")
    return registry.tools[name]


@Step
def plan(goal: str, context: Any = "", **options: Unpack[Options]) -> dict[str, Any]:
    """At most six ordered `steps`, and the `model` that answered."""
    return _answered(_ask("plan", {"goal": goal, "context": context}, options))


@Step
def step(
    goal: str, history: Any = (), tools: Sequence[Any] = (), *, instructions: str = "", **options: Unpack[Options]
) -> dict[str, Any]:
    """One decision, which is not carried out: a `tool` with its `arguments`, or a `final` answer."""
    given = [_registered(each) if isinstance(each, str) else each for each in tools]
    specs = [each.spec() if isinstance(each, Tool) else each for each in given]
    question = {"goal": goal, "history": _readable(history), "tools": specs}
    decision = _answered(_ask("step", question, options, instructions=instructions, tools=[s["name"] for s in specs]))
    if decision["tool"]:
        return decision | {"arguments": decision["arguments"] or {}, "final": None}
    return decision | {"tool": None, "arguments": {}}


@Step
def reflect(goal: str, history: Any, **options: Unpack[Options]) -> dict[str, Any]:
    """Whether the goal is `done`, a `critique`, and the `model` that answered."""
    return _answered(_ask("reflect", {"goal": goal, "history": _readable(history)}, options))


@Step
def route(goal: str, routes: Mapping[str, str] | Sequence[str], **options: Unpack[Options]) -> dict[str, Any]:
    """A `route` and the `reasoning`. If the model chose none of them it is the first, and `fell_back` is true."""
    if not routes or isinstance(routes, str):
        raise InvalidInput("There must be at least one route, in a list or a dictionary.", field="routes")
    turn = _ask("route", {"goal": goal, "routes": routes}, options)
    is_unreadable = turn.error and turn.error["code"] in ("invalid_output", "empty_reply")
    choice = {"route": "", "reasoning": ""} if is_unreadable else turn.raise_for_status().output_data
    wanted = choice["route"].strip()
    matches = [name for name in routes if name == wanted] or [n for n in routes if n.lower() == wanted.lower()]
    return {"route": [*matches, *routes][0], "reasoning": choice["reasoning"], "fell_back": not matches}


@Step
def compress_history(history: Any, max_words: int = 150, **options: Unpack[Options]) -> str:
    """A summary of at most `max_words`."""
    if max_words < 1:
        raise InvalidInput(f"max_words must be at least 1, not {max_words}.", field="max_words")
    if not (readable := _readable(history)) or not str(readable).strip():
        return ""
    text = (
        _ask("compress_history", {"history": readable, "max_words": max_words}, options).raise_for_status().output_text
    )
    return text.strip() if len(words := text.split()) <= max_words else " ".join(words[:max_words])


@Step
def run_tool(name: str, arguments: Mapping[str, Any], *, owner: Any = None, tenant: str = "") -> dict[str, Any]:
    """The `status`, `result` and `error` of one call, and the id of its `execution`, which may await approval."""
    definition = {"kind": "reasoning", "step": "run_tool", "runs_tools": True, "tools": [_registered(name).name]}
    text = dumps(jsonable(arguments))
    turn = run_nested("agentkit-run_tool", definition, text, needs_model=False, owner=owner, tenant=tenant)
    execution = turn.tool_executions.first() or turn.raise_for_status().tool_executions.get()
    return {"status": execution.status, "result": execution.result, "error": execution.error, "execution": execution.pk}


@Step
def loop(
    goal: str,
    tool_names: Sequence[str] = (),
    max_steps: int = 10,
    *,
    instructions: str = "",
    tool_calling: Literal["native", "json"] = "native",
    **options: Unpack[Options],
) -> dict[str, Any]:
    """The `answer`, the `steps` taken, the `turn`'s id, and why it `stopped`: final, max_steps, approval or wait."""
    if not (type(max_steps) is int and max_steps >= 1 and tool_calling in ("native", "json")):
        raise InvalidInput('max_steps must be at least 1, and tool_calling "native" or "json".')
    tools = list(dict.fromkeys(_registered(name).name for name in tool_names))
    definition = {"tools": tools, "max_steps": max_steps, "instructions": instructions, "tool_calling": tool_calling}
    turn = run_nested(
        "agentkit-loop", {"kind": "reasoning", "step": "loop", "runs_tools": True, **definition}, goal, **options
    )

    executions = {execution.pk: execution for execution in turn.tool_executions.all()}
    steps = [
        {
            "thought": message.text or reasoning_of(message.content),
            "tool": execution.tool_name,
            "arguments": execution.arguments,
            "observation": None if execution.is_open else execution.result_block()["text"],
        }
        for message in turn.messages.filter(kind=Message.Kind.TOOL_CALL)
        for execution in (executions[call["execution"]] for call in calls_of(message.content))
    ]
    if not turn.has_ended:
        answer = None
        stopped = "wait" if any(each.is_waiting for each in executions.values()) else "approval"
    elif turn.error and turn.error["code"] == "budget_steps":
        answer = steps[-1]["observation"] if steps else ""
        stopped = "max_steps"
    else:
        answer = turn.raise_for_status().output_text
        stopped = "final"
    return {"answer": answer, "steps": steps, "stopped": stopped, "turn": turn.pk}


def as_child(function: Callable[..., dict[str, Any]], context: ToolContext, *args: Any) -> dict[str, Any]:
    try:
        return function(*args, key=context.idempotency_key)
    except (InvalidInput, TurnFailed) as error:
        raise ToolError(str(error)) from error


def so_far(context: ToolContext) -> list[Message]:
    """The latest of what a turn has seen, as much as fits in a step's input."""
    history = []
    room = min(settings.MAX_INPUT_CHARS // 2, 100_000)
    for message in reversed(history_of(context.turn)):
        if (room := room - message.size) < 0:
            break
        history.append(message)
    return history[::-1]


def _plan(ctx: ToolContext, goal: str, context: str = "") -> dict[str, Any]:
    """Break a goal into ordered steps."""
    return as_child(plan, ctx, goal, context)


def _reflect(ctx: ToolContext, goal: str) -> dict[str, Any]:
    """Get a second opinion on whether your work so far meets a goal."""
    return as_child(reflect, ctx, goal, so_far(ctx))


def _route(ctx: ToolContext, goal: str, routes: list[str]) -> dict[str, Any]:
    """Choose which of some routes suits a goal."""
    return as_child(route, ctx, goal, routes)


_TOOLS: dict[str, Callable[..., Any]] = {"plan": _plan, "reflect": _reflect, "route": _route}
