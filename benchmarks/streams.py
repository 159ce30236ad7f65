"""Idle event streams on one ASGI process, and how soon a delta gets through it while they are open."""

import resource
import socket
import time
from argparse import Namespace
from contextlib import ExitStack
from functools import partial

import httpx
import psutil

from benchmarks.harness import report
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.script import Script
from benchmarks.harness.watching import delays_of_deltas

OPENED_AT_ONCE = 25


def run(options: Namespace) -> None:
    for watched in ("turn", "conversation"):
        _hold_streams_of(watched, options)


def _hold_streams_of(watched: str, options: Namespace) -> None:
    # Fifty seconds take in two rounds of keep-alives.
    count, seconds, deltas = (50, 4, 100) if options.quick else (1000, 50, 500)
    print(f"  {count} streams, each of a different {watched} that waits for approval, for {seconds} s")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count + 500), hard))
    with Deployment() as site, site.web("uvicorn") as (server, client), ExitStack() as stack:
        report.expect("the first turn", site.console.call("run", "careful", str(Script(steps=1)))[0], "waiting")
        site.console.call("multiply", count)
        turns = [turn for (turn,) in site.database.rows("SELECT id FROM agentkit_turn")]
        paths = [_path(site, watched, turn) for turn in turns]
        report.expect("turns", len(turns), count)
        streams: list[socket.socket] = []
        for first in range(0, count, OPENED_AT_ONCE):
            opened = [stack.enter_context(_open(client, path)) for path in paths[first : first + OPENED_AT_ONCE]]
            for stream in opened:
                _read_until(stream, b"event: approval")
            streams += opened

        _idle(site, psutil.Process(server.process.pid), seconds)
        with site.worker("threads", 2):
            _deltas(site, client, watched, deltas)
        report.expect("streams still open", sum(map(_is_open, streams)), count)
        client.post(f"/api/turns/{turns[0]}/cancel/").raise_for_status()
        _read_until(streams[0], b"event: done")


def _path(site: Deployment, watched: str, turn: str) -> str:
    if watched == "turn":
        return f"/api/turns/{turn}/events/"
    ((conversation,),) = site.database.rows(f"SELECT conversation_id FROM agentkit_turn WHERE id = '{turn}'")
    return f"/api/conversations/{conversation}/events/"


def _open(client: httpx.Client, path: str) -> socket.socket:
    stream = socket.create_connection((client.base_url.host, client.base_url.port or 80), timeout=60)
    headers = f"Host: 127.0.0.1\r\nAuthorization: {client.headers['Authorization']}\r\n"
    stream.sendall(f"GET {path} HTTP/1.1\r\n{headers}\r\n".encode())
    return stream


def _read_until(stream: socket.socket, marker: bytes) -> None:
    received = b""
    stream.settimeout(60)
    while marker not in received:
        if not (data := stream.recv(65536)):
            raise report.WrongAnswer(f"A stream ended without {marker!r}: {received[-500:]!r}")
        received += data


def _is_open(stream: socket.socket) -> bool:
    received = b""
    stream.setblocking(False)
    try:
        while data := stream.recv(65536):
            received += data
    except BlockingIOError:
        return not received.endswith(b"\r\n0\r\n\r\n")  # the response may have ended on a connection that lives on
    return False


def _idle(site: Deployment, server: psutil.Process, seconds: int) -> None:
    time.sleep(1)  # for the last subscriptions
    connections = []
    threads = []
    began = time.monotonic()
    cpu_before = sum(server.cpu_times()[:2])
    while time.monotonic() - began < seconds:
        connections.append(site.database.connections("web"))
        threads.append(server.num_threads())
        time.sleep(0.25)
    share = (sum(server.cpu_times()[:2]) - cpu_before) / (time.monotonic() - began)
    report.expect("the server's connections were seen", max(connections) > 0, True)
    report.at_most("peak database connections", max(connections), 20)
    report.at_most("CPU, of one core", 100 * share, 5, "%")
    report.figure("peak threads", max(threads))
    report.figure("resident memory", server.memory_info().rss / 1e6, "MB")


def _deltas(site: Deployment, client: httpx.Client, watched: str, count: int) -> None:
    script = Script(held=1, deltas=count)
    (turn,) = site.console.call("send", str(script), 1)["turns"]
    site.model.call("requests", script.key, 1)
    release = partial(site.model.call, "release", script.key)
    delays = delays_of_deltas(client, _path(site, watched, turn), count, release)
    for rank in (50, 99):
        report.at_most(f"from the provider's delta to the client, p{rank}", report.percentile(delays, rank), 50, "ms")
