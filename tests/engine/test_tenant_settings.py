import logging
from decimal import Decimal

import pytest
from django.core.checks import run_checks
from django.db import OperationalError, connection, transaction

import agentkit
from agentkit import ToolContext, groups, reasoning, tool
from agentkit.exceptions import LimitExceeded
from agentkit.models import ModelCall, Turn
from agentkit.testing import ScriptedModel
from tests.project import hooks
from tests.support.helpers import FAULTS, at_every_commit, drain, everything_stored, fresh, send_for
from tests.support.provider import Raw, call

PLATFORM_KEY = "sk-platform-0123456789"
KEY = "sk-north-0123456789abc"


@pytest.fixture(autouse=True)
def platform(model, configure, tenants):
    configure(PROVIDERS=model.settings(API_KEY=PLATFORM_KEY, HEADERS={"X-Platform": "p"}))


def with_key(key, **more):
    return {"PROVIDERS": {"fake": {"API_KEY": key}}, **more}


def sent_with(model):
    return [
        (each.body["model"], each.headers.get("authorization", "").removeprefix("Bearer ")) for each in model.prompts
    ]


def test_each_tenant_uses_its_own_model_and_key_and_a_change_applies_to_the_next_turn(model, tenants):
    tenants["north"] = with_key(KEY, DEFAULT_MODEL="fake:own")
    turns = [agentkit.run("bot", "hi", tenant=tenant) for tenant in ("north", "south", "")]
    tenants["north"] = with_key("new")
    agentkit.run(turns[0].conversation, "again")

    assert sent_with(model) == [("own", KEY), ("m", PLATFORM_KEY), ("m", PLATFORM_KEY), ("m", "new")]
    assert [turn.model for turn in turns] == ["fake:own", "fake:m", "fake:m"]
    assert KEY not in everything_stored()


def test_children_groups_summaries_reasoning_steps_and_outcome_turns_use_them_too(agent, model, tenants, configure):
    configure(DEFAULT_MODEL="")
    tenants["north"] = with_key(KEY, DEFAULT_MODEL="fake:own")
    condense = tool(lambda: reasoning.compress_history("Long."), name="condense", effect="read")
    later = tool(lambda: reasoning.compress_history("Long."), name="later", effect="read", background=True)
    agent(condense, later, sub_agents=[agent(name="child")])
    model.will([call("child", task="Do."), call("condense"), call("later")])
    send_for("north")
    drain()
    reasoning.compress_history("On its own.", tenant="north")
    agentkit.run(
        groups.create(["child"], manager_config={"manager_type": "round_robin"}, tenant="north"), "hi", tenant="north"
    )
    long = agentkit.start(agent(name="brief", context_window=1000), tenant="north")
    for _ in range(6):
        agentkit.add_message(long, "word " * 150)
    agentkit.run(long, "hi")

    assert set(Turn.objects.values_list("status", flat=True)) == {"completed"}
    assert Turn.objects.filter(options__has_key="outcome_of").exists()
    assert ModelCall.objects.filter(summary__isnull=False).exists()
    assert ModelCall.objects.filter(agent_name="agentkit-compress_history").count() == 3
    assert ModelCall.objects.filter(agent_name="child").count() == 2
    assert set(sent_with(model)) == {("own", KEY)}


def test_a_model_that_is_named_outranks_the_tenants_default_and_a_child_inherits_when_there_is_none(
    agent, model, tenants, configure
):
    tenants["north"] = {"DEFAULT_MODEL": "fake:own"}
    agentkit.run(agent(name="named", model="fake:agents"), "hi", tenant="north")
    agentkit.run("bot", "hi", tenant="north", model="fake:sent")
    configure(DEFAULT_MODEL="")
    model.will(call("bot", task="Do."))
    agentkit.run(agent(name="boss", model="fake:bosss", sub_agents=[agent()]), "hi", tenant="south")

    assert [name for name, _ in sent_with(model)] == ["agents", "sent", "bosss", "bosss", "bosss"]
    assert "has no model" in agentkit.run("bot", "hi", tenant="south").error["message"]


