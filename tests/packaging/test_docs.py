import re
import subprocess
import sys

import pytest

from agentkit.conf import Defaults
from tests.support.processes import ROOT

PAGES = sorted((ROOT / "docs").glob("*.md"))


@pytest.mark.slow
def test_the_code_in_the_manual_runs():
    assert len(PAGES) > 10
    subprocess.run([sys.executable, "-m", "tests.packaging.run_page", *PAGES], cwd=ROOT, check=True)


def test_every_link_leads_somewhere_and_every_page_and_setting_is_listed():
    for page in [ROOT / "README.md", *PAGES]:
        for target in re.findall(r"\]\(([\w./-]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
    assert [page.name for page in PAGES if f"docs/{page.name}" not in (ROOT / "README.md").read_text()] == []
    assert [
        name for name in Defaults.__annotations__ if f"`{name}`" not in (ROOT / "docs/settings.md").read_text()
    ] == []


@pytest.mark.slow
def test_the_demo_refunds_once_and_says_that_its_model_is_a_stand_in(tmp_path):
    environment = {"DATABASE_URL": f"sqlite://{tmp_path}/demo.sqlite3"}
    result = subprocess.run(
        [sys.executable, "manage.py", "demo"], cwd=ROOT, env=environment, capture_output=True, text=True, check=True
    )
    assert ("rule-based stand-in" in result.stdout, result.stdout.endswith("Refunds: $10.00 of A101.\n")) == (
        True,
        True,
    )
