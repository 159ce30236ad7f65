"""How large a request is, and how much memory it takes."""

import json
import tracemalloc

MB = 1_000_000


def compact(data):
    return json.dumps(data, separators=(",", ":"), ensure_ascii=False).encode()


def with_peak(action):
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
