"""The site and a Celery worker in one process, which is how `make demo` and `make serve` do without a broker."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from celery.contrib.testing.worker import start_worker
from django.conf import settings
from django.core.management import CommandError, call_command
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.core.wsgi import get_wsgi_application

from example_project import celery_app
from example_project.shop.seed import seed, seed_group


@contextmanager
def site_and_worker(port: int) -> Iterator[str]:
    call_command("migrate", verbosity=0)
    seed_group(seed()[0])
    try:
        server = ThreadedWSGIServer(("127.0.0.1", port), WSGIRequestHandler)
    except OSError as error:
        raise CommandError(f"Port {port} can't be used ({error}). Choose another: make serve PORT=8001") from error
    settings.SHOP_ADDRESS = f"http://127.0.0.1:{server.server_port}"
    server.set_app(get_wsgi_application())
    threading.Thread(target=server.serve_forever, daemon=True).start()
    # With no limit on prefetching: on memory://, a worker at its limit pauses for two seconds.
    options = {"pool": "threads", "concurrency": 4, "prefetch_multiplier": 0, "loglevel": "WARNING"}
    with server, start_worker(celery_app, perform_ping_check=False, **options):  # type: ignore[arg-type]
        try:
            yield settings.SHOP_ADDRESS
        finally:
            server.shutdown()


def describe_model() -> str:
    model = settings.AGENTKIT["DEFAULT_MODEL"]
    if model.startswith("stand-in:"):
        return "Model: a rule-based stand-in, not a language model. Set AGENTKIT_MODEL to use a real one."
    return f"Model: {model}"
