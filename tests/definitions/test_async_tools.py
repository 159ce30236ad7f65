import asyncio
import itertools
import os
import signal
import sys
import threading
import warnings
from contextvars import ContextVar

import httpx
import pytest
from asgiref.sync import async_to_sync, sync_to_async
from celery.exceptions import SoftTimeLimitExceeded
from django.db import connections
from django.utils import translation

import agentkit
from agentkit import ToolError, tool
from tests.project.desk.models import Effect
from tests.support.helpers import Crash, drain, eventually, fresh, in_thread, recover, statuses
from tests.support.provider import FakeProvider, call

colour = ContextVar("colour", default="none")


async def loop_id():
    return id(asyncio.get_running_loop())


def results(turn):
    return [execution.result for execution in turn.tool_executions.all()]


@pytest.mark.slow
def test_a_module_level_client_serves_every_call_of_async_and_sync_tools(agent, model):
    client = httpx.AsyncClient(trust_env=False)
    with FakeProvider() as server:

        async def post():
            body = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
            return (await client.post(f"{server.url}/chat/completions", json=body)).status_code

        bridged = tool(lambda: async_to_sync(post)(), name="bridged")
        bot = agent(tool(post), tool(post, name="timed", timeout=30), bridged, tool(client.aclose, name="close"))
        model.will(*map(call, ["post", "post", "timed", "bridged"]), "ok", call("post"), call("close"))
        turns = [agentkit.run(bot, "hi"), in_thread(agentkit.run, bot, "hi").result(30)]
        server.shutdown()

    assert [results(turn) for turn in turns] == [[200] * 4, [200, None]]
    assert server.connections == 1


def test_each_keeps_its_context_and_thread_and_none_waits_for_another(agent, model):
    together = threading.Barrier(2)

    def meet():
        together.wait(30)
        return threading.current_thread().name

    async def look():
        seen = [translation.get_language(), colour.get(), await Effect.objects.acount()]
        return [*seen, *await asyncio.gather(sync_to_async(meet)()), await loop_id()]

    async def meddle():
        colour.set("blue")
        translation.activate("fr")

    bot = agent(tool(look, effect="read"), tool(meddle))
    model.will(call("meddle"), [call("look"), call("look")])
    token = colour.set("red")
    with translation.override("de"):
        _, first, second = results(agentkit.run(bot, "hi"))
    colour.reset(token)

    assert first[:4] == ["de", "red", 0, "agentkit-tool"]
    assert second == first


def test_one_can_run_and_await_a_turn_whose_tools_are_async_too(agent, model):
    inner = agent(tool(loop_id), name="inner")

    async def ask():
        turn = await agentkit.await_for(await agentkit.arun(inner, "hi"))
        return [(await turn.tool_executions.aget()).result, await loop_id()]

    model.will(call("ask"), call("loop_id"))

    turn = async_to_sync(agentkit.arun)(agent(tool(ask)), "hi")

    ((of_inner, of_outer),) = results(turn)
    assert of_inner == of_outer


def test_an_async_generator_runs_and_its_items_are_the_result(agent, model):
    async def notes():
        async with asyncio.timeout(30):
            yield (await Effect.objects.acreate(note="a")).note
            yield {"all": Effect.objects.values_list("note", flat=True)}

    async def balk():
        yield 1
        raise ToolError("No more.")

    model.will([call("notes"), call("balk")])

    agentkit.run(agent(tool(notes), tool(balk)), "hi")

    assert model.prompts[1].results == ['["a",{"all":["a"]}]', "Error: No more."]


def test_a_task_that_outlives_its_tool_cannot_use_a_later_tools_connection(agent, model):
    tasks = []
    may_go = asyncio.Event()

    async def write_later():
        await may_go.wait()
        await Effect.objects.acreate(note="late")

    async def start():
        tasks.append(asyncio.create_task(write_later()))

    async def join():
        may_go.set()
        (outcome,) = await asyncio.gather(*tasks, return_exceptions=True)
        return type(outcome).__name__

    model.will(call("start"), call("join"))

    assert results(agentkit.run(agent(tool(start), tool(join)), "hi")) == [None, "RuntimeError"]
    assert not Effect.objects.exists()


