import re
import subprocess
import sys

import pytest

from agentkit.conf import Defaults
from tests.support.processes import ROOT

README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").rglob("*.md"))


@pytest.mark.slow
def test_the_code_in_the_manual_runs():
    with_own_project = ("tutorial.md", "build-a-helpdesk-for-many-tenants.md")  # and so with a test of their own
    pages = [page for page in PAGES if page.name not in with_own_project]
    assert len(pages) > 10
    subprocess.run([sys.executable, "-m", "tests.packaging.run_page", *pages], cwd=ROOT, check=True)


def links_in(page):
    """Each link within the repository, as a file and a heading's anchor, which may be empty."""
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors_in(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for target, anchor in links_in(page):
        assert target.exists()
        if anchor:
            assert anchor in anchors_in(target), target


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links_in(README)}
    assert [page for page in PAGES if page not in listed] == []


def test_the_architecture_page_names_what_is_in_the_code():
    text = (ROOT / "docs/architecture.md").read_text()
    package = ROOT / "agentkit"
    places = re.findall(r"`(\w+)` in `([\w/]+\.py)`", text)
    assert len(places) > 30
    for name, path in places:
        assert re.search(rf"(?m)^(def |class )?{name}\b", (package / path).read_text()), (name, path)
    for path in re.findall(r"`(\w+/[\w/]*(?:\.py|/))`", text):
        assert (package / path).exists() or (ROOT / path).exists(), path
    transitions = (package / "engine/transitions/turns.py").read_text()
    for names in re.findall(r"--> \w+: (.*)", text):
        assert [name for name in names.split(", ") if f"def {name}(" not in transitions] == []


def test_every_setting_is_listed():
    text = (ROOT / "docs/reference/settings.md").read_text()
    assert [name for name in Defaults.__annotations__ if f"`{name}`" not in text] == []


@pytest.mark.slow
def test_the_demo_refunds_once_and_says_that_its_model_is_a_stand_in(tmp_path):
    environment = {"DATABASE_URL": f"sqlite://{tmp_path}/demo.sqlite3"}
    result = subprocess.run(
        [sys.executable, "manage.py", "demo"], cwd=ROOT, env=environment, capture_output=True, text=True, check=True
    )
    assert "rule-based stand-in" in result.stdout
    assert result.stdout.endswith("Refunds: $10.00 of A101.\n")
