"""Real servers on loopback ports, serving the test project from the tests' own database."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from django.db import connection

from tests.support.helpers import eventually

ROOT = Path(__file__).parents[2]
GUNICORN_THREADS = 100

# nginx's defaults for a proxy, which buffer, and compression of everything.
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off; gzip on; gzip_types *; gzip_proxied any;
  client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {upstream}; }} }}
}}
"""


def program(*names):
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    assert found, f"These tests need {names[0]} on the PATH."
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass
class Server:
    process: subprocess.Popen
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def is_listening(self):
        assert self.process.poll() is None, f"{self.process.args} has exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def processes(self):
        import psutil  # here, so that this module can be collected without the `services` extra

        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(self.process.pid)
            return [parent, *parent.children(recursive=True)]
        return []

    def threads(self):
        return sum(process.num_threads() for process in self.processes())

    def _sockets(self):
        return [each for process in self.processes() for each in process.net_connections("tcp") if each.raddr]

    def clients(self):
        return sum(each.laddr.port == self.port for each in self._sockets())

    def database_connections(self):
        if connection.vendor == "sqlite":  # each connection opens the write-ahead log
            return sum(file.path.endswith("-wal") for process in self.processes() for file in process.open_files())
        return sum(each.laddr.port != self.port for each in self._sockets())

    def kill(self):
        if self.process.poll() is None:
            for process in self.processes():
                process.kill()
        self.process.wait()


@contextmanager
def running(command, port, **environment):
    process = subprocess.Popen([str(part) for part in command], cwd=ROOT, env=os.environ | environment)
    server = Server(process, port)
    try:
        eventually(server.is_listening, 90)
        yield server
    finally:
        server.kill()


def site(kind, **settings):
    port, name = free_port(), connection.settings_dict["NAME"]
    arguments = {
        "gunicorn": f"django.core.wsgi:get_wsgi_application() --bind 127.0.0.1:{port} --threads {GUNICORN_THREADS}",
        "uvicorn": f"django.core.asgi:get_asgi_application --factory --port {port} --lifespan off",
    }
    database = f"sqlite://{name}"
    if connection.vendor != "sqlite":
        database = urlsplit(os.environ["TEST_DATABASE_URL"])._replace(path=name).geturl()
    return running(
        [sys.executable, "-m", kind, *arguments[kind].split(), "--log-level", "warning"],
        port,
        DJANGO_SETTINGS_MODULE="tests.project.settings",
        CELERY_BROKER_URL="memory://localhost/",
        TEST_DATABASE_URL=database,
        TEST_AGENTKIT=json.dumps(settings),
    )


def nginx(directory, upstream):
    port = free_port()
    (directory / "nginx.conf").write_text(NGINX.format(port=port, upstream=upstream.url))
    return running([program("nginx"), "-p", directory, "-c", "nginx.conf", "-e", "stderr"], port)


def redis(directory, port):
    options = ["--bind", "127.0.0.1", "--port", port, "--dir", directory, "--save", "", "--loglevel", "warning"]
    return running([program("redis-server"), *options], port)
