"""A stranger installs agentkit outside the checkout, and follows the README to the letter."""

import re
import sys

import pytest

from tests.packaging.stranger import admin_browser, bash, clean_environment
from tests.support.ports import free_port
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


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readme_gives_a_completed_turn_and_a_styled_admin(source, tmp_path, model):
    broker = free_port()
    web = free_port()
    log = tmp_path / "log"
    environment = clean_environment(tmp_path / "venv/bin", model) | {
        "OPENAI_API_KEY": "key",
        "CELERY_BROKER_URL": f"redis://127.0.0.1:{broker}/0",  # Celery prefers this to the setting
    }

    def run(script):
        with bash(["-ec", script], log, environment) as process:
            assert process.wait() == 0, log.read_text()[-5000:]
        return log.read_text()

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
    server = bash(["-ec", f"python manage.py runserver --noreload {web}"], log, environment)
    with server, admin_browser(web, "root", "pw") as browser:
        link = re.search(r"/admin/agentkit/turn/\w+/change/", browser.get("/admin/agentkit/turn/").text)[0]
        page = browser.get(link).text
        sheet = re.search(r"/static/agentkit/\w+\.css", page)[0]
        assert "ak-completed" in page
        assert ".ak-completed" in browser.get(sheet).text
        assert browser.get("/api/agents/").json()["results"][0]["name"] == "support"

    (tmp_path / "typed.py").write_text(TYPED)
    found = run(
        f"{sys.executable} -m mypy --python-executable venv/bin/python --ignore-missing-imports typed.py || true"
    )
    assert re.search(r'(?s)is "(builtins\.)?str".*is "agentkit.models.turn.Turn".*incompatible type "int"', found), (
        found[-2000:]
    )
