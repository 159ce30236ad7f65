"""Real servers on loopback ports, serving the test project from the tests' own database."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from django.db import connection

from tests.support.helpers import eventually
from tests.support.ports import free_port, is_listening
from tests.support.processes import ROOT, database_url, program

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


@dataclass
class Server:
    process: subprocess.Popen
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def is_listening(self):
        assert self.process.poll() is None, f"{self.process.args} has exited"
        return is_listening(self.port)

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


def site(kind, files="", **settings):
    port = free_port()
    arguments = {
        "gunicorn": f"django.core.wsgi:get_wsgi_application() --bind 127.0.0.1:{port} --threads {GUNICORN_THREADS}",
        "uvicorn": f"django.core.asgi:get_asgi_application --factory --port {port} --lifespan off",
    }
    return running(
        [sys.executable, "-m", kind, *arguments[kind].split(), "--log-level", "warning"],
        port,
        DJANGO_SETTINGS_MODULE="tests.project.settings",
        TEST_FILES=str(files),
        CELERY_BROKER_URL="memory://localhost/",
        TEST_DATABASE_URL=database_url(),
        TEST_AGENTKIT=json.dumps(settings),
    )


def nginx(directory, upstream):
    port = free_port()
    (directory / "nginx.conf").write_text(NGINX.format(port=port, upstream=upstream.url))
    return running([program("nginx"), "-p", directory, "-c", "nginx.conf", "-e", "stderr"], port)
