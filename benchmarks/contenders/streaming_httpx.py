"""A thread for each turn that only reads the streams with httpx, and stores nothing."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import httpx

from benchmarks.contenders import racing
from benchmarks.contenders.racing import MODEL, MODEL_URL
from benchmarks.contenders.with_floor import TOOLS

_TLS = httpx.create_ssl_context()  # slow to make


@cache
def client_of(thread: int) -> httpx.Client:
    return httpx.Client(base_url=MODEL_URL, verify=_TLS, timeout=60, trust_env=False)


def ask(messages: list[dict[str, Any]]) -> dict[str, Any]:
    body = {"model": MODEL, "messages": messages, "tools": TOOLS, "stream": True}
    pieces = []
    calls = []
    with client_of(threading.get_ident()).stream("POST", "/chat/completions", json=body) as response:
        for line in response.raise_for_status().iter_lines():
            if line.startswith("data: {"):
                delta = json.loads(line[6:])["choices"][0]["delta"]
                pieces.append(delta.get("content") or "")
                calls += delta.get("tool_calls", ())
    return {"role": "assistant", "content": "".join(pieces), "tool_calls": calls}


def stream(script: str) -> tuple[str, str]:
    messages: list[dict[str, Any]] = [{"role": "user", "content": script}]
    streamed = ""
    while True:
        messages.append(reply := ask(messages))
        streamed += reply["content"]
        if not reply["tool_calls"]:
            return streamed, reply["content"]
        for call in reply["tool_calls"]:
            result = racing.double(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


if __name__ == "__main__":
    with ThreadPoolExecutor(1000) as threads:
        racing.serve_bursts(lambda script, count: list(threads.map(stream, [script] * count)))
