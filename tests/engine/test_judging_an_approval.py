"""What an approver is shown, and what they may change."""

import threading
from decimal import Decimal
from typing import Annotated

import pytest
from asgiref.sync import async_to_sync
from django.db import transaction
from pydantic import Field

import agentkit
from agentkit import Approval, ToolError, signals, testing, tool
from agentkit.exceptions import ConfigurationError, Conflict, InvalidInput, NotAllowed
from agentkit.models import ToolExecution
from tests.conftest import person
from tests.project.desk.models import Effect
from tests.support.helpers import assert_sound, at_every_commit, drain, fresh, statuses
from tests.support.provider import call

hooks = []


def refund(number: str, amount: Annotated[Decimal, Field(gt=0)] = Decimal(5)):
    paid = sum(Decimal(each.note) for each in Effect.objects.all())
    Effect.objects.create(key=number, note=str(amount))
    transaction.on_commit(lambda: hooks.append(amount))
    if paid + amount > 500:
        raise ToolError(f"Only {500 - paid} is left.")
    return f"Refunded {amount}, which leaves {500 - paid - amount}."


def sentence(ctx, number, amount):
    return f"Refund {amount} of {number} to {ctx.user}."


def refund_tool(function=refund, options=None, **rule):
    approval = Approval(**{"permission": "desk.approve", **rule})
    return tool(function, name="refund", **{"effect": "atomic", "approval": approval, **(options or {})})


@pytest.fixture
def ask(agent, model, chat):
    hooks.clear()

    def ask(arguments=None, *args, **rule):
        agent(refund_tool(*args, **rule))
        arguments = {"number": "A1", "amount": 400} if arguments is None else arguments
        model.works_through(call("refund", **arguments), lambda prompt: prompt.results[0])
        return agentkit.run(chat, "Refund.").tool_executions.get()

    return ask


def answer_of(execution):
    drain()
    assert_sound()
    return fresh(execution.turn).output_text


@pytest.mark.parametrize("options", [{}, {"timeout": 30}])
def test_the_approver_gets_a_sentence_and_a_preview_that_has_left_nothing(ask, staff, options):
    execution = ask(options=options, summary=sentence, preview=True)
    assert execution.summary == "Refund 400 of A1 to owner."
    assert execution.preview == "Refunded 400, which leaves 100."
    assert execution.started_at is None
    assert not Effect.objects.exists()
    assert hooks == []

    agentkit.approve(execution, by=staff)
    assert answer_of(execution) == execution.preview
    assert Effect.objects.count() == 1
    assert hooks == [400]


@pytest.mark.parametrize("background", [False, True])
def test_nobody_is_asked_about_a_call_whose_preview_fails(ask, background):
    asked = []
    signals.approval_requested.connect(receiver := lambda **_: asked.append(1))
    execution = ask({"number": "A1", "amount": 999}, options={"background": background}, preview=True)
    signals.approval_requested.disconnect(receiver)
    assert answer_of(execution) == "Error: Only 500 is left."
    assert asked == []
    assert not Effect.objects.exists()
    assert hooks == []


def test_a_preview_checks_the_owners_permission_first(ask):
    assert ask(options={"permission": "desk.approve"}, preview=True).error["code"] == "permission_denied"


def test_a_preview_that_hangs_is_given_up_on(ask):
    release = threading.Event()
    execution = ask({}, lambda: release.wait(30), options={"timeout": 0.05}, preview=True)
    release.set()
    assert execution.error["code"] == "timeout"


def test_a_call_that_needs_no_approval_is_not_previewed(ask):
    runs = []
    execution = ask({}, lambda: runs.append(1), preview=True, when=lambda ctx: ctx.user.is_staff)
    assert execution.status == "completed"
    assert runs == [1]


def test_a_preview_comes_after_the_calls_that_run_ahead_of_it(agent, model, chat):
    agent(refund_tool(preview=True), tool(refund, name="free", effect="atomic"))
    model.will([call("free", number="A1", amount=100), call("refund", number="A1"), call("refund", number="A2")])
    turn = agentkit.run(chat, "Refund.")
    assert [each.preview for each in turn.tool_executions.all()[1:]] == ["Refunded 5, which leaves 395."] * 2


def test_a_read_whose_summary_has_yet_to_be_written_does_not_run_beside_another(agent, model, chat):
    secret = tool(lambda: "secret", name="secret", effect="read", approval=Approval(summary=lambda: "May it?"))
    agent(tool(lambda: 1, name="look", effect="read"), secret)
    model.will([call("look"), call("secret")])
    assert statuses(agentkit.run(chat, "Look.")) == ["completed", "awaiting_approval"]


def test_a_summary_that_raises_fails_the_call(ask):
    execution = ask(summary=lambda: 1 / 0)
    assert execution.status == "failed"
    assert "ZeroDivisionError" in execution.error_detail


def test_a_preview_that_changes_its_arguments_changes_nobody_elses(ask):
    def empty(orders: list[str]):
        orders.clear()

    assert ask({"orders": ["a", "b"]}, empty, preview=True, summary=lambda orders: len(orders)).summary == "2"


def test_a_rule_that_adds_up_is_asked_again_after_each_call_of_a_reply(agent, model, chat):
    def is_over(ctx, amount):
        return sum(Decimal(each.note) for each in Effect.objects.all()) + amount > 100

    agent(refund_tool(when=is_over))
    model.will([call("refund", number=number, amount=40) for number in "abcd"])
    assert statuses(agentkit.run(chat, "Refund.")) == ["completed"] * 2 + ["awaiting_approval"] * 2


def test_an_argument_named_ctx_is_still_given_to_when(ask):
    def search(ctx: str): ...

    assert ask({"ctx": "all"}, search, when=lambda ctx: ctx == "all").status == "awaiting_approval"


