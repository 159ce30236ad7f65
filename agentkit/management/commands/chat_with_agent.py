import threading
from concurrent.futures import Future
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import connections

from agentkit.engine import dispatch
from agentkit.engine.verbs import approvals, control, conversations, sending, waiting
from agentkit.exceptions import AgentkitError, Conflict
from agentkit.models import Conversation, ToolExecution, Turn
from agentkit.streaming import state, watching
from agentkit.streaming.events import Cursor, Event
from agentkit.text import as_text


class Command(BaseCommand):
    help = (
        "Talk to an agent in the terminal. It runs here, so it needs no worker. Ctrl-C stops an answer, Ctrl-D leaves."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--user", help="The username of the conversation's owner.")
        parser.add_argument("--tenant", default="")

    def handle(self, *args: Any, name: str, user: str | None, tenant: str, **options: Any) -> None:
        try:
            conversation = conversations.start(name, owner=_user(user) if user else None, tenant=tenant)
        except AgentkitError as error:
            raise CommandError(error) from error
        with dispatch.driving_here(conversation.pk, float("inf")):
            while (text := self.ask("you> ")) is not None:
                try:
                    if text:
                        self.converse(conversation, text)
                except AgentkitError as error:
                    self.say(f"[{error}]")

    def converse(self, conversation: Conversation, text: str) -> None:
        turn, cursor = sending.send(conversation, text), Cursor()
        try:
            while not self.follow(turn, cursor).has_ended:
                tree = [turn, *turn.descendants.all()]
                for execution in ToolExecution.objects.awaiting_decision().filter(turn__in=tree):
                    self.decide(execution, conversation)
        except KeyboardInterrupt:
            control.cancel(turn)
            self.say("\n[Stopped.]")

    def follow(self, turn: Turn, cursor: Cursor) -> Turn:
        """Drive a turn in another thread, and show it, until it ends or needs a person."""
        driven: Future[Turn] = Future()
        threading.Thread(target=_drive, args=(turn, driven), daemon=True).start()
        for batch in watching.batches(turn.pk, cursor, patience=0.1):
            for event in batch:
                self.show(event)
            if driven.done() and not driven.result().has_ended:
                break
        turn = driven.result()
        if not turn.has_ended:  # show all that led up to the question
            for event in cursor.advance(state.load(turn.pk)):
                self.show(event)
        return turn

    def show(self, event: Event) -> None:
        data = event.data
        if event.type == "text_delta":
            self.say(data["text"], ending="")
        elif event.type == "message" and data["role"] == "assistant" and data["text"]:
            self.say("")
        elif event.type == "reset":
            self.say(" [starting again]")
        elif event.type == "tool_call":
            self.say(f"  -> {data['name']} {as_text(data['arguments'] or '')}")
        elif event.type == "tool_result":
            self.say(f"  <- {data['error']['message'] if data['error'] else as_text(data['result'])[:500]}")
        elif event.type == "done" and data["error"]:
            self.say(f"[{data['error']['code']}: {data['error']['message']}]")

    def decide(self, execution: ToolExecution, conversation: Conversation) -> None:
        by = conversation.owner
        self.say(f"{execution.tool_name} {as_text(execution.arguments)} needs approval.")
        permission = approvals.rule_for(execution).permission
        while not approvals.may_decide(by, execution):
            if not (name := self.ask(f"Decide as which user with {permission}? (empty to stop) ")):
                raise KeyboardInterrupt
            try:
                by = _user(name)
            except CommandError as error:
                self.say(str(error))
        agreed = (self.ask(f"Approve {as_text(execution.arguments_to_approve)}? [y/N] ") or "").lower() in ("y", "yes")
        try:
            (approvals.approve if agreed else approvals.deny)(execution, by=by)
        except Conflict as error:
            self.say(f"[{error}]")

    def ask(self, question: str) -> str | None:
        try:
            return input(_printable(question)).strip()
        except (EOFError, KeyboardInterrupt):
            return None

    def say(self, text: str, ending: str = "\n") -> None:
        self.stdout.write(_printable(text), ending=ending)
        self.stdout.flush()


def _printable(text: str) -> str:
    """A model's text must not be able to drive the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t\u200d" else "\ufffd" for c in text)


def _drive(turn: Turn, driven: Future[Turn]) -> None:
    try:
        driven.set_result(waiting.finish(turn))
    except BaseException as error:
        driven.set_exception(error)
    finally:
        connections.close_all()


def _user(name: str) -> Any:
    model = get_user_model()
    try:
        return model._default_manager.get(**{model.USERNAME_FIELD: name})
    except (ObjectDoesNotExist, ValidationError):
        raise CommandError(f"There is no user {name!r}.") from None
