"""What a group's turn does in place of asking a model: record what was said, then have the next one speak."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from django.db.models import Q
from django.utils.translation import gettext

from agentkit.blocks import text_block
from agentkit.definitions import registry
from agentkit.engine import locks
from agentkit.engine.runner.run import Director, TurnRun
from agentkit.engine.transitions import children, transcript, turns
from agentkit.engine.turn_context import project_code
from agentkit.groups.manager import Finish, Manager, Speak, is_built_in
from agentkit.groups.meeting import Meeting, Speech, definition_of, render
from agentkit.models import Conversation, Message, Turn
from agentkit.models.engine_keys import EngineMetadata, TurnOptions


class GroupDirector(Director):
    def __init__(self, manager: Manager) -> None:
        self.manager = manager

    def messages_to_check(self, run: TurnRun) -> Sequence[Message]:
        """Speakers are told all of the group's transcript, even what was added after this turn began."""
        own = run.turn.conversation
        said = Message.objects.filter(conversation=own.parent_id or own.pk, role=Message.Role.USER)
        return list(said.filter(Q(rejection=None) | Q(turn=run.turn)))

    def next_step(self, run: TurnRun) -> None:
        """A group has no slow steps of its own: its turn parks while its members speak, or ends."""
        _direct(self.manager, run)


def _direct(manager: Manager, run: TurnRun) -> None:
    turn = run.turn
    budget = run.agent.budget
    # The built-in managers read only the engine's own tables, which a tenant's role may not.
    asking_manager = nullcontext if is_built_in(manager) else partial(project_code, turn)
    with asking_manager():
        toolkits = {agent: manager.toolkit_for(agent) for agent in definition_of(turn)["agents"]}
    choice_tools = {(agent, tool.name) for agent, kit in toolkits.items() if kit for tool in kit.tools if tool.terminal}
    meeting = Meeting(turn, choice_tools)
    speeches = meeting.speeches
    _copy_into_transcript(run, speeches)
    if not all(speech.turn.has_ended for speech in speeches):
        turns.park(turn, "children")
        return
    with asking_manager():
        fatal = next((each for each in speeches if each.error and not manager.tolerates_failure_of(each.agent)), None)
        move = Finish() if fatal else manager.next(meeting)
    if fatal and fatal.error:
        message = gettext("{agent} did not finish. {message}")
        turns.fail(turn, fatal.error["code"], message.format(agent=fatal.agent, message=fatal.error["message"]))
        return
    if isinstance(move, Finish):
        last = next((speech for speech in reversed(speeches) if _words(speech)), None)
        turns.complete(turn, _words(last) if last else "", last.turn.output_data if last and not last.choice else None)
        return
    speakers = [move] if isinstance(move, Speak) else move
    if unknown := [speak.agent for speak in speakers if speak.agent not in registry.agents]:
        turns.await_deploy(turn, "agent", unknown[0])
    elif turn.steps >= budget.steps:
        turns.fail(turn, "budget_steps", gettext("The turn used up its {steps} steps.").format(steps=budget.steps))
    elif children.depth_left(turn, budget) <= 0:
        message = gettext("A group needs a depth of at least 1, since each speech is a child turn.")
        turns.fail(turn, "budget_depth", message)
    else:
        position = turn.children.count()
        for offset, speak in enumerate(speakers):
            _start_speech(run, meeting, speak, position + offset, is_alone=len(speakers) == 1)
        turns.note_progress(turn, steps=turn.steps + 1)
        turns.park(turn, "children")


def _words(speech: Speech) -> str:
    return "" if speech.error else speech.text or (speech.choice or {}).get("say", "")


def _copy_into_transcript(run: TurnRun, speeches: Sequence[Speech]) -> None:
    copied = {message.engine_metadata.speech for message in run.history}
    for speech in speeches:
        if speech.turn.has_ended and speech.turn.pk not in copied and _words(speech):
            run.history.append(_copy_speech(speech.turn, _words(speech), to=run.turn))


def _copy_as_it_ends(turn: Turn) -> None:
    """Of several who speak at once, only the last wakes the director. The others' answers should not wait for that."""
    options = turn.engine_options
    is_one_of_several = options.position is not None and not options.speaks
    if not (turn.parent_turn_id and is_one_of_several and turn.status == Turn.Status.COMPLETED):
        return
    # What a terminal tool gave may be a choice, which only the manager can tell.
    if turn.messages.values_list("role", flat=True).last() == Message.Role.ASSISTANT:
        _copy_speech(turn, turn.output_text, to=locks.relative(turn, turn.parent_turn_id))


# A worker that completes a speech has built its speaker, and so has imported this.
turns.on_end.append(_copy_as_it_ends)


def _copy_speech(speech: Turn, words: str, *, to: Turn) -> Message:
    return transcript.append(
        to.conversation,
        turn=to,
        role=Message.Role.ASSISTANT,
        agent_name=speech.agent_name,
        blocks=[text_block(words)],
        metadata=EngineMetadata(speech=speech.pk).stored(),
    )


def _start_speech(run: TurnRun, meeting: Meeting, speak: Speak, position: int, *, is_alone: bool) -> Turn:
    turn = run.turn
    # In the background a speaker starts afresh each time: what it should remember is in memory.
    conversation = None if meeting.is_background else meeting.conversation_of(speak.agent)
    conversation = conversation or children.open_conversation(turn.conversation, speak.agent)
    unheard = [] if meeting.is_background else _unheard(meeting, conversation)
    text, files = render([message for message in unheard if message.agent_name != speak.agent])
    if any(message.internal for message in unheard) or (meeting.is_background and meeting.has_internal_messages()):
        conversation.write(internal=True)
    return children.spawn(
        turn,
        run.agent.budget,
        conversation,
        input="\n\n".join(filter(str.strip, [text, speak.cue])) or ("" if files else "It is your turn."),
        model=turn.model or registry.agents[speak.agent].default_model(tenant=conversation.tenant),
        options=TurnOptions(
            definition={**meeting.definition, "speaker": speak.agent},
            files=files,
            position=position,
            attempt=meeting.attempt,
            heard=turn.conversation.last_message_sequence,
            speaks=is_alone,
        ),
    )


def _unheard(meeting: Meeting, conversation: Conversation) -> list[Message]:
    previous = conversation.turns.last()
    heard = previous.engine_options.heard if previous else None
    return meeting.transcript(after=heard or 0)