def test_an_endless_generator_is_cut_and_closed(agent, model):
    closed = []

    async def endless():
        try:
            for _ in itertools.count():
                yield "x" * 100_000
        finally:
            closed.append(True)

    model.will(call("endless"))

    assert results(agentkit.run(agent(tool(endless)), "hi"))[0].endswith("[cut]")
    assert closed == [True]


@pytest.mark.slow
def test_out_of_time_a_read_is_cancelled_and_an_effect_is_left_to_finish(agent, model):
    ended = []
    release = threading.Event()

    async def hang():
        try:
            while not release.is_set():
                await asyncio.sleep(0.01)
            return "late"
        finally:
            ended.append(release.is_set())

    async def stream():
        yield await hang()

    reads = [tool(each, effect="read", timeout=1) for each in (hang, stream)]
    bot = agent(*reads, tool(hang, name="pay", timeout=1), tool(loop_id))
    model.will([call("hang"), call("stream")], call("pay"), call("loop_id"))

    turn = agentkit.run(bot, "hi")
    release.set()

    assert statuses(turn) == ["failed", "failed", "interrupted", "completed"]
    assert eventually(lambda: turn.tool_executions.get(tool_name="pay").late_outcome)["result"] == "late"
    assert ended == [False, False, True]


@pytest.mark.slow
def test_nothing_that_a_tool_raises_stops_the_loop(agent, model, chat):
    async def leave():
        sys.exit(1)

    async def exit_in_a_task():
        await asyncio.wait([task := asyncio.create_task(leave())])
        return repr(task.exception())

    async def cancelled():
        asyncio.current_task().cancel()
        await asyncio.sleep(30)

    async def crash():
        raise Crash

    names = ["loop_id", "exit_in_a_task", "cancelled", "crash", "loop_id"]
    agent(*map(tool, (loop_id, exit_in_a_task, cancelled, crash)))
    model.will(*map(call, names))
    turn = agentkit.send(chat, "hi")
    with pytest.raises(Crash):
        drain()
    recover()

    assert statuses(turn) == ["completed", "completed", "failed", "interrupted", "completed"]
    assert results(turn)[0] == results(turn)[-1]


@pytest.mark.slow
def test_a_workers_time_limit_cancels_the_coroutine_that_it_was_waiting_for(agent, model, chat):
    ended = threading.Event()

    def run_out(*_):
        raise SoftTimeLimitExceeded

    async def hang():
        try:
            await asyncio.sleep(0.2)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            await asyncio.sleep(100)
        finally:
            ended.set()

    agent(tool(hang))
    model.will(call("hang"))
    turn = agentkit.send(chat, "hi")
    earlier = signal.signal(signal.SIGUSR1, run_out)
    try:
        with pytest.raises(SoftTimeLimitExceeded):
            drain()
    finally:
        signal.signal(signal.SIGUSR1, earlier)

    assert ended.wait(30)
    recover()
    assert statuses(fresh(turn)) == ["interrupted"]


@pytest.mark.slow
def test_a_forked_process_gets_a_loop_of_its_own(agent, model):
    async def pid():
        await asyncio.sleep(0)
        return os.getpid()

    bot = agent(tool(pid))
    model.works_through(call("pid"), "ok")
    assert results(agentkit.run(bot, "hi")) == [os.getpid()]
    eventually(lambda: not any(each.name.startswith("agentkit-") for each in threading.enumerate()))
    connections.close_all()

    with warnings.catch_warnings(action="ignore"):  # of forking with threads, as a prefork pool does
        child = os.fork()
    if not child:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            os._exit(results(agentkit.run(bot, "hi")) != [os.getpid()])
        finally:
            os._exit(2)

    assert os.waitpid(child, 0)[1] == 0
    assert results(agentkit.run(bot, "hi")) == [os.getpid()]
