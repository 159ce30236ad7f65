"""The example project's tests use these helpers under TestCase. Here they are under pytest, and failing."""

import unittest

import pytest
from asgiref.sync import async_to_sync

import agentkit
from agentkit import testing, tool
from agentkit.definitions import registry
from agentkit.exceptions import ModelError
from agentkit.testing import ScriptedModel, call
from tests.project.desk.models import Effect
from tests.support.helpers import fresh, in_thread, queued, statuses


def test_a_script_needs_no_key_broker_or_network_and_records_its_prompts(agent, model):
    agent(model="openai:gpt-5-mini", instructions="Be brief.", output=dict[str, int])
    with ScriptedModel(ModelError("busy", transient=True, retry_after=600), {"n": 1}) as script:
        turn = agentkit.send(agentkit.start("bot"), "hi")
        testing.run_queued()
    assert testing.assert_completed(turn).output_data == {"n": 1}
    assert model.prompts == []
    assert queued() == []
    assert script.prompts[1].model == "openai:gpt-5-mini"
    assert script.prompts[1].messages == [("user", "hi")]


@pytest.mark.parametrize(
    ("effect", "status", "effects"),
    [("external", "interrupted", 2), ("idempotent", "completed", 3), ("atomic", "completed", 2)],
)
def test_crashing_at_a_step_and_recovering(effect, status, effects):
    with ScriptedModel([call("read"), call(effect, note="x")], then="ok"):
        turn = agentkit.send(agentkit.start("worker"), "hi")
        testing.crash(at_step=2)
        assert statuses(turn) == ["completed", "running"]
        testing.recover()
    assert statuses(testing.assert_completed(turn)) == ["completed", status]
    assert Effect.objects.count() == effects


def test_failed_assertions_show_what_happened_instead(agent):
    with ScriptedModel(call("bug"), "Sorry."):
        turn = agentkit.run(agent(tool(lambda: 1 / 0, name="bug")), "hi")
    for check in (
        lambda: testing.assert_called(turn, "bug"),
        lambda: testing.assert_not_called(turn, "bug"),
        lambda: testing.assert_completed(turn, "Fixed"),
        lambda: testing.approve_as(None, turn),
    ):
        with pytest.raises(AssertionError, match=r"(?s)calls bug.*Sorry.*ZeroDivisionError"):
            check()
    with pytest.raises(AssertionError, match="no step 1"):
        testing.crash(at_step=1)


def test_a_script_that_runs_out_and_a_real_request_are_errors_in_the_test(model):
    with ScriptedModel(), pytest.raises(BaseException, match="no step for request 1"):
        agentkit.run("bot", "hi")
    with testing.forbid_real_models(), pytest.raises(BaseException, match="tried to call a real model"):
        agentkit.run("bot", "hi")
    assert model.prompts == []


def test_forbidding_real_models_covers_a_test_cases_set_up_and_the_broker(model):
    refused = []

    def attempt(*_):
        agentkit.send(agentkit.start("bot"), "hi")
        with pytest.raises(BaseException, match="real model") as caught:
            agentkit.run("bot", "hi")
        refused.append(caught)

    class Case(unittest.TestCase):
        setUpClass = classmethod(attempt)
        setUp = attempt
        test_it = attempt

    assert (
        unittest.TestSuite([testing.forbid_real_models()(Case)("test_it")]).run(unittest.TestResult()).wasSuccessful()
    )
    testing.forbid_real_models()(attempt)()
    assert len(refused) == 4
    assert model.prompts == []
    assert queued() == []
    assert agentkit.run("bot", "hi").status == "completed"


def test_forbidding_real_models_covers_async_tests_and_the_methods_of_a_plain_class(model):
    @testing.forbid_real_models()
    async def async_test():
        await agentkit.arun("bot", "hi")

    @testing.forbid_real_models()
    class Tests:
        def test_it(self):
            agentkit.run("bot", "hi")

    for test in (async_to_sync(async_test), Tests().test_it):
        with pytest.raises(BaseException, match="tried to call a real model"):
            test()
    assert model.prompts == []


def test_forbidding_real_models_covers_static_and_class_methods_and_inherited_ones():
    class Base:
        @staticmethod
        def test_static():
            agentkit.run("bot", "hi")

    @testing.forbid_real_models()
    class Tests(Base):
        @classmethod
        def test_of_class(cls):
            agentkit.run("bot", "hi")

    for test in (Tests().test_static, Tests().test_of_class):
        with pytest.raises(BaseException, match="tried to call a real model"):
            test()


def test_the_innermost_script_answers_on_every_thread_and_the_outer_one_goes_on_after_it():
    with ScriptedModel("Outer."):
        with ScriptedModel("Inner."):
            assert in_thread(lambda: agentkit.run("bot", "hi")).result(30).output_text == "Inner."
        assert agentkit.run("bot", "hi").output_text == "Outer."


def test_assertions_name_other_arguments_and_a_misspelt_tool():
    with ScriptedModel(call("read", note="60"), "ok"):
        turn = agentkit.run("worker", "hi")
    with pytest.raises(AssertionError, match=r"once with .'note': 60., but it ran with .'note': '60'"):
        testing.assert_called(turn, "read", note=60)
    with pytest.raises(AssertionError, match="Did you mean 'refund'"):
        testing.assert_not_called(turn, "refnud")
    testing.assert_not_called(turn, "refund")


def test_fast_forward_uses_up_the_wait_for_a_worker_that_knows_the_agent(configure):
    configure(DEPLOY_GRACE=300)
    turn = agentkit.send(agentkit.start("bot"), "hi")
    del registry.agents["bot"]
    testing.fast_forward(200)
    assert fresh(turn).status == "waiting"
    testing.fast_forward(101)
    assert fresh(turn).error["code"] == "unknown_agent"
