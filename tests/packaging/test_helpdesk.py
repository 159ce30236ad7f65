import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.packaging.reader import Reader
from tests.packaging.stranger import clean_environment
from tests.support.processes import ROOT, Redis

PAGE = ROOT / "docs/how-to/build-a-helpdesk-for-many-tenants.md"

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]


def test_each_step_of_the_helpdesk_prints_what_the_page_shows(tmp_path, model):
    with Redis() as redis, ExitStack() as stack:
        reader = Reader(tmp_path, clean_environment(Path(sys.executable).parent, model), stack)
        reader.follow(PAGE.read_text().replace("redis://localhost:6379/0", redis.url))
        assert reader.terminal.unread() == ""
