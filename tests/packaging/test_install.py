"""A stranger installs agentkit outside the checkout, and follows the README to the letter."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx
import pytest

from tests.support.helpers import eventually
from tests.support.ports import free_port, is_listening
from tests.support.processes import ROOT, Redis
from tests.support.provider import call

README = (ROOT / "README.md").read_text().partition("## An agent in your own project")[2].partition("\n## ")[0]

TYPED = """
import agentkit
from mysite.agents import find_order

reveal_type(find_order("A100"))
reveal_type(agentkit.run("support", "hi"))
find_order(100)
"""

pytestmark = [pytest.mark.services, pytest.mark.timeout(600)]


@contextmanager
def shell(script, folder, environment):
    """Whatever the script leaves in the background is ended with it."""
    with (folder / "log").open("a") as log:
        options = {"cwd": folder, "env": environment, "stdout": log, "stderr": log, "start_new_session": True}
        with subprocess.Popen(["bash", "-ec", script], **options) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readme_gives_a_completed_turn_and_a_styled_admin(source, tmp_path, model):
    broker, web = free_port(), free_port()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("DJANGO", "PYTHON"))}
    environment |= {
        "PATH": f"{tmp_path}/venv/bin:{os.environ['PATH']}",
        "PIP_CONSTRAINT": str(ROOT / "constraints.txt"),
        "OPENAI_BASE_URL": model.url,
        "OPENAI_API_KEY": "key",
        "CELERY_BROKER_URL": f"redis://127.0.0.1:{broker}/0",  # Celery prefers this to the setting
    }

    def run(script):
        with shell(script, tmp_path, environment) as process:
            assert process.wait() == 0, (tmp_path / "log").read_text()[-5000:]
        return (tmp_path / "log").read_text()

    run(f"{sys.executable} -m venv venv")
    requirement = f"django-agentkit[redis] @ git+file://localhost{ROOT}"
    if source == "wheel":
        run(f"pip wheel -q --no-deps {ROOT}")
        requirement = f"{next(tmp_path.glob('*.whl'))}[redis]"
    install, steps = re.findall(r"```sh\n(.*?)```", README, re.DOTALL)
    run(install.replace("/path/to/agentkit[redis]", requirement) + "django-admin startproject mysite .")
    (code,) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    assert len(code.splitlines()) < 30
    for name, text in re.findall(r"^# (mysite/\S+)\n(.*?)(?=^# mysite/|\Z)", code, re.DOTALL | re.MULTILINE):
        with (tmp_path / name).open("a") as file:
            file.write(text)

    model.will(call("find_order", number="A100"), lambda prompt: f"I see: {prompt.results[0]}")
    with Redis(broker):
        assert "I see: Order A100 ships tomorrow." in run(steps)

    run("DJANGO_SUPERUSER_PASSWORD=pw python manage.py createsuperuser --noinput --username root --email ''")
    with shell(f"python manage.py runserver --noreload {web}", tmp_path, environment):
        eventually(lambda: is_listening(web))
        with httpx.Client(base_url=f"http://127.0.0.1:{web}", trust_env=False, timeout=30) as browser:
            token = browser.get("/admin/login/").cookies["csrftoken"]
            browser.post("/admin/login/", data={"username": "root", "password": "pw", "csrfmiddlewaretoken": token})
            link = re.search(r"/admin/agentkit/turn/\w+/change/", browser.get("/admin/agentkit/turn/").text)[0]
            page = browser.get(link).text
            sheet = re.search(r"/static/agentkit/\w+\.css", page)[0]
            assert ("ak-completed" in page, ".ak-completed" in browser.get(sheet).text) == (True, True)
            assert browser.get("/api/agents/").json()["results"][0]["name"] == "support"

    (tmp_path / "typed.py").write_text(TYPED)
    found = run(
        f"{sys.executable} -m mypy --python-executable venv/bin/python --ignore-missing-imports typed.py || true"
    )
    assert re.search(r'(?s)is "(builtins\.)?str".*is "agentkit.models.turn.Turn".*incompatible type "int"', found), (
        found[-2000:]
    )
