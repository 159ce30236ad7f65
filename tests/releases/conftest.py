import json
import os
import secrets
import subprocess
import sys
from contextlib import contextmanager

import pytest
from django.db import connection

from tests.releases.released import RELEASES
from tests.support.processes import ROOT


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-8000:]
    return done.stdout


@pytest.fixture(scope="session", params=RELEASES, ids=str)
def release(request):
    return request.param


@pytest.fixture(scope="session")
def released_checkout(release, tmp_path_factory):
    if subprocess.run(["git", "cat-file", "-e", release.commit], cwd=ROOT, capture_output=True).returncode:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"Commit {release.commit} is not in this checkout. Fetch the whole history.")
    folder = tmp_path_factory.mktemp("checkout")
    run("git", "archive", f"--output={folder}/release.tar", release.commit, cwd=ROOT)
    run("tar", "-xf", "release.tar", cwd=folder)
    return folder


@pytest.fixture(scope="session")
def released_package(released_checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    offline = ("--no-index", "--no-deps", "--no-build-isolation")
    run(sys.executable, "-m", "pip", "install", *offline, f"--target={folder}", released_checkout)
    return folder


@contextmanager
def new_database(folder):
    """Yields the name of an empty database, on the same server as the tests' own."""
    if connection.vendor == "sqlite":
        yield str(folder / "host.sqlite3")
        return
    name = f"agentkit_release_{secrets.token_hex(4)}"
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE DATABASE {name}" + (" CHARACTER SET utf8mb4" if connection.vendor == "mysql" else ""))
    try:
        yield name
    finally:
        with connection.cursor() as cursor:
            cursor.execute(f"DROP DATABASE {name}")


@pytest.fixture
def host_environment(tmp_path):
    with new_database(tmp_path) as name:
        server = {key: connection.settings_dict[key] for key in ("ENGINE", "HOST", "PORT", "USER", "PASSWORD")}
        yield os.environ | {
            "DJANGO_SETTINGS_MODULE": "tests.releases.host.settings",
            "HOST_DATABASE": json.dumps(server | {"NAME": name}),
            "HOST_MEDIA_ROOT": str(tmp_path / "media"),
        }


def host_using(package_folder, environment):
    def take_steps(*steps):
        path = os.pathsep.join(filter(None, [str(package_folder), str(ROOT), environment.get("PYTHONPATH")]))
        # Without -P, the working directory's agentkit would come first.
        output = run(sys.executable, "-P", "-m", "tests.releases.host", *steps, env=environment | {"PYTHONPATH": path})
        report = json.loads(output)
        assert report["imported"] == str(package_folder / "agentkit" / "__init__.py")
        return report["result"]

    return take_steps


@pytest.fixture
def old(released_package, host_environment):
    """Takes steps from `host/steps.py` in a process that runs the released code, and gives the last one's result."""
    return host_using(released_package, host_environment)


@pytest.fixture
def new(host_environment):
    """The same with this checkout's code, on the same database."""
    return host_using(ROOT, host_environment)
