from typing import Any

from celery import shared_task
from django.utils.module_loading import import_string

from agentkit import worker
from agentkit.engine import dispatch
from agentkit.engine.sweep import Sweep


# Acknowledged early whatever the project's default: the sweep replaces a lost message, and a broker's
# own redelivery timeouts would only get in the way of a long turn.
@shared_task(name=dispatch.TASK_NAME, ignore_result=True, acks_late=False)
def advance_turn(turn_id: str) -> None:
    from agentkit.engine.advance import follow_hint  # brings in httpx, which a web process may never need

    follow_hint(turn_id, worker.is_stopping)


@shared_task(name=dispatch.DELIVERY_TASK_NAME, ignore_result=True, acks_late=False)
def deliver(delivery_id: str) -> None:
    from agentkit.engine import deliver

    deliver.deliver(delivery_id)


@shared_task(name="agentkit.sweep_stale_turns", ignore_result=True)
def sweep_stale_turns(older_than: float | None = None, dry_run: bool = False, resume: bool = True) -> dict[str, str]:
    return Sweep(older_than=older_than, dry_run=dry_run, resume=resume).run()


def _reasoning_task(name: str) -> None:
    def run(*args: Any, **kwargs: Any) -> Any:
        return import_string(f"agentkit.reasoning.{name}")(*args, **kwargs)

    run.__name__ = name
    shared_task(name=f"agentkit.reasoning.{name}", acks_late=False)(run)


for _name in ("plan", "step", "reflect", "route", "compress_history", "run_tool", "loop"):
    _reasoning_task(_name)
