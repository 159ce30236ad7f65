"""A client of an event stream, which times each delta from the model that typed it."""

import json
import time
from collections.abc import Callable

import httpx

from benchmarks.harness import report


def delays_of_deltas(client: httpx.Client, path: str, count: int, on_live: Callable[[], object]) -> list[float]:
    """In ms, for a script with `deltas` that is held until `on_live`."""
    delays = []
    text = ""
    event = ""
    outcome = {}
    with client.stream("GET", path) as response:
        for line in response.raise_for_status().iter_lines():
            now = time.monotonic()
            name, _, value = line.partition(": ")
            if name == "event":
                event = value
            elif name == "data" and event == "message" and not text:  # the user's own: the stream is live
                on_live()
            elif name == "data" and event == "text_delta":
                text += (piece := json.loads(value)["text"])
                delays += [1000 * (now - float(sent_at)) for sent_at in piece.split(";")[:-1]]
            elif name == "data" and event == "done":
                outcome = json.loads(value)
                break
    report.expect("deltas", len(delays), count)
    report.expect("the streamed text", text, outcome.get("output_text"))
    return delays
