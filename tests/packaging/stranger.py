"""What someone who has never seen the checkout has to work with: an environment, terminals and a browser."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import httpx

from tests.support.helpers import eventually
from tests.support.ports import is_listening
from tests.support.processes import ROOT


def clean_environment(programs, model):
    """With none of the test run's settings. `programs` comes first on the PATH, and OpenAI is the fake `model`."""
    ours = ("CELERY", "DJANGO", "OPENAI", "PYTHON")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | {
        "PATH": f"{programs}:{os.environ['PATH']}",
        "PIP_CONSTRAINT": str(ROOT / "constraints.txt"),
        "OPENAI_BASE_URL": model.url,
    }


@contextmanager
def bash(arguments, log, environment, **options):
    """Runs in the log's folder, in a process group of its own. Whatever it leaves running is ended with it."""
    with log.open("a") as output:
        options |= {"cwd": log.parent, "env": environment, "stdout": output, "stderr": output}
        with subprocess.Popen(["bash", *arguments], start_new_session=True, **options) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def admin_browser(port, username, password):
    """Logged in to the admin."""
    eventually(lambda: is_listening(port))
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as browser:
        token = browser.get("/admin/login/").cookies["csrftoken"]
        browser.post("/admin/login/", data={"username": username, "password": password, "csrfmiddlewaretoken": token})
        yield browser