def test_a_tool_that_runs_a_turn_for_another_tenant_mixes_up_no_keys(agent, model, tenants):
    tenants.update(north=with_key(KEY), south=with_key("south"))
    agent(tool(lambda: agentkit.run("bot", "inner", tenant="south").status, name="ask", effect="read"))
    model.will(call("ask"))
    agentkit.run("bot", "hi", tenant="north")
    assert [key for _, key in sent_with(model)] == [KEY, "south", KEY]


@pytest.mark.parametrize("alias", ["fake", "groq"])
def test_a_tenants_own_address_gets_nothing_of_the_platforms(model, tenants, monkeypatch, alias):
    monkeypatch.setenv("GROQ_API_KEY", PLATFORM_KEY)
    tenants["north"] = {"DEFAULT_MODEL": f"{alias}:m", "PROVIDERS": {alias: {"BASE_URL": f"{model.url}/own"}}}
    assert agentkit.run("bot", "hi", tenant="north").status == "completed"
    (prompt,) = model.prompts
    assert prompt.path.startswith("/v1/own/")
    assert prompt.headers.keys().isdisjoint({"authorization", "x-platform"})


@pytest.mark.parametrize("blank", ["", " ", None])
def test_a_blank_key_is_not_a_way_to_the_platforms(model, tenants, blank):
    tenants["north"] = {"PROVIDERS": {"fake": {"API_KEY": blank, "BASE_URL": blank}}}
    turn = agentkit.run("bot", "hi", tenant="north")
    assert turn.error == {"code": "misconfigured", "message": "The tenant's API key for provider 'fake' is blank."}
    assert model.prompts == []


def test_a_key_that_is_a_function_is_asked_for_each_request_inside_the_turns_context(agent, model, tenants, configure):
    configure(TURN_CONTEXT="tests.project.hooks.enter_tenant")
    numbers = iter("12")
    tenants["north"] = lambda: with_key(
        lambda: f"{hooks.entered.tenant}-{next(numbers)}", DEFAULT_MODEL=f"fake:{hooks.entered.tenant}"
    )
    agent(tool(lambda: "A", name="a"))
    model.will(call("a"))
    agentkit.run("bot", "hi", tenant="north")
    assert sent_with(model) == [("north", "north-1"), ("north", "north-2")]


def raising():
    raise ValueError(f"Can't decrypt {KEY}")


