"""A stranger follows the tutorial, and sees what it says that they will see."""

import re
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.packaging.reader import Reader, address_of
from tests.packaging.stranger import admin_browser, clean_environment
from tests.support.processes import ROOT
from tests.support.provider import call

TUTORIAL = ROOT / "docs/tutorial.md"

pytestmark = [pytest.mark.services, pytest.mark.timeout(600)]


@pytest.fixture
def reader(tmp_path, model):
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "python3").symlink_to(Path(sys.executable).resolve())  # the interpreter, without our packages
    environment = clean_environment(programs, model)
    with ExitStack() as stack:
        yield Reader(tmp_path, environment, stack)


def test_each_step_of_the_tutorial_prints_what_the_page_shows(reader, model):
    with_stand_in, with_real_model = TUTORIAL.read_text().split("\n## Use a real model\n")
    customer = "3"

    reader.follow(with_stand_in)
    answer = re.search(r"(?m)^\[tool_result\] completed\n(.+)", with_stand_in)[1]
    beginnings = [each for each in reader.terminals[customer].glimpses if each and answer.startswith(each)]
    assert len(beginnings) > 1, "The answer did not arrive in pieces."
    with admin_browser(reader.port, "sam", "tutorial") as browser:
        turns = browser.get(address_of("Turns", browser.get("/admin/").text)).text
        timeline = browser.get(re.search(r"/admin/agentkit/turn/\w+/change/", turns)[0]).text
        assert "refund_order" in timeline

    model.will(call("find_order", number="A100"), lambda prompt: f"I see: {prompt.results[0]}")
    reader.follow(with_real_model)
    assert "I see: Order A100" in reader.terminals[customer].log.read_text()
