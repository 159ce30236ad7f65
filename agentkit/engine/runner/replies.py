"""What a model's reply means for its turn. `judge` runs the project's code, so it is apart from `record`."""

from copy import copy
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from django.utils.translation import gettext, gettext_noop

from agentkit.blocks import Block, ToolCall, calls_of, text_block, text_of
from agentkit.conf import settings
from agentkit.engine.crashes import is_crash, problem_of
from agentkit.engine.runner import remedies
from agentkit.engine.runner.run import TurnRun
from agentkit.engine.tool_context import project_code_with_context
from agentkit.engine.tools.validation import NO_LONGER_AVAILABLE, ValidatedCall, invalid_arguments
from agentkit.engine.transitions import turns
from agentkit.engine.transitions.executions import Result
from agentkit.engine.turn_context import project_code
from agentkit.logs import report
from agentkit.models import Message, ToolExecution
from agentkit.models.engine_keys import NO_METADATA, EngineMetadata
from agentkit.models.tool_execution import LASTING
from agentkit.providers import Reply, json_actions, think_tags, written_calls
from agentkit.text import clean, is_blank, parse_object

_UNFINISHED = {
    "length": ("reply_truncated", gettext_noop("The model's reply was cut off by its token limit.")),
    "refusal": ("refused", gettext_noop("The model refused to answer.")),
    "content_filter": ("content_filter", gettext_noop("The provider's content filter blocked the reply.")),
    "empty": ("empty_reply", gettext_noop("The model's reply was empty.")),
}
_MALFORMED = ("unreadable_action", "invalid_output")  # what another model may do better
_CUT = Result.failure(
    "arguments_cut_off", "The tool did not run, because your reply was cut off by its token limit. Ask for less."
)


@dataclass
class Verdict:
    """What to make of a reply: tool calls to open, an answer, or a problem."""

    blocks: list[Block]
    tool_calls: list[ValidatedCall] = field(default_factory=list)
    data: Any = None  # a typed answer
    # Why the reply is no answer: a code and a message for the owner. The turn fails, unless `advice` can mend it.
    problem: tuple[str, str] | None = None
    advice: str = ""  # for the model, which is asked again
    detail: str = ""  # for staff
    hidden: bool = False  # from the owner
    was_said_earlier: bool = False  # the answer is already in the transcript, beside the last tool calls


def judge(run: TurnRun, reply: Reply) -> Verdict:
    agent = run.agent
    blocks = reply.blocks
    is_json = run.snapshot.tool_calling == "json" and not calls_of(blocks)
    if reply.finish in ("refusal", "content_filter") or (reply.finish == "length" and not calls_of(blocks)):
        unfinished: list[Block] = [block for block in blocks if block["type"] != "tool_call"]
        # No check has passed this text, and a raw action may hold a private tool's arguments.
        return Verdict(unfinished, problem=_unfinished(reply.finish), hidden=is_json or bool(agent.all_checks))
    if not calls_of(blocks) and is_blank(text_of(blocks)):
        return _judge_silence(run, blocks)
    if is_json:
        try:
            blocks = json_actions.parse_action(think_tags.without_drafts(text_of(blocks)))
        except ValueError as error:
            return _unreadable(blocks, str(error))
    if len(calls_of(blocks)) > (most := settings.MAX_CALLS_A_REPLY):
        message = gettext("The model asked for more than {limit} tools at once (MAX_CALLS_A_REPLY).")
        problem = ("too_many_calls", message.format(limit=most))
        return Verdict([block for block in blocks if block["type"] != "tool_call"], problem=problem, hidden=True)
    if wanted := calls_of(blocks):
        return Verdict(blocks, [plan_tool_call(run, block, was_cut=reply.finish == "length") for block in wanted])
    if is_blank(text_of(blocks)):
        return _judge_silence(run, blocks)
    if not is_json and _is_a_call_as_text(run, text_of(blocks)):
        return _unreadable(blocks, written_calls.ADVICE)
    return _judge_answer(run, blocks)


def _unreadable(blocks: list[Block], advice: str) -> Verdict:
    problem = ("unreadable_action", gettext("The model's reply could not be read."))
    return Verdict(blocks, problem=problem, advice=advice, hidden=True)


def _is_a_call_as_text(run: TurnRun, text: str) -> bool:
    tools = [spec["name"] for spec in run.snapshot.tools]
    # A typed answer may well have a `name` and `arguments`.
    return written_calls.has_markup(text, tools) or (
        not run.agent.output_type and written_calls.is_bare_call(text, tools)
    )


def _judge_silence(run: TurnRun, blocks: list[Block]) -> Verdict:
    """A model that has answered beside a write has nothing to add. One that asked for a read has yet to answer."""
    results = list(takewhile(lambda message: message.tool_execution, reversed(run.history)))
    if results and all(_is_a_write_that_succeeded(message.tool_execution) for message in results):
        said = run.history[-len(results) - 1].text
        if not is_blank(said) and not (verdict := _judge_answer(run, [text_block(said)])).problem:
            return replace(verdict, was_said_earlier=True)
    return Verdict(blocks, problem=_unfinished("empty"))


def _is_a_write_that_succeeded(execution: ToolExecution | None) -> bool:
    if execution and execution.background:
        return True
    if execution is None or execution.status != ToolExecution.Status.COMPLETED:
        return False
    return execution.effect in ("atomic", *LASTING)