@pytest.mark.parametrize(
    ("own", "cause"),
    [
        (raising, "TENANT_SETTINGS raised ValueError"),
        (with_key(raising), "The API_KEY function of provider 'fake' raised ValueError"),
        (with_key(lambda: None), "must return the key"),
        (with_key(KEY.encode()), 'needs text or a function as its "API_KEY"'),
        (with_key(f"{KEY}é"), "a character that no header can carry"),
        (None, "must return a dictionary, not NoneType"),
        (KEY, "must return a dictionary, not str"),
        ({"PROVIDER": {}}, "Did you mean 'PROVIDERS'?"),
        ({"PROVIDERS": {"fake": KEY}}, "PROVIDERS must have a dictionary under each name"),
        ({"PROVIDERS": {"fake": {"APIKEY": KEY}}}, "Did you mean 'API_KEY'?"),
        ({"PROVIDERS": {"fake": {"HEADERS": {"X-Key": f"{KEY}\n"}}}}, '"HEADERS"'),
        ({"PROVIDERS": {"fake": {"BASE_URL": KEY}}}, "begins with http://"),
        ({"PROVIDERS": {"fake": {"TIMEOUT": "5"}}}, 'a positive number as its "TIMEOUT"'),
        ({"PROVIDERS": {"mine": {"API_KEY": KEY}}}, 'The tenant\'s PROVIDERS["mine"] is none of the platform'),
        ({"DEFAULT_MODEL": KEY}, 'DEFAULT_MODEL must be in the form "provider:name"'),
        ({"DEFAULT_MODEL": "fake:\0"}, "DEFAULT_MODEL must be in the form"),
        ({"DEFAULT_MODEL": "nowhere:m"}, "There is no provider 'nowhere'"),
        ({"PRICES": {"fake:m": {"input": "free"}}}, 'The tenant\'s PRICES["fake:m"] must be like'),
        ({"SPENDING_CAPS": [{"LIMIT": 5}]}, "The tenant's SPENDING_CAPS must each be like"),
        ({"MAX_RUNNING_TURNS": 0}, "at least 1"),
        ({"MAX_RUNNING_TURNS": True}, "a whole number or None, not bool"),
    ],
)
def test_settings_that_cant_be_used_fail_only_that_tenants_turn_and_show_no_key(model, tenants, caplog, own, cause):
    caplog.set_level(logging.DEBUG)
    tenants["north"] = own
    failed, other = send_for("north"), send_for("south")
    drain()

    assert fresh(failed).error["code"] == "misconfigured"
    assert cause in fresh(failed).error["message"]
    assert fresh(other).status == "completed"
    assert len(model.prompts) == 1
    assert KEY not in everything_stored() + caplog.text


def test_staff_see_where_the_lookup_raised_and_can_retry_once_it_is_mended(tenants):
    tenants["north"] = raising
    turn = agentkit.run("bot", "hi", tenant="north")
    assert "in raising" in turn.error_detail
    tenants["north"] = {}
    agentkit.retry(turn)
    drain()
    assert fresh(turn).status == "completed"


def test_a_query_that_fails_in_the_lookup_leaves_the_senders_transaction_whole(tenants):
    tenants["north"] = lambda: connection.cursor().execute("SELECT * FROM no_such_table")
    with transaction.atomic():
        turn = send_for("north")
    assert fresh(turn).status == "pending"


def test_a_background_call_is_looked_up_in_the_context_of_the_turn_that_made_it(agent, model, configure):
    configure(TURN_CONTEXT="tests.project.hooks.enter_shop_in_metadata")

    def shop(ctx: ToolContext):
        return hooks.entered.tenant

    agent(tool(shop, background=True))
    model.will(call("shop"))
    turn = send_for("north", metadata={"shop": "harbour"})
    drain()
    assert turn.tool_executions.get().result == "harbour"


def cap(per, limit):
    return [{"PER": per, "PERIOD": "day", "LIMIT": limit}]


def test_prices_are_merged_and_caps_are_replaced(tenants, configure):
    dollar_a_token = {"input": 10**6, "output": 10**6}
    configure(PRICES={"fake:m": dollar_a_token, "fake:other": dollar_a_token}, SPENDING_CAPS=cap("tenant", 1))
    tenants["north"] = {"PRICES": {"fake:m": {"input": 1, "output": 1}}, "SPENDING_CAPS": []}

    assert agentkit.run("bot", "hi", tenant="north").cost == Decimal("0.000015")
    assert agentkit.run("bot", "hi", tenant="north", model="fake:other").cost == 15
    with pytest.raises(LimitExceeded):
        send_for("south")


def test_a_tenants_cap_on_an_owner_counts_only_what_is_spent_with_it_and_refuses_at_once(
    agent, tenants, configure, owner
):
    configure(PRICES={"fake:m": {"input": 0, "output": 10**6}})
    agent(model_settings={"max_tokens": 5})
    tenants.update(north={"SPENDING_CAPS": cap("owner", 5)}, south={"SPENDING_CAPS": cap("owner", 5)})
    assert [agentkit.run("bot", "hi", owner=owner, tenant=each).cost for each in ("north", "south")] == [5, 5]
    with pytest.raises(LimitExceeded, match=r"\$5 a day"):
        send_for("north", owner=owner)


