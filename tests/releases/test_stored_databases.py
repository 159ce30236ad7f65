import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest


@pytest.mark.slow
def test_every_stored_database_opens_and_its_turns_carry_on(tmp_path):
    dumps = list(Path(__file__).parent.glob("*.sql"))
    assert dumps
    for dump in dumps:
        with closing(sqlite3.connect(path := tmp_path / dump.stem)) as database:
            database.executescript(dump.read_text())
        subprocess.run([sys.executable, "-m", "tests.releases.carry_on", path], check=True)
