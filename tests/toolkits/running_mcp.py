"""Starting mcp_server.py."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.helpers import eventually
from tests.support.ports import is_listening

COMMAND = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]


@contextmanager
def serving_http(port):
    with subprocess.Popen([*COMMAND, str(port)]) as process:
        try:
            eventually(lambda: is_listening(port), 60)
            yield
        finally:
            process.kill()
