"""A child process's side of `Child.call`: a line of JSON in, a line of JSON out. Standard library only."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any


def serve(*functions: Callable[..., Any]) -> None:
    by_name = {function.__name__: function for function in functions}
    with open(int(os.environ["BENCH_REPLY_FD"]), "w") as replies:
        for line in sys.stdin:
            name, arguments = json.loads(line)
            print(json.dumps(by_name[name](*arguments)), file=replies, flush=True)
