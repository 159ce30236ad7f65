"""The benchmark project on a database and a queue of its own, with whichever processes a benchmark starts."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import httpx
import redis

from benchmarks.harness.databases import Database
from benchmarks.harness.processes import Child, wait_until
from benchmarks.harness.report import expect
from benchmarks.harness.script import Script

REDIS_URL = os.environ.get("BENCH_REDIS_URL", "redis://127.0.0.1:6379/0")


def pool_of(size: int) -> dict[str, Any]:
    return {"OPTIONS": {"pool": {"min_size": 2, "max_size": size}}}


POOL = pool_of(16)
REUSE = {"CELERY_DB_REUSE_MAX": 1000}
# What the `reconnects` benchmark shows to be right for each of Celery's pools.
WORKER_SETTINGS: dict[str, dict[str, Any]] = {"threads": {}, "prefork": REUSE}


def project_env(database_url: str, model_url: str, role: str, **options: Any) -> dict[str, str]:
    """The options are `database`, `agentkit` and `settings`, each of which adds to the project's own, and `queue`."""
    config = {"database": POOL, "agentkit": {}, "settings": {}, "queue": None, **options}
    config |= {"database_url": database_url, "model_url": model_url, "redis_url": REDIS_URL, "role": role}
    return {"DJANGO_SETTINGS_MODULE": "benchmarks.project.settings", "BENCH_PROJECT": json.dumps(config)}


class Deployment:
    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.database = stack.enter_context(Database())
            self.queue = self.database.name
            self.redis = stack.enter_context(redis.Redis.from_url(REDIS_URL, socket_timeout=None))
            stack.callback(self._delete_own_keys)
            self.model = stack.enter_context(Child("benchmarks.harness.model"))
            self.model_url = self.model.call("listen")
            self.console = stack.enter_context(Child("benchmarks.project.console", env=self._env("console")))
            self.token = self.console.call("install")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *details: Any) -> None:
        self._stack.__exit__(*details)

    def _delete_own_keys(self) -> None:
        for key in self.redis.scan_iter(f"*{self.queue}*"):
            self.redis.delete(key)

    def _env(self, role: str, **options: Any) -> dict[str, str]:
        return project_env(self.database.url, self.model_url, role, queue=self.queue, **options)

    @contextmanager
    def worker(self, pool: str, concurrency: int, **options: Any) -> Iterator[Child]:
        """Yields once the worker has finished a turn, so that its imports are behind it."""
        arguments = f"-A benchmarks.project.celery worker -P {pool} -c {concurrency} -Q {self.queue} -l warning"
        alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        env = self._env("worker", **{"settings": WORKER_SETTINGS[pool], **options})
        with Child("celery", *arguments.split(), *alone, env=env) as worker:
            self.run_turns(Script(steps=1), 1)
            yield worker

    @contextmanager
    def web(self, server: str) -> Iterator[tuple[Child, httpx.Client]]:
        """One process of uvicorn or gunicorn, and a client that is signed in to it."""
        with socket.create_server(("127.0.0.1", 0), backlog=2048) as listener:
            # Accepted sockets inherit this. uvicorn doesn't set it on a socket that it is handed.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            fd = listener.fileno()
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            arguments = {
                "uvicorn": f"django.core.asgi:get_asgi_application --factory --fd {fd} --lifespan off --no-access-log",
                "gunicorn": f"django.core.wsgi:get_wsgi_application() --bind fd://{fd} --threads 4 --keep-alive 60",
            }[server]
            child = Child(server, *arguments.split(), env=self._env("web"), pass_fds=[fd])
        headers = {"Authorization": f"Token {self.token}"}
        with child, httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as client:
            client.get("/api/agents/").raise_for_status()
            yield child, client

    def run_turns(self, script: Script, count: int) -> None:
        self.finish(self.console.call("send", str(script), count)["turns"], script)

    def have_ended(self, turns: list[str]) -> bool:
        query = "SELECT count(completed_at) FROM agentkit_turn WHERE id = ANY(%s)"
        return bool(self.database.value(query, turns) == len(turns))

    def finish(self, turns: list[str], script: Script) -> None:
        wait_until("the turns to end", lambda: self.have_ended(turns))
        expect("the turns' outcomes", self.console.call("outcomes", turns), {f"completed: {script.answer}": len(turns)})

    def ask_worker(self, task: str) -> tuple[float, Any]:
        """When one of the project's own tasks was sent, and what it answered."""
        sent_at = self.console.call("dispatch", task)
        if not (popped := self.redis.blpop([f"{self.queue}:answers"], 60)):
            raise TimeoutError(f"The worker did not run {task}.")
        return sent_at, json.loads(popped[1])