def test_a_refused_key_falls_back_as_the_platforms_would(agent, model, tenants):
    tenants["north"] = with_key(KEY)
    agent(fallback_models=["chat:spare"])
    model.will(Raw(401, {"error": {"message": f"Incorrect API key provided: {KEY}"}}))
    agentkit.run("bot", "hi", tenant="north")
    assert sent_with(model) == [("m", KEY), ("spare", PLATFORM_KEY)]
    assert KEY not in everything_stored()


def test_a_test_can_see_whose_provider_a_request_would_use(tenants):
    tenants["north"] = with_key(KEY)
    with ScriptedModel(then="ok") as scripted:
        for tenant in ("north", "south"):
            agentkit.run("bot", "hi", tenant=tenant)
    assert [prompt.own_provider for prompt in scripted.prompts] == [{"API_KEY": KEY}, {}]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_any_commit_changes_neither_model_nor_key_and_frees_the_limit(agent, model, tenants, fault):
    tenants["north"] = with_key(KEY, DEFAULT_MODEL="fake:own", MAX_RUNNING_TURNS=1)
    a = tool(lambda: "A", name="a", effect="read")
    agent(tools=lambda ctx: [a])
    model.works_through(call("a"), "Done.")
    for _ in at_every_commit(lambda: [send_for("north"), send_for("north")][0], fault):
        assert list(Turn.objects.values_list("status", "model", "line")) == [("completed", "fake:own", None)] * 2
    assert set(sent_with(model)) == {("own", KEY)}


def test_a_provider_that_only_tenants_could_have_is_a_warning_and_an_agent_needs_no_model(agent, configure):
    configure(DEFAULT_MODEL="")
    agent(name="theirs", model="own:m")
    agent(name="chosen", model=lambda ctx: "own:m")
    assert [each.id for each in run_checks(tags=["agentkit"])] == ["agentkit.W006"]
    configure(MAX_RUNNING_TURNS=0)
    assert [each.id for each in run_checks(tags=["agentkit"])] == ["agentkit.E002"]


def test_a_database_error_in_the_lookup_logs_no_key(tenants, caplog):
    errors = [OperationalError(f"Incorrect string value: '{KEY}' for column 'token'")]

    def key():
        if errors:
            raise errors.pop()
        return KEY

    tenants["north"] = {"PROVIDERS": {"fake": {"API_KEY": key}}}
    agentkit.run("bot", "hi", tenant="north")
    assert KEY not in caplog.text


def test_a_tenants_key_is_not_replaced_by_a_header_of_the_platforms(model, tenants, configure):
    configure(PROVIDERS=model.settings(HEADERS={"AUTHORIZATION": "Bearer platform", "api-key": "for-a-gateway"}))
    tenants["north"] = with_key(KEY)
    for tenant in ("north", "south"):
        agentkit.run("bot", "hi", tenant=tenant)
    assert sent_with(model) == [("m", KEY), ("m", "platform")]
    assert model.prompts[0].headers["api-key"] == "for-a-gateway"


def test_a_misspelt_provider_gets_a_suggestion(tenants):
    tenants["north"] = {"PROVIDERS": {"OpenAI": {"API_KEY": KEY}}}
    assert "Did you mean 'openai'?" in agentkit.run("bot", "hi", tenant="north").error["message"]


def test_send_refuses_a_turn_whose_cap_has_no_room_for_one_reply_of_the_tenants_model(tenants):
    caps = [{"PER": "tenant", "PERIOD": "day", "LIMIT": "0.001"}]
    prices = {"fake:own": {"input": "1", "output": "10"}}
    tenants["north"] = {"DEFAULT_MODEL": "fake:own", "PRICES": prices, "SPENDING_CAPS": caps}
    with pytest.raises(LimitExceeded):
        send_for("north")
