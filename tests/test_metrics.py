import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

import agentkit
from agentkit.tasks import advance_turn
from tests.support.helpers import in_thread
from tests.support.provider import Raw
from tests.support.troubles import add_calls


@pytest.fixture
def collect(monkeypatch):
    """Sets a meter provider, and no tracer provider. Gives each metric's points, by its name."""
    reader = InMemoryMetricReader()
    provider = MeterProvider([reader], shutdown_on_exit=False)
    monkeypatch.setattr(metrics, "get_meter_provider", lambda: provider)

    def collect():
        data = reader.get_metrics_data()
        found = data.resource_metrics[0].scope_metrics[0].metrics if data else []
        return {metric.name: metric.data.data_points for metric in found}

    return collect


def test_model_calls_are_measured_as_the_conventions_ask(collect, model, configure):
    configure(HEALTH_METRICS=False)
    model.will("Hello.", Raw(401))
    agentkit.run("bot", "hi", tenant="acme")
    agentkit.run("bot", "hi", tenant="acme")

    found = {name.removeprefix("gen_ai.client.inference."): points for name, points in collect().items()}
    assert set(found) == {"duration", "operation.input_tokens", "operation.output_tokens"}
    labels = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "fake", "gen_ai.request.model": "m"}
    for points in found.values():
        assert [point.attributes for point in points] == [labels, labels | {"error.type": "authentication_failed"}]
    assert [point.sum for point in found["operation.input_tokens"]] == [10, 0]
    assert [point.sum for point in found["operation.output_tokens"]] == [5, 0]
    assert found["operation.input_tokens"][0].explicit_bounds[-1] == 67108864
    assert found["duration"][0].sum > 0
    assert found["duration"][0].explicit_bounds[::13] == (0.01, 81.92)


@pytest.mark.parametrize("use", ["send", "run", "health"])
def test_the_gauges_begin_when_a_process_first_uses_agentkit(request, chat, use):
    earlier = agentkit.send(chat, "hi")
    collect = request.getfixturevalue("collect")
    assert collect() == {}
    uses = {
        "send": lambda: agentkit.send(chat, "hi"),
        "run": lambda: advance_turn(earlier.pk),
        "health": agentkit.health,
    }
    uses[use]()
    assert [point.value for point in collect()["agentkit.health.ok"]] == [1]


def test_each_collection_reads_health_once_and_names_no_tenant(collect):
    with CaptureQueriesContext(connection) as one_reading:
        agentkit.health()
    assert "agentkit.provider.failures" not in collect()
    add_calls(3, "rate_limited", tenant="acme")

    with CaptureQueriesContext(connection) as queries:
        found = collect()
    assert len(queries) == len(one_reading)
    assert found["agentkit.health.ok"][0].value == 0
    (failures,) = found["agentkit.provider.failures"]
    assert failures.value == 3
    assert failures.attributes == {"agentkit.provider": "fake", "error.type": "rate_limited"}
    problems = {point.attributes["agentkit.problem"]: point.value for point in found["agentkit.health.problems"]}
    assert problems.items() >= {"provider_failing": 1, "no_workers": 0}.items()
    assert "agentkit.workers.alive" not in found  # since that can't be known here
    assert "acme" not in repr(found)


def test_an_exporters_thread_keeps_no_connection_and_a_request_keeps_its_own(collect):
    agentkit.health()

    def export():
        assert "agentkit.turns.pending" in collect()
        return connection.connection

    assert in_thread(export).result(30) is None
    assert export() is not None
