"""Child processes that end with the block that started them."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).parents[2]
PATIENCE = 600

# Children inherit only these, so that no API key, proxy or tracing endpoint reaches them.
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TMPDIR", "PGUSER", "PGPASSWORD", "PGPASSFILE")


class Child:
    def __init__(
        self,
        module: str,
        *arguments: str,
        env: Mapping[str, str] | None = None,
        python: str = sys.executable,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self.module = module
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        reading, writing = os.pipe()
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self.process = subprocess.Popen(
            [python, "-m", module, *arguments],
            cwd=ROOT,
            env={**inherited, **(env or {}), "BENCH_REPLY_FD": str(writing)},
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            pass_fds=[writing, *pass_fds],
            start_new_session=True,  # its own children can then be ended with it
            text=True,
        )
        os.close(writing)
        self._replies = os.fdopen(reading)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, _: object) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._log.seek(0)
        output = self._log.read().strip()
        if output and (error or "Traceback" in output):
            print(f"--- the last output of {self.module} ---\n{output[-3000:]}\n---", file=sys.stderr)
        self._log.close()
        self._replies.close()

    def call(self, function: str, *arguments: object) -> Any:
        """Run one of the functions that the child gave to `remote.serve`."""
        print(json.dumps([function, arguments]), file=self.process.stdin, flush=True)
        if not select.select([self._replies], [], [], PATIENCE)[0]:
            raise TimeoutError(f"{self.module} did not answer {function} in {PATIENCE} seconds.")
        if not (line := self._replies.readline()):
            self.process.wait(30)  # until it has written its traceback
            raise RuntimeError(f"{self.module} ended during {function}.")
        return json.loads(line)


def wait_until(what: str, condition: Callable[[], object], seconds: float = 180, pause: float = 0.05) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} seconds for {what}.")
        time.sleep(pause)
