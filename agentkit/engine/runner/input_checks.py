"""Having an agent's input checks read each message before any model does.

This happens just before a model is asked, and not as a message is sent. So it covers every way into a transcript: a
turn that was cancelled before it ran, one that was sent to steer, and what was said while a person held it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.utils.translation import gettext

from agentkit.blocks import Block, text_of
from agentkit.definitions.lazy_text import is_text
from agentkit.engine.crashes import is_crash
from agentkit.engine.prompt.files import with_files
from agentkit.engine.prompt.history import history_of
from agentkit.engine.runner.run import Step, TurnRun
from agentkit.engine.tool_context import project_code_with_context
from agentkit.engine.transitions import turns
from agentkit.exceptions import shorten
from agentkit.logs import report
from agentkit.models import Message, Turn
from agentkit.models.engine_keys import TurnOptions
from agentkit.models.turn import INPUT_REJECTED
from agentkit.providers import PromptMessage
from agentkit.sql.retries import retrying
from agentkit.text import clean, is_blank

LONGEST_REJECTION = 2000


@dataclass(frozen=True)
class Ruling:
    rejection: str = ""  # words for the owner. Empty if the text has passed
    detail: str = ""  # for staff


Rulings = dict[str, Ruling]  # by the id of a message, or of a steering turn


def next_step(run: TurnRun) -> Step[Any] | None:
    """Inside the fence. If the turn's own input has been rejected, it fails the turn."""
    if not run.agent.input_checks:
        return None
    turn = run.turn
    messages = list(filter(_is_from_outside, run.director.messages_to_check(run)))
    for message in messages:
        if message.rejection and message.turn_id == turn.pk:
            turns.fail(turn, INPUT_REJECTED, message.rejection)
            return None
    unchecked = [message for message in messages if message.rejection is None]
    steering = [each for each in _steering_turns(run) if not each.engine_options.has_passed_checks]
    if unchecked or steering:
        return InputCheckStep(run, unchecked, steering)
    return PassedStep(run) if run.awaits_checks else None


def _is_from_outside(message: Message) -> bool:
    """Not the engine's own notes, nor the outcome of a background call, which the agent must hear."""
    return message.is_input and message.kind == Message.Kind.TEXT and message.engine_metadata.gist is None


def _steering_turns(run: TurnRun) -> list[Turn]:
    return turns.waiting_to_steer(run.turn) if run.director.takes_steering else []


class InputCheckStep(Step[Rulings]):
    def __init__(self, run: TurnRun, messages: Sequence[Message], steering: Sequence[Turn]) -> None:
        self.run = run
        self.messages = messages
        self._inputs = {each.pk: each.blocks for each in messages} | {each.pk: each.input_blocks for each in steering}

    def perform(self) -> Rulings:
        return {pk: retrying(partial(self._rule_on, blocks)) for pk, blocks in self._inputs.items()}

    def record(self, outcome: Rulings) -> None:
        run = self.run
        for steering in _steering_turns(run):
            if (ruling := outcome.get(steering.pk)) and ruling.rejection:
                turns.fail(steering, INPUT_REJECTED, ruling.rejection, ruling.detail)
            elif ruling:
                steering.add_options(TurnOptions(has_passed_checks=True))
        for message in self.messages:
            Message.objects.filter(pk=message.pk, rejection=None).update(rejection=outcome[message.pk].rejection)
        for message in self.messages:
            if (ruling := outcome[message.pk]).rejection and message.turn_id == run.turn.pk:
                turns.fail(run.turn, INPUT_REJECTED, ruling.rejection, ruling.detail)
                return
        if self.messages:
            run.history = history_of(run.turn)

    def _rule_on(self, blocks: Sequence[Block]) -> Ruling:
        text = self._text_of(blocks)
        try:
            with project_code_with_context(self.run.turn) as context:
                for check in self.run.agent.input_checks:
                    if (answer := check(context, text)) is not True:
                        return Ruling(_words_of(answer))
        except Exception as error:
            if is_crash(error):
                raise
            return Ruling(gettext("The message could not be checked."), report(error, "An input check raised"))
        return Ruling()

    def _text_of(self, blocks: Sequence[Block]) -> str:
        """All the words that a model would read: the message, and each file's name and, if it has one, its text."""
        parts = [text_of(blocks)]
        for file in (block for block in blocks if block["type"] == "file"):
            parts.append(file["name"])
            if file["media_type"].startswith("text/"):
                (loaded,) = with_files([PromptMessage("user", [file])], self.run.turn, self.run.files)
                parts += [block["data"].decode() for block in loaded.blocks if block["type"] == "file"]
        return "\n\n".join(filter(None, parts))


class PassedStep(Step[None]):
    """The rulings have been committed, so the agent's own functions may now read the conversation."""

    def __init__(self, run: TurnRun) -> None:
        self.run = run

    def perform(self) -> None:
        self.run.has_passed_checks = True
        retrying(self.run.interpret)


def _words_of(answer: object) -> str:
    if is_text(answer) and not is_blank(str(answer)):
        return clean(shorten(answer, LONGEST_REJECTION))
    return gettext("The message was not accepted.")
