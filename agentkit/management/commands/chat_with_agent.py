import threading
import time
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import connections

from agentkit.engine import dispatch
from agentkit.engine.advance import advance
from agentkit.engine.sweep import Sweep
from agentkit.engine.verbs import answers, approvals, control, conversations, sending, waiting
from agentkit.exceptions import AgentkitError, Conflict, InvalidInput
from agentkit.management.terminal import printable
from agentkit.models import Conversation, ToolExecution, Turn
from agentkit.models.tool_execution import ToolExecutionQuerySet
from agentkit.streaming import state, watching
from agentkit.streaming.events import Cursor, Event, TurnReader
from agentkit.text import as_text, find_json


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
        """Run the turn, any outcome turns ahead of it, and then all that can follow from its background calls."""
        sending.send(conversation, text)
        try:
            while turn := conversation.turns.active().first() or self.run_background_calls(conversation):
                self.run_turn(turn, conversation)
        except KeyboardInterrupt:
            control.cancel(conversation)
            self.say("\n[Stopped.]")

    def run_turn(self, turn: Turn, conversation: Conversation) -> None:
        cursor = Cursor()
        while not self.follow(turn, cursor).has_ended:
            tree = ToolExecution.objects.in_foreground().filter(turn__in=[turn, *turn.descendants.all()])
            if not self.ask_about(tree, conversation):
                time.sleep(0.25)  # it waits for another system, or for a time

    def run_background_calls(self, conversation: Conversation) -> Turn | None:
        """Until each has ended or waits. Gives the outcome turn that is next, if there is one."""
        calls = ToolExecution.objects.submitted_in(conversation.pk)
        side_turns = Turn.objects.filter(parent_tool_execution__in=calls)
        while True:
            for due in side_turns.due():
                Sweep().sweep_one(due.pk)
            if pending := side_turns.filter(status=Turn.Status.PENDING).first():
                if not advance(pending.pk):
                    time.sleep(0.25)  # its tenant is at its limit
            elif not self.ask_about(calls, conversation):
                return conversation.turns.active().first()

    def ask_about(self, executions: ToolExecutionQuerySet, conversation: Conversation) -> bool:
        """Whether any of them needed a person."""
        undecided = list(executions.awaiting_decision())
        unanswered = list(executions.awaiting_answer().exclude(wait_by=None))
        for execution in undecided:
            self.decide(execution, conversation)
        for execution in unanswered:
            self.answer(execution)
        return bool(undecided or unanswered)

    def follow(self, turn: Turn, cursor: Cursor) -> Turn:
        """Drive a turn in another thread, and show it, until it ends or needs a person."""
        driven: Future[Turn] = Future()
        threading.Thread(target=copy_context().run, args=(_drive, turn, driven), daemon=True).start()
        for batch in watching.batches(TurnReader(turn.pk, cursor), patience=0.1):
            for event in batch:
                self.show(event)
            if driven.done() and not driven.result().has_ended:
                break
        turn = driven.result()
        if not turn.has_ended:  # show all that led up to the question
            for event in cursor.advance(state.WatchedTurn(turn.pk).load()):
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
        elif event.type == "tool_output":
            for file in data["files"]:
                self.say(f"     file: {file['name']} ({file['id']})")
            for source in data["sources"]:
                self.say(f"     source: {source['title']} {source['address']}")
        elif event.type == "wait" and data["state"] == "started" and not data["by"]:
            self.say(f"  .. {data['id']} waits until {data['expires_at']}")
        elif event.type == "done" and data["error"]:
            self.say(f"[{data['error']['code']}: {data['error']['message']}]")

    def decide(self, execution: ToolExecution, conversation: Conversation) -> None:
        by = conversation.owner
        self.say(f"{execution.tool_name} {as_text(execution.arguments)} needs approval.")
        for line in filter(None, [execution.summary, execution.preview]):
            self.say(f"  {as_text(line)}")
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

    def answer(self, execution: ToolExecution) -> None:
        """Whoever has the terminal answers as the project's code does."""
        terms = execution.wait_terms
        is_text = terms.schema is None or terms.schema.get("type") == "string"
        form = "" if is_text else f" (JSON that fits {as_text(terms.schema)})"
        if (typed := self.ask(f"{terms.prompt or execution.tool_name}{form} ")) is None:
            raise KeyboardInterrupt
        try:
            answers.resolve(execution, typed if is_text else next(find_json(typed), typed))
        except (Conflict, InvalidInput) as error:
            self.say(f"[{error}]")

    def ask(self, question: str) -> str | None:
        try:
            return input(printable(question, keep="\n\t")).strip()
        except (EOFError, KeyboardInterrupt):
            return None

    def say(self, text: str, ending: str = "\n") -> None:
        self.stdout.write(printable(text, keep="\n\t"), ending=ending)
        self.stdout.flush()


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
