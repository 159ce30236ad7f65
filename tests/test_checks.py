import pytest
from django.core.checks import run_checks
from django.db import connection

from tests.project import celery_app


def found():
    return {message.id: f"{message.msg} {message.hint}" for message in run_checks(tags=["agentkit"])}


def test_sound_settings_pass():
    assert found() == {}


@pytest.mark.parametrize("names", [[], ["Windows-1250", "latin-1", "GBK"]])
def test_code_pages_may_go_by_any_of_their_names(configure, names):
    configure(TEXT_ENCODINGS=names)
    assert found() == {}


@pytest.mark.parametrize(
    ("values", "check", "hint"),
    [
        ({"STALE_AFTR": 3}, "E001", "Did you mean 'STALE_AFTER'?"),
        ({"STALE_AFTER": "30"}, "E002", "a positive number, not '30'"),
        ({"MAX_RECOVERIES": 1.5}, "E002", "whole number"),
        ({"PROVIDERS": ["a"]}, "E002", "dictionary of dictionaries"),
        ({"PROVIDERS": {"fake": {"BASEURL": "x"}}}, "E003", "Did you mean 'BASE_URL'?"),
        ({"PROVIDERS": {"fake": {"BASE_URL": "x", "PROTOCOL": "antropic"}}}, "E003", "Did you mean 'anthropic'?"),
        ({"PRICES": {"fake:m": {"input": "1"}}}, "E003", '"output"'),
        ({"SPENDING_CAPS": [{"PER": "user"}]}, "E003", '"owner" or "tenant"'),
        ({"PROVIDERS": {"fake": {"BASE_URL": "127.0.0.1:1/v1"}}}, "E003", "http://"),
        ({"REDIS_URL": "localhost:6379"}, "E003", "redis://"),
        ({"PRICES": {"fak:m": {"input": "1", "output": "1"}}}, "E005", "Did you mean 'fake'?"),
        ({"SPENDING_CAPS": [{"PER": "owner", "PERIOD": "day", "LIMIT": "1"}]}, "W004", "PRICES"),
        ({"STORAGE": "nowhere"}, "E003", "STORAGES"),
        ({"AI_SDK_VERSION": "latest"}, "E003", '"7.0.12"'),
        ({"TEXT_ENCODINGS": ["polish"]}, "E003", "polish"),
        ({"TEXT_ENCODINGS": "cp1250"}, "E002", "a list of strings"),
        ({"TEXT_ENCODINGS": [1250]}, "E002", "a list of strings"),
        ({"TEXT_ENCODINGS": ["cp1252", "polish"]}, "E003", "'polish'"),
        ({"TENANT_RESOLVER": "no.such"}, "E004", "No module named"),
        ({"DEFAULT_MODEL": "opnai:gpt-5"}, "E005", "Did you mean 'openai'?"),
        ({"HEARTBEAT_INTERVAL": 20}, "E006", "at least twice"),
        ({"DEFAULT_MODEL": ""}, "W003", "DEFAULT_MODEL"),
    ],
)
def test_a_mistake_has_a_number_and_a_hint(configure, values, check, hint):
    configure(**values)
    assert hint in found()[f"agentkit.{check}"]


def test_celery_with_no_broker_is_warned_of(settings, monkeypatch):
    monkeypatch.delenv("CELERY_BROKER_URL", raising=False)
    settings.CELERY_BROKER_URL = None
    assert celery_app.conf.broker_url is None
    assert "CELERY_BROKER_URL" in found()["agentkit.W001"]


@pytest.mark.skipif(connection.vendor != "sqlite", reason="about SQLite")
def test_sqlite_options_that_will_lock_are_warned_of(monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "OPTIONS", {})
    assert "IMMEDIATE" in found()["agentkit.W002"]


@pytest.mark.parametrize(
    ("app", "reason"),
    [
        ("tests.project.desk", "other tenants' users of the same id"),
        ("agentkit", "in one schema"),
        ("agentkit.apps.AgentkitConfig", "in one schema"),
    ],
)
def test_users_or_agentkit_in_each_tenants_schema_are_refused(settings, app, reason):
    settings.TENANT_MODEL = "customers.Customer"
    settings.TENANT_APPS = ["django.contrib.auth"]  # the user model is not this app's
    assert found() == {}

    settings.TENANT_APPS = [app]
    assert reason in found()["agentkit.E007"]


def test_users_in_the_schemas_of_one_type_of_tenant_are_refused(settings):
    settings.TENANT_MODEL = "customers.Customer"
    settings.HAS_MULTI_TYPE_TENANTS = True
    settings.PUBLIC_SCHEMA_NAME = "shared"
    shared = {"shared": {"APPS": ["agentkit", "tests.project.desk"]}}
    settings.TENANT_TYPES = {**shared, "shop": {"APPS": []}}
    assert found() == {}

    settings.TENANT_TYPES = {**shared, "shop": {"APPS": ["tests.project.desk"]}}
    assert 'TENANT_TYPES["shop"]["APPS"]' in found()["agentkit.E007"]


@pytest.mark.parametrize(
    "entry", [{"TIMEOUT": "30"}, {"STREAM": "False"}, {"API_KEY": b"SECRET"}, {"HEADERS": {"X-Key": ["SECRET"]}}]
)
def test_a_providers_value_of_the_wrong_type_is_warned_of_and_not_quoted(configure, model, entry):
    configure(PROVIDERS={"fake": {"BASE_URL": model.url, **entry}})
    assert list(found()) == ["agentkit.W008"]
    assert f'as its "{next(iter(entry))}"' in found()["agentkit.W008"]
    assert "SECRET" not in found()["agentkit.W008"]


@pytest.mark.parametrize("entry", [{"PROTOCOL": None}, {"QUIRKS": None}, {"QUIRKS": [["no-pdf"]]}])
def test_a_protocol_or_quirks_that_cannot_be_read_are_an_error_and_not_a_crash(configure, entry):
    configure(PROVIDERS={"openai": entry}, DEFAULT_MODEL="openai:m")
    assert 'AGENTKIT["PROVIDERS"]["openai"]' in found()["agentkit.E003"]