def _unfinished(finish: str) -> tuple[str, str]:
    code, message = _UNFINISHED[finish]
    return code, gettext(message)


def plan_tool_call(run: TurnRun, block: ToolCall, *, was_cut: bool = False) -> ValidatedCall:
    execution = ToolExecution(tool_call_id=block["id"][:200], tool_name=block["name"][:200])
    tool = run.agent.all_tools.get(block["name"])
    try:
        execution.arguments = parse_object(block["arguments"])
        call = ValidatedCall(execution, tool, refusal=_CUT) if was_cut else run.validate_call(execution)
    except ValueError as error:
        call = ValidatedCall(execution, tool, refusal=_CUT if was_cut else invalid_arguments(error))
    # A tool that only newer workers know may be private, and so may one that the agent no longer has.
    execution.private = tool.private if tool else call.refusal in (None, NO_LONGER_AVAILABLE)
    block["execution"] = execution.pk
    if execution.private:
        block["private"] = True
    return call


def _judge_answer(run: TurnRun, blocks: list[Block]) -> Verdict:
    """The reply has been paid for, so it gets a verdict even if the project's code raises."""
    try:
        return _check_answer(run, blocks)
    except Exception as error:
        if is_crash(error):
            raise
        return Verdict(blocks, problem=problem_of(error), detail=report(error, "The output type raised"), hidden=True)


def _check_answer(run: TurnRun, blocks: list[Block]) -> Verdict:
    agent = run.agent
    value = text_of(blocks)
    verdict = Verdict(blocks)
    if agent.output_type:
        try:
            with project_code(run.turn):
                value = agent.output_type.parse(think_tags.without_drafts(value))
        except ValueError as error:
            problem = ("invalid_output", gettext("The model's answer did not have the required form."))
            return Verdict(blocks, problem=problem, advice=f"That answer is invalid: {error}", hidden=True)
        with project_code(run.turn):
            verdict.data = agent.output_type.dump(value)
    rejected = replace(
        verdict, problem=("output_rejected", gettext("The model's answer did not pass its checks.")), hidden=True
    )
    for check in agent.all_checks:
        try:
            with project_code_with_context(run.turn) as context:
                ruling = check(context, value)
        except Exception as error:
            if is_crash(error):
                raise
            return replace(rejected, detail=report(error, "An output check raised"))
        if ruling is not True:
            reason = clean(ruling) if ruling and isinstance(ruling, str) else "it did not pass a check"
            return replace(rejected, advice=f"That answer was rejected: {reason}")
    return verdict


def record(run: TurnRun, verdict: Verdict, scope: str = "", reply_id: str = "") -> None:
    turn = run.turn
    code = verdict.problem[0] if verdict.problem else ""
    if _is_asked_again(run, code, verdict):
        return
    can_repair = bool(verdict.advice) and turn.repairs < settings.MAX_REPAIRS
    repairs = turn.repairs + 1 if can_repair else 0
    if not can_repair and code in _MALFORMED:
        can_repair = remedies.fall_back(run)
    turns.note_progress(turn, steps=turn.steps + 1, model_retries=0, repairs=repairs)
    if verdict.was_said_earlier:
        turns.complete(turn, text_of(verdict.blocks), verdict.data)
        return
    run.append(
        role=Message.Role.ASSISTANT,
        kind=Message.Kind.TOOL_CALL if verdict.tool_calls else Message.Kind.TEXT,
        agent_name=turn.agent_name,
        blocks=verdict.blocks,
        provider_message_id=clean(reply_id)[:200],
        state_scope=scope if any("state" in block for block in verdict.blocks) else "",
        metadata=_metadata_for(code, can_repair),
        internal=verdict.hidden,
    )
    if verdict.tool_calls:
        _open_tool_calls(run, verdict.tool_calls)
    elif can_repair:
        run.append(role=Message.Role.USER, blocks=[text_block(verdict.advice)], internal=True)
    elif verdict.problem:
        text = "" if verdict.hidden else text_of(verdict.blocks)
        turns.fail(turn, *verdict.problem, verdict.detail or verdict.advice, partial_text=text)
    else:
        turns.complete(turn, text_of(verdict.blocks), verdict.data)


def _metadata_for(code: str, is_sent_back: bool) -> EngineMetadata:
    if not code:
        return NO_METADATA
    return EngineMetadata(sent_back=code) if is_sent_back else EngineMetadata(unfinished=code)


def _is_asked_again(run: TurnRun, code: str, verdict: Verdict) -> bool:
    """A reply with nothing in it is no step, and is not stored while there is anything else to try."""
    if code == "empty_reply":
        return remedies.try_again(run) or remedies.fall_back(run) or remedies.leave_out_suspects(run, code)
    # With words, it is the model that refuses, perhaps because of something in the history that must stay.
    was_filtered = code == "content_filter" or (code == "refused" and is_blank(text_of(verdict.blocks)))
    return was_filtered and remedies.leave_out_suspects(run, code)


def _open_tool_calls(run: TurnRun, planned: list[ValidatedCall]) -> None:
    # Copies, so that the plan is untouched if this transaction has to be made again.
    run.tool_calls = [replace(call, execution=copy(call.execution)) for call in planned]
    for call in run.tool_calls:
        run.last_execution_sequence += 1
        call.execution.turn = run.turn
        call.execution.sequence = run.last_execution_sequence
        call.execution.insert()
