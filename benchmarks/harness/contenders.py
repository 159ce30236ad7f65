"""Starting a contender, in its own environment if it is a peer."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from benchmarks.harness.databases import Database
from benchmarks.harness.deployment import project_env
from benchmarks.harness.processes import ROOT, Child
from benchmarks.harness.report import expect
from benchmarks.harness.script import Script

PEERS = ("langgraph", "openai_agents", "pydantic_ai")


def _as_in_a_real_project(context: str) -> dict[str, Any]:
    """An atomic tool that takes `ctx`, a tenant, a TURN_CONTEXT and a spending cap."""
    return {
        "settings": {"BENCH_AGENT": "real", "BENCH_TENANT": "acme"},
        "agentkit": {
            "TURN_CONTEXT": f"benchmarks.project.agents.{context}",
            "SPENDING_CAPS": [{"PER": "tenant", "PERIOD": "day", "LIMIT": "1000000"}],
        },
    }


VARIANTS: dict[str, dict[str, Any]] = {
    "agentkit_streaming": {},
    "agentkit_real": _as_in_a_real_project("in_tenant"),
    "agentkit_real_with_schemas": _as_in_a_real_project("in_schema"),
}

_NO_TELEMETRY = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}


@dataclass(frozen=True)
class Contender:
    child: Child
    database: Database
    model: Child
    streams: bool

    def turn(self, steps: int) -> tuple[float, list[float]]:
        """Run and check one turn. Returns its seconds, and when each of its requests reached the model."""
        script = Script(steps=steps)
        who = self.child.module
        result = self.child.call("turn", str(script))
        requests = self.model.call("requests", script.key)
        expect(f"the answer of {who}", result["answer"], script.answer)
        expect(f"the requests of {who} stream", [each["stream"] for each in requests], [self.streams] * (steps + 1))
        return result["seconds"], [each["at"] for each in requests]

    def bytes_stored(self, steps: int) -> int:
        before = self.database.row_bytes()
        self.turn(steps)
        stored = self.database.row_bytes() - before
        expect(f"{self.child.module} stored something", stored > 0, True)
        return stored


@contextmanager
def contender(
    name: str, model: Child, model_url: str, database: Database, via: str = "", **options: Any
) -> Iterator[Contender]:
    """`via` is another URL for the database. The options are those of `project_env`."""
    url = via or database.url
    streams = name == "agentkit_streaming"
    if name in VARIANTS:
        options |= VARIANTS[name]
        name = "agentkit"
    env = {**_NO_TELEMETRY, "BENCH_OWN_DATABASE": url, "BENCH_MODEL_URL": model_url}
    if name == "agentkit":
        env |= project_env(url, model_url, "contender", stream=streams, **options)
    python = _environment(name) if name in PEERS else sys.executable
    with Child(f"benchmarks.contenders.with_{name}", env=env, python=python) as child:
        yield Contender(child, database, model, streams)


def streaming_contender(name: str, model_url: str, database: Database, *, is_durable: bool) -> Child:
    env = {**_NO_TELEMETRY, "BENCH_OWN_DATABASE": database.url, "BENCH_MODEL_URL": model_url}
    env["BENCH_STORES"] = "everything" if is_durable else "nothing"
    python = _environment(name) if name in PEERS else sys.executable
    return Child(f"benchmarks.contenders.streaming_{name}", env=env, python=python)


def _environment(peer: str) -> str:
    folder = ROOT / "benchmarks/.venvs" / peer
    pins = ROOT / "benchmarks/contenders" / f"{peer}.txt"
    python = folder / "bin/python"
    installed = folder / "installed.txt"
    if not (python.exists() and installed.exists() and installed.read_text() == pins.read_text()):
        print(f"  Installing {peer} in {folder.relative_to(ROOT)}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qq", "-r", pins], check=True)
        shutil.copyfile(pins, installed)
    return str(python)
