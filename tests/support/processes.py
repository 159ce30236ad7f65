"""Real Celery workers, and servers that a test may kill because they are its own."""

import getpass
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from django.db import connection

from tests.support.ports import free_port

ROOT = Path(__file__).parents[2]
PATIENCE = 60


def program(*names):
    # Debian keeps servers' programs off a user's PATH.
    folders = [os.environ["PATH"], "/usr/sbin", *sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")))[-1:]]
    found = next(filter(None, (shutil.which(name, path=os.pathsep.join(folders)) for name in names)), None)
    assert found, f"These tests need {names[0]} on the PATH."
    return found


def database_url():
    """Of the tests' own database, for another process."""
    name = connection.settings_dict["NAME"]
    if connection.vendor == "sqlite":
        return f"sqlite://{name}"
    return urlsplit(os.environ["TEST_DATABASE_URL"])._replace(path=f"/{name}").geturl()


class Process:
    """A command in a process group of its own, so that a signal reaches its children and nothing else."""

    ready_line = ""

    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="agentkit-"))
        self.command = []
        self.options = {}
        self.process = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        return (self.directory / "log").read_text(errors="replace")

    def leave_root(self):
        """For programs that refuse to run as root."""
        self.options = {"cwd": self.directory}
        if os.geteuid() == 0:
            shutil.chown(self.directory, "postgres")
            self.options |= {"user": "postgres", "group": "postgres", "extra_groups": []}

    def launch(self):
        with open(self.directory / "log", "ab") as log:
            self._earlier_starts = self.log.count(self.ready_line)
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(self.command, start_new_session=True, **streams, **self.options)
        return self

    def wait_until_ready(self):
        deadline = time.monotonic() + PATIENCE
        while self.log.count(self.ready_line) == self._earlier_starts:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{type(self).__name__} did not start:\n{self.log[-5000:]}")
            time.sleep(0.05)
        return self

    def start(self):
        return self.launch().wait_until_ready()

    def signal_group(self, number):
        if self.process and self.process.returncode is None:  # once it is reaped, its id may be another's
            with suppress(ProcessLookupError):
                os.killpg(self.pid, number)

    def kill(self):
        self.signal_group(signal.SIGKILL)
        if self.process:
            self.wait()

    def freeze(self):
        self.signal_group(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self):
        self.signal_group(signal.SIGCONT)

    def terminate(self):
        """To the parent alone, as a supervisor does."""
        self.process.terminate()

    def wait(self):
        return self.process.wait(PATIENCE)

    def close(self):
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)


class Worker(Process):
    """`settings` is its AGENTKIT. It serves the QUEUE named there, and no beat runs beside it."""

    ready_line = " ready."

    def __init__(
        self,
        *arguments,
        database_url,
        broker_url,
        settings,
        pool="prefork",
        slots=2,
        database_options=None,
        settings_module="tests.project.settings",
    ):
        super().__init__()
        self.command = [
            *(sys.executable, "-m", "celery", "-A", "tests.project:celery_app", "worker", "--loglevel=INFO"),
            *(f"--pool={pool}", f"--concurrency={slots}", f"--queues={settings['QUEUE']}"),
            *(f"--hostname={secrets.token_hex(4)}@tests", "--without-gossip", "--without-mingle", *arguments),
        ]
        environment = {
            **os.environ,
            "DJANGO_SETTINGS_MODULE": settings_module,
            "TEST_DATABASE_URL": database_url,
            "CELERY_BROKER_URL": broker_url,
            "TEST_AGENTKIT": json.dumps(settings),
            "C_FORCE_ROOT": "1",
            "CELERY_SKIP_CHECKS": "1",  # they import the whole API, which is much of a worker's start-up
        }
        if database_options is not None:
            environment["TEST_DATABASE_OPTIONS"] = json.dumps(database_options)
        self.options = {"cwd": ROOT, "env": environment}


class Redis(Process):
    """It stores nothing on disk, so a restart loses every message."""

    ready_line = "Ready to accept connections"

    def __init__(self, port=None):
        super().__init__()
        port = port or free_port()
        self.url = f"redis://127.0.0.1:{port}/0"
        self.command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        self.options = {"cwd": self.directory}

    def flush(self):
        import redis

        with redis.Redis.from_url(self.url) as client:
            client.flushall()


class PostgreSQL(Process):
    ready_line = "ready to accept connections"

    def __init__(self):
        super().__init__()
        port = free_port()
        self.data = self.directory / "data"
        self.url = f"postgresql://postgres@127.0.0.1:{port}/postgres"
        # Only the server is ever killed, never the machine, so no commit is lost without fsync.
        options = ("listen_addresses=127.0.0.1", f"port={port}", "unix_socket_directories=", "fsync=off")
        self.command = [program("postgres"), "-D", self.data, *(f"--{option}" for option in options)]
        self.leave_root()

    def launch(self):
        if not self.data.exists():
            options = ("--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
            command = [program("initdb"), *options, self.data]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self.options)
        return super().launch()

    def kill(self):
        """An immediate shutdown, so the next start is a crash recovery. SIGKILL would miss the server's children."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.wait()


class PgBouncer(Process):
    """In transaction mode, with few enough server connections that its clients must share them."""

    ready_line = "process up"

    def __init__(self, database_url):
        super().__init__()
        port = free_port()
        server = urlsplit(database_url)
        user = server.username or getpass.getuser()
        self.url = server._replace(netloc=f"{user}@127.0.0.1:{port}").geturl()
        target = f"host={server.hostname} port={server.port or 5432} user={user}"
        target += f" password={server.password}" if server.password else ""
        options = [f"listen_port={port}", "listen_addr=127.0.0.1", "unix_socket_dir=", "auth_type=any"]
        options += ["pool_mode=transaction", "default_pool_size=2", "server_round_robin=1"]
        (self.directory / "ini").write_text("\n".join(["[databases]", f"* = {target}", "[pgbouncer]", *options]))
        self.command = [program("pgbouncer"), self.directory / "ini"]
        self.leave_root()


class Gate:
    """Holds the tools of tests.project.desk.agents, in whichever process they run, until it is opened."""

    def __init__(self, directory):
        self.path = str(Path(directory) / f"gate-{secrets.token_hex(4)}")

    def entrants(self):
        """The id of the process, for each time that a tool has come to it."""
        record = Path(f"{self.path}.entered")
        return [int(pid) for pid in record.read_text().split()] if record.exists() else []

    def open(self):
        Path(self.path).touch()