@pytest.mark.parametrize("fault", ["crash-before", "crash-after", "drop-before", "drop-after"])
def test_a_preview_leaves_nothing_and_asks_once_whichever_commit_fails(agent, model, fault):
    agent(tool(lambda: 1, name="look"), refund_tool(preview=True))
    model.works_through(call("look"), call("refund", number="A1"))
    for turn in at_every_commit(lambda: agentkit.send(agentkit.start("bot"), "Refund."), fault):
        assert turn.tool_executions.last().preview == "Refunded 5, which leaves 495."
        assert sum("approval" in entry for entry in turn.timeline) == 1
        assert not Effect.objects.exists()


def test_an_edit_is_what_runs_and_both_versions_are_kept_and_the_model_is_told(ask, staff):
    execution = ask(editable=["amount"])
    testing.approve_as(staff, execution.turn, arguments={"number": "A1", "amount": "40"})
    told = '[The approver changed the arguments to {"number":"A1","amount":"40"}.]\nRefunded 40, which leaves 460.'
    assert answer_of(execution) == told
    execution = testing.assert_called(execution.turn, "refund", amount="40")
    assert execution.arguments == {"number": "A1", "amount": 400}
    assert execution.arguments_before_edit == {"number": "A1", "amount": "400"}
    assert execution.validated_arguments == {"number": "A1", "amount": "40"}


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"number": "B2"}, "'number' can't be edited"),
        ({"colour": "red"}, "'colour' can't be edited"),
        ({"amount": -1}, "amount: Input should be greater than 0"),
        ({"amount": "NaN"}, "amount"),
        ([1], "must be an object"),
    ],
)
def test_a_bad_edit_is_refused_and_the_call_goes_on_waiting(ask, staff, arguments, reason):
    execution = ask(editable=["amount"])
    with pytest.raises(InvalidInput, match=reason):
        agentkit.approve(execution, by=staff, arguments=arguments)
    assert fresh(execution).status == "awaiting_approval"


@pytest.mark.parametrize("amount", [400, "400", 400.0])
def test_the_same_value_again_is_no_edit(ask, staff, amount):
    assert agentkit.approve(ask(editable=["amount"]), by=staff, arguments={"amount": amount}).edited_arguments is None


def test_only_an_approver_edits_and_only_once(ask, owner, staff):
    execution = ask(editable=["amount"])
    with pytest.raises(NotAllowed):
        agentkit.approve(execution, by=owner, arguments={"amount": 500})
    agentkit.approve(execution, by=staff, arguments={"amount": 1})
    with pytest.raises(Conflict):
        agentkit.approve(execution, by=staff, arguments={"amount": 2})
    assert "Refunded 1," in answer_of(execution)


def test_an_edit_keeps_a_default_that_a_deploy_has_since_changed(ask, agent, staff):
    execution = ask({"number": "A1"}, editable=["number"])

    def newer(number: str, amount: Decimal = Decimal(500)):
        return f"{amount} of {number}"

    agent(refund_tool(newer, editable=["number"]))
    agentkit.approve(execution, by=staff, arguments={"number": "B2"})
    assert answer_of(execution).endswith("5 of B2")


def test_an_aliased_argument_is_edited_under_the_name_that_is_shown(ask, staff):
    def mail(from_: Annotated[str, Field(alias="from")]):
        return from_

    execution = ask({"from": "a"}, mail, editable=["from_"])
    agentkit.approve(execution, by=staff, arguments={"from": "b"})
    assert answer_of(execution).endswith("\nb")


@pytest.mark.parametrize("effect", ["external", "atomic"])
def test_an_edit_that_comes_while_the_worker_holds_the_call_is_what_runs(agent, model, chat, staff, effect):
    @tool(effect=effect)
    def meanwhile():
        agentkit.approve(ToolExecution.objects.get(tool_name="refund"), by=staff, arguments={"amount": 40})

    agent(meanwhile, refund_tool(editable=["amount"]))
    model.will([call("meanwhile"), call("refund", number="A1", amount=400)])
    assert agentkit.run(chat, "Refund.").status == "completed"
    assert Effect.objects.get().note == "40"


def test_after_an_edited_call_is_interrupted_the_models_own_version_is_refused_too(ask, model, staff):
    execution = ask(options={"effect": "external"}, editable=["amount"])
    testing.approve_as(staff, execution.turn, arguments={"amount": 40}, run=False)
    model.will(call("refund", number="A1", amount=400), call("refund", number="A1", amount=40))
    testing.crash(at_step=1)
    testing.recover()
    assert statuses(execution.turn) == ["interrupted", "failed", "failed"]


def test_may_decide_says_whom_to_notify(ask, owner, staff):
    people = [owner, staff, person("gone", "approve", is_active=False), person("other"), None]
    execution = ask(options={"background": True})
    assert [each for each in people if agentkit.may_decide(each, execution)] == [staff]
    assert [each for each in people if async_to_sync(agentkit.amay_decide)(each, execution)] == [staff]
    assert not agentkit.may_decide(owner, ask(when=lambda: False))


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"preview": True, "options": {"effect": "external"}}, 'only with effect="atomic"'),
        ({"editable": ["amont"]}, "`editable`. Did you mean 'amount'"),
        ({"editable": "amount"}, "must be a list"),
        ({"summary": lambda total: ""}, "no argument 'total' for its Approval's `summary`"),
        ({"summary": "Refund?"}, "must be a function"),
    ],
)
def test_a_mistake_is_refused_at_start_up(rule, reason):
    with pytest.raises(ConfigurationError, match=reason):
        refund_tool(**rule)
