"""The measured side of the `growth` benchmark. It is its own worker, and checks each answer."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import django
from django.apps import apps
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage
from django.db import connection, transaction

import agentkit
from agentkit import Agent, Budget, tool
from agentkit.blocks import text_block, text_of
from agentkit.providers import InProcess, Request
from benchmarks.harness.remote import serve
from benchmarks.harness.report import expect
from benchmarks.project.console import install

INSTANT = "instant:bench"


class Instant(InProcess):
    """Asked `name count {arguments}`, it calls that tool so many times. Then it says how many results it has."""

    def respond(self, request: Request) -> None:
        last = request.messages[-1]
        if last.role == "user" and (asked := re.fullmatch(r"(\w+) (\d+) (\{.*\})", text_of(last.blocks))):
            self.reply.blocks = [
                {"type": "tool_call", "id": "", "name": asked[1], "arguments": asked[3]} for _ in range(int(asked[2]))
            ]
        else:
            self.reply.blocks = [text_block(f"{len(last.blocks)} results" if last.role == "tool" else "Done.")]


@tool(effect="read")
def rows(kind: str, count: int) -> object:
    """Give some rows."""
    if kind == "queryset":
        return apps.get_model("auth.Group").objects.values("id", "name")[:count]
    return ({"id": number, "name": f"{number:096}"} for number in range(count))


def register_agents() -> None:
    from benchmarks.project.agents import double

    helper = Agent(name="helper", model=INSTANT)
    agentkit.register(Agent(name="boss", model=INSTANT, sub_agents=[helper], tools=[rows]))
    agentkit.register(Agent(name="thrifty", model=INSTANT, sub_agents=[helper], budget=Budget(tokens=10**9)))
    agentkit.register(Agent(name="narrow", model=INSTANT, context_window=32_000))
    agentkit.register(Agent(name="reader", tools=[double], context_window=10**6))


@contextmanager
def _cost() -> Iterator[dict[str, float]]:
    cost = {"queries": 0.0, "rows": 0.0}

    def count(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: dict[str, Any]) -> Any:
        result = execute(sql, params, many, context)
        cursor = context["cursor"].cursor
        cost["queries"] += 1
        cost["rows"] += sum(each.ntuples for each in cursor._results)  # one round trip may hold several queries
        return result

    began = time.process_time()
    with connection.execute_wrapper(count):
        yield cost
    cost["CPU ms"] = 1000 * (time.process_time() - began)


def _take_queued() -> list[str]:
    from benchmarks.project.celery import app

    with app.connection_for_read() as broker:
        messages = iter(lambda: broker.default_channel.basic_get(app.conf.task_default_queue, no_ack=True), None)
        return [message.payload[0][0] for message in messages]


def delegate(count: int, agent: str = "boss") -> dict[str, float]:
    """The newest message is taken first, so the parent runs whenever it is woken, and its last child ends first."""
    from agentkit.tasks import advance_turn

    turn = agentkit.send(agentkit.start(agent), f'helper {count} {{"task": "Help."}}')
    waiting: list[str] = []
    with _cost() as cost:
        while waiting := waiting + _take_queued():
            advance_turn(waiting.pop())
    expect("the answer", agentkit.wait_for(turn, 0).output_text, f"{count} results")
    return cost


def delegate_within_budget(count: int) -> dict[str, float]:
    return delegate(count, "thrifty")


def _conversation_of(count: int) -> Any:
    """The rows that `add_message` would make, made at once."""
    conversation = agentkit.start("narrow")
    model = apps.get_model("agentkit.Message")
    blocks = [text_block("A line of an imported chat. " * 4)]
    fields = {"conversation": conversation, "role": "user", "blocks": blocks}
    model.objects.bulk_create((model(sequence=number + 1, **fields) for number in range(count)), batch_size=1000)
    conversation.write(last_message_sequence=count)
    return conversation


def plan(count: int) -> dict[str, float]:
    from agentkit.engine.prompt import summaries

    history = list(_conversation_of(count).messages.all())
    with _cost() as cost:
        found = summaries.plan(history, apps.get_model("agentkit.Turn")(), window=40 * count)
    expect("a plan was made", bool(found), True)
    return cost


def summarise(count: int) -> dict[str, float]:
    conversation = _conversation_of(count)
    with _cost() as cost:
        turn = agentkit.run(conversation, "Hello.")
    expect("the answer", turn.output_text, "Done.")
    return cost


def sweep(count: int) -> dict[str, float]:
    from agentkit.tasks import sweep_stale_turns

    with transaction.atomic():
        for _ in range(count):
            agentkit.send(agentkit.start("boss"), "Hello.")
    with _cost() as cost:
        done = sweep_stale_turns(older_than=0)
    expect("turns sent again", list(done.values()), ["resent"] * count)
    apps.get_model("agentkit.Turn").objects.filter(pk__in=done).update(status="cancelled", active=None)
    _take_queued()
    return cost


def send_files(script: str, count: int, size: int) -> str:
    files = [ContentFile(b"%PDF-" + os.urandom(size - 5), "scan.pdf") for _ in range(count)]
    return agentkit.send(agentkit.start("reader"), script, files=files).pk


def _memory(field: str) -> int:
    """In bytes: VmRSS is what the process has now, and VmHWM the most that it has had."""
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def work_on(turn_id: str) -> dict[str, Any]:
    from agentkit.tasks import advance_turn

    agentkit.run("reader", "key=warm steps=1").raise_for_status()
    before = _memory("VmRSS")
    with mock.patch.object(FileSystemStorage, "open", autospec=True, side_effect=FileSystemStorage.open) as opening:
        advance_turn(turn_id)
    answer = apps.get_model("agentkit.Turn").objects.get(pk=turn_id).output_text
    return {"answer": answer, "readings": opening.call_count, "peak": _memory("VmHWM") - before}


def return_rows(kind: str, count: int) -> int:
    def ask(count: int) -> Any:
        return agentkit.run("boss", f"rows 1 {json.dumps({'kind': kind, 'count': count})}").raise_for_status()

    ask(1)
    before = _memory("VmRSS")
    turn = ask(count)
    peak = _memory("VmHWM") - before
    expect("the result's end", turn.tool_executions.get().result[-6:], " [cut]")
    return peak


def store_turns(count: int) -> None:
    """In conversations of ten, with a tool call and 5 kB of input each."""
    for number in range(count):
        if number % 10 == 0:
            conversation = agentkit.start("boss")
        asked = json.dumps({"kind": "generator" + " " * 5000, "count": 10})
        agentkit.run(conversation, f"rows 1 {asked}").raise_for_status()


def replay_turns(count: int) -> dict[str, float]:
    from agentkit import evaluation

    turns = apps.get_model("agentkit.Turn").objects.filter(input__contains="  ").replayable().order_by("created_at")
    with _cost() as cost:
        run = evaluation.replay(turns[:count], scorers=[evaluation.cost_change, evaluation.time_change])
    expect("replays with the same calls", run.results.filter(same_calls=True).count(), count)
    return cost | {"peak": _memory("VmHWM")}


if __name__ == "__main__":
    django.setup()
    register_agents()
    serve(
        *(install, delegate, delegate_within_budget, plan, summarise, sweep, send_files, work_on, return_rows),
        *(store_turns, replay_turns),
    )
