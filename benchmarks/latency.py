"""From a POST to the model's first request, against the two things that any such design must pay for."""

import time
from argparse import Namespace
from functools import partial
from statistics import median

import httpx

from benchmarks.harness import report
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.script import Script

WARM_UP = 5
REST = 0.03  # before each sample, so that the worker and the server are idle


def run(options: Namespace) -> None:
    rounds = options.rounds or (10 if options.quick else 100)
    with Deployment() as site, site.web("gunicorn") as (_, client):
        for pool in ("prefork", "threads"):
            with site.worker(pool, 2):
                _compare(site, client, pool, rounds)


def _compare(site: Deployment, client: httpx.Client, pool: str, rounds: int) -> None:
    probes = {
        "POST to first model request": partial(_turn, site, client),
        "Celery's bare dispatch": partial(_dispatch, site),
        "a bare DRF POST": partial(_post, site, client),
    }
    samples: dict[str, list[float]] = {name: [] for name in probes}
    for name in report.interleaved(list(probes), WARM_UP + rounds):
        samples[name].append(1000 * probes[name]())
    samples = {name: values[WARM_UP:] for name, values in samples.items()}
    rows = [[name, median(values), report.percentile(values, 99)] for name, values in samples.items()]
    report.table([f"{pool} worker, {rounds} rounds", "p50 ms", "p99 ms"], rows)
    turn, dispatch, post = map(median, samples.values())
    report.at_most(f"{pool}: p50 against the other two together", turn / (dispatch + post), 4, "x")
    print()


def _turn(site: Deployment, client: httpx.Client) -> float:
    conversation = client.post("/api/conversations/", json={"agent": "plain"}).raise_for_status().json()["id"]
    script = Script()
    time.sleep(REST)
    began = time.monotonic()
    response = client.post(f"/api/conversations/{conversation}/turns/", json={"input": str(script)})
    turn = response.raise_for_status().json()["id"]
    (request,) = site.model.call("requests", script.key, 1)
    site.finish([turn], script)
    return float(request["at"] - began)


def _dispatch(site: Deployment) -> float:
    time.sleep(REST)
    sent_at, started_at = site.ask_worker("bare")
    return float(started_at - sent_at)


def _post(site: Deployment, client: httpx.Client) -> float:
    text = str(Script())
    time.sleep(REST)
    began = time.monotonic()
    response = client.post("/notes/", json={"text": text})
    took = time.monotonic() - began
    note = response.raise_for_status().json()["id"]
    report.expect("the row", site.database.value("SELECT text FROM project_note WHERE id = %s", note), text)
    return took
