"""A model that speaks OpenAI's Chat Completions on loopback, and costs as little as it can.

Its times are `time.monotonic()`, which all of a machine's processes share.
"""

import asyncio
import json
import re
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from benchmarks.harness.remote import serve
from benchmarks.harness.script import WORD, Script

DELTA_INTERVAL = 0.02
USAGE = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}

_loop = asyncio.new_event_loop()
_gates: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
_requests: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
_hung_up_at: dict[str, float] = {}
_arrived = threading.Condition()


def listen() -> str:
    server = _loop.run_until_complete(asyncio.start_server(_converse, "127.0.0.1", 0, backlog=2048))
    threading.Thread(target=_loop.run_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"


def requests(key: str, at_least: int = 0) -> list[dict[str, Any]]:
    """When each of a script's requests came, and whether it asked for a stream."""
    with _arrived:
        if not _arrived.wait_for(lambda: len(_requests[key]) >= at_least, 120):
            raise TimeoutError(f"Only {len(_requests[key])} of {at_least} model requests came.")
        return list(_requests[key])


def hung_up_at(key: str) -> float:
    """When the client of a script with `words` was found to have gone."""
    with _arrived:
        if not _arrived.wait_for(lambda: key in _hung_up_at, 30):
            raise TimeoutError("The request was not cut.")
        return _hung_up_at[key]


def release(key: str) -> None:
    _loop.call_soon_threadsafe(lambda: _gates[key].set())


async def _converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            await _reply(time.monotonic(), body, writer)
            await writer.drain()
    writer.close()


async def _reply(at: float, body: bytes, writer: asyncio.StreamWriter) -> None:
    # Parsing the whole history each time would charge every contender for the model's work.
    script = Script.parse(_find(rb'"(key=[^"]*)"', body))
    streams = bool(re.search(rb'"stream": ?true', body))
    with _arrived:
        _requests[script.key].append({"at": at, "stream": streams})
        _arrived.notify_all()
    if script.held:
        await _gates[script.key].wait()
    if script.delay_ms:
        await asyncio.sleep(script.delay_ms / 1000)

    done = body.count(b'"tool_call_id"')
    message = _answer(body) if done >= script.steps else _call(script, done + 1, _find(rb'"(double\w*)"', body))
    finish = "tool_calls" if "tool_calls" in message else "stop"
    envelope = {"id": f"chatcmpl-{script.key}-{done}", "created": int(time.time()), "model": "bench"}
    if not streams:
        choice = {"index": 0, "message": message, "finish_reason": finish}
        body = json.dumps({**envelope, "object": "chat.completion", "choices": [choice], "usage": USAGE}).encode()
        writer.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        )
        return

    def chunk(choice: dict[str, Any], **rest: Any) -> bytes:
        event = {**envelope, "object": "chat.completion.chunk", "choices": [{"index": 0, **choice}], **rest}
        return _event(json.dumps(event))

    writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
    if script.words:
        writer.write(chunk({"delta": {"role": "assistant", "content": ""}}))
        await _type(script, chunk({"delta": {"content": WORD}}), writer)
        del message["role"]
    async for delta in _deltas(script, message):
        writer.write(chunk({"delta": delta}))
    writer.write(chunk({"delta": {}, "finish_reason": finish}, usage=USAGE) + _event("[DONE]") + b"0\r\n\r\n")


async def _type(script: Script, word: bytes, writer: asyncio.StreamWriter) -> None:
    """With bare timers, since it may have 10,000 chunks a second to write on the cores that it shares."""
    typed = _loop.create_future()
    began = _loop.time()

    def write(number: int) -> None:
        if writer.is_closing():
            with _arrived:
                _hung_up_at[script.key] = time.monotonic()
                _arrived.notify_all()
            typed.set_exception(ConnectionError())
        elif number == script.words:
            typed.set_result(None)
        else:
            writer.write(word)
            _loop.call_at(began + (number + 1) * DELTA_INTERVAL, write, number + 1)

    write(0)
    await typed


def _find(pattern: bytes, body: bytes) -> str:
    found = re.search(pattern, body)
    assert found, f"no {pattern!r} in the request"
    return found[1].decode()


def _answer(body: bytes) -> dict[str, Any]:
    results = [each["content"] for each in json.loads(body)["messages"] if each["role"] == "tool"]
    return {"role": "assistant", "content": f"total {sum(int(result.split()[0]) for result in results)}"}


def _call(script: Script, number: int, tool: str) -> dict[str, Any]:
    function = {"name": tool, "arguments": json.dumps({"number": number})}
    call = {"id": f"call_{script.key}_{number}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


async def _deltas(script: Script, message: dict[str, Any]) -> AsyncIterator[dict[str, Any]]:
    if calls := message.get("tool_calls"):
        yield {**message, "tool_calls": [{"index": 0, **calls[0]}]}
    elif not script.deltas:
        yield message
    else:
        for _ in range(script.deltas):
            yield {"content": f"{time.monotonic():.6f};"}
            await asyncio.sleep(DELTA_INTERVAL)


def _event(data: str) -> bytes:
    line = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(line), line)


if __name__ == "__main__":
    serve(listen, requests, hung_up_at, release)
