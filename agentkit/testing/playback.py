"""A stored turn as a regression test: its model's replies are played to the agent as it is today."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from agentkit.blocks import calls_of
from agentkit.definitions.registry import BUILT_PREFIX, get_agent
from agentkit.engine.runner import stand_ins
from agentkit.engine.runner.run import EMPTY_STEP, Step, TurnRun, current_run
from agentkit.engine.tools.validation import ValidatedCall
from agentkit.engine.transitions.executions import Result, Status
from agentkit.engine.verbs import waiting
from agentkit.exceptions import InvalidInput, ModelError, shorten, suggest
from agentkit.models import Message, ToolExecution, Turn
from agentkit.models.tool_execution import SUBMITTED
from agentkit.testing.assertions import describe
from agentkit.testing.model import Prompt, ScriptedModel
from agentkit.text import dumps, jsonable

__unittest = __tracebackhide__ = True

FORMAT = 1


def capture(turn: Turn) -> dict[str, Any]:
    """A completed turn as JSON data, for `assert_plays_back`. It holds what was said, and every tool's result."""
    stored = Turn.objects.filter(pk=turn.pk, status=Turn.Status.COMPLETED).replayable().first()
    if stored is None:
        raise InvalidInput(f"Turn {turn.pk} can't be captured. Only one that an agent took and completed can be.")
    # Those that its checks, toolkits and tools took. Each is played only if it is asked for again.
    steps = stored.children.filter(agent_name__startswith=BUILT_PREFIX).order_by("created_at")
    return dict(
        jsonable(
            {
                "format": FORMAT,
                "agent": stored.agent_name,
                "input": stored.input or "[The user sent only files.]",
                "replies": [_reply(message) for each in (stored, *steps) for message in _replies_of(each)],
                "calls": [_call(execution) for execution in stored.tool_executions.all()],
                "answer": stored.output_text,
                "data": stored.output_data,
            }
        )
    )


def _replies_of(turn: Turn) -> Iterator[Message]:
    return (each for each in turn.messages.filter(role=Message.Role.ASSISTANT) if not each.engine_metadata.unfinished)


def _reply(message: Message) -> dict[str, Any]:
    calls = [{"name": call["name"], "arguments": call["arguments"]} for call in calls_of(message.content)]
    is_raw = message.engine_metadata.sent_back == "unreadable_action"
    step = message.agent_name if message.agent_name.startswith(BUILT_PREFIX) else None
    return {"step": step, "text": message.text, "calls": calls, "is_raw": is_raw}


def _call(execution: ToolExecution) -> dict[str, Any]:
    outcome = {"status": execution.status, "result": execution.result, "error": execution.error}
    was_asked = execution.validated_arguments is not None or execution.decided_at is not None
    return {
        "tool": execution.tool_name,
        # Unknown if it ended before it could be asked about or run, as when its preview fails.
        "needed_approval": was_asked if was_asked or execution.started_at else None,
        # Running it again can give the same only if nobody had a say, and nothing was waited for.
        "can_run": bool(execution.started_at)
        and not (execution.background or execution.wait or execution.edited_arguments or execution.is_delegated),
        **({"status": "completed", "result": SUBMITTED, "error": None} if execution.background else outcome),
    }


def assert_plays_back(
    captured: Mapping[str, Any], *, agent: str = "", live: Collection[str] = (), **options: Any
) -> Turn:
    """The agent still takes the input, the tool calls and the answer, and asks for the same approvals.

    No tool runs but those named in `live`, whose results must then be as recorded. `options` are those of `run`.
    """
    if not isinstance(captured, Mapping) or captured.get("format") != FORMAT:
        raise InvalidInput(f"This is not what capture() gives: {shorten(repr(captured))}", field="captured")
    definition = get_agent(agent or captured["agent"])
    called = {call["tool"] for call in captured["calls"]}
    live = [live] if isinstance(live, str) else live
    for name in set(live) - called:
        raise InvalidInput(f"The turn never called {name!r}. {suggest(name, called)}", field="live")
    playback = _Playback(captured, live)
    with ScriptedModel(then=playback.reply), stand_ins.for_turn.wrapped_by(playback.stand_in_for):
        turn = waiting.run(definition, captured["input"], **{"model": "recorded:turn", **options})
    if differences := [*playback.differences, *_differences(captured, turn)]:
        raise AssertionError("\n".join(["The turn no longer goes as it did.", *differences, describe(turn)]))
    return turn


class _Playback(stand_ins.StandIn):
    def __init__(self, captured: Mapping[str, Any], live: Collection[str]) -> None:
        self.calls = captured["calls"]
        self.replies = list(captured["replies"])
        self.live = live
        self.differences: dict[str, None] = {}  # each once, since a commit may be made twice

    def stand_in_for(self, for_turn: object, turn: Turn) -> stand_ins.StandIn | None:
        return self if turn.conversation.parent_id is None else None

    def reply(self, prompt: Prompt) -> Any:
        run = current_run.get()
        is_step = run.turn.agent_name.startswith(BUILT_PREFIX)
        for reply in self.replies:
            if reply["step"] == (run.turn.agent_name if is_step else None):
                self.replies.remove(reply)
                return _as_step(reply, is_json=run.agent.tool_calling == "json")
        return ModelError(f"{run.turn.agent_name} asked the model more often than was recorded.")

    def step_for(self, run: TurnRun, call: ValidatedCall) -> Step[Any] | None:
        assert call.tool
        recorded = self.calls[call.execution.sequence - 1]
        if recorded["needed_approval"] not in (None, call.needs_approval):
            change = "now needs approval" if call.needs_approval else "no longer needs approval"
            self.differences[f"Call {call.execution.sequence}, {call.tool.name}, {change}."] = None
        if call.tool.name in self.live and recorded["can_run"]:
            return None
        is_begun = recorded["status"] not in (Status.DENIED, Status.CANCELLED)
        effect = "external" if call.is_for_background else call.tool.effect
        call.execution.write(effect=effect, started_at=run.turn.conversation.locked_at if is_begun else None)
        run.finish(call, Result(Status(recorded["status"]), recorded["result"], recorded["error"]))
        return EMPTY_STEP


def _as_step(reply: Mapping[str, Any], *, is_json: bool) -> Any:
    calls = [{"type": "tool_call", "id": "", **call} for call in reply["calls"]]
    if calls:
        return [reply["text"], *calls] if reply["text"] else calls
    return dumps({"final": reply["text"]}) if is_json and not reply["is_raw"] else reply["text"]


def _differences(captured: Mapping[str, Any], turn: Turn) -> Iterator[str]:
    for recorded, execution in zip(captured["calls"], turn.tool_executions.all(), strict=False):
        then = _outcome(recorded["result"], recorded["error"])
        if (now := _outcome(execution.result, execution.error)) != then:
            detail = f" {execution.error['message']}" if execution.error else ""
            yield f"Call {execution.sequence}, {execution.tool_name}, gave {then}. Now it gives {now}.{detail}"
    if turn.status != Turn.Status.COMPLETED:
        yield "It did not complete."
    elif turn.output_text != captured["answer"]:
        yield f"Its answer was {shorten(captured['answer'], 500)!r}."
    elif turn.output_data != captured["data"]:
        yield f"Its data was {dumps(captured['data'])}. Now it is {dumps(turn.output_data)}."


def _outcome(result: Any, error: Mapping[str, str] | None) -> str:
    return f"the error {error['code']}" if error else json.dumps(result, sort_keys=True, ensure_ascii=False)
