"""An approval is for exactly what runs, whatever is deployed while it waits."""

import uuid
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any

import pytest
from django.test import Client
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr

import agentkit
from agentkit import Approval, reasoning, signals, tool
from agentkit.exceptions import NotAllowed
from agentkit.models import Decision, ToolExecution
from tests.conftest import client_of, person
from tests.support.helpers import drain, everything_stored, fresh
from tests.support.provider import call

STAFF = Approval(permission="desk.approve")
OWNER = Approval()


@pytest.fixture
def paid():
    return []


@pytest.fixture
def deploy(agent, paid):
    """Registers a tool "refund" with one parameter, `amount`, or with the given function."""

    def deploy(hint=int, *default, function=None, approval=STAFF, **options):
        def refund(number: str, amount: hint):
            paid.append(amount)

        refund.__defaults__ = default
        return agent(tool(function or refund, name="refund", approval=approval, **options))

    return deploy


@pytest.fixture
def ask(model, chat):
    def ask(**arguments):
        model.will(call("refund", number="A1", **arguments))
        return agentkit.run(chat, "Refund my red shoes").tool_executions.get()

    return ask


def approved(execution, by):
    agentkit.approve(execution, by=by)
    drain()
    return fresh(execution)


class Line(BaseModel):
    price: float
    count: int = Field(1, alias="howMany")


@dataclass
class Fee:
    price: float


def test_the_approver_sees_the_default_and_it_runs_though_a_deploy_changes_it(deploy, ask, staff, paid):
    deploy(int, 5)
    execution = ask()
    deploy(int, 500)

    (shown,) = client_of(staff).get("/api/approvals/").json()["results"]
    browser = Client()
    browser.force_login(staff)

    assert shown["arguments"] == {"number": "A1"}
    assert shown["validated_arguments"] == {"number": "A1", "amount": 5}
    assert "&quot;amount&quot;: 5\n" in browser.get("/admin/agentkit/approvalspage/").text
    assert approved(execution, staff).status == "completed"
    assert paid == [5]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ((Decimal, Decimal("5.10")), (Decimal, Decimal(500)), Decimal("5.10")),
        ((float, 5.0), (Decimal, Decimal(500)), Decimal(5)),
        ((int, 5), (int,), 5),
        ((dict, {}), (dict, {"goodwill": 500}), {}),
        ((Annotated[int, Field(alias="sum")], 5), (Annotated[int, Field(alias="sum")], 500), 5),
        ((int | None, None), (int | None, 500), None),
        ((date, date(2026, 1, 2)), (date, date(2030, 1, 1)), date(2026, 1, 2)),
        ((frozenset[str], frozenset("abcdef")), (frozenset[str], frozenset()), frozenset("abcdef")),
        ((Line, Line(price=5, howMany=2)), (Line, Line(price=500)), Line(price=5, howMany=2)),
        ((list[Fee], [Fee(5)]), (list[Fee], []), [Fee(5)]),
    ],
)
def test_a_default_of_any_type_is_kept(deploy, ask, staff, paid, before, after, expected):
    deploy(*before)
    execution = ask()
    deploy(*after)
    approved(execution, staff)
    assert paid == [expected]


def test_a_default_inside_a_model_is_kept(deploy, ask, staff, paid):
    class NewLine(Line):
        count: int = Field(100, alias="howMany")
        note: str = "new"

    deploy(Line)
    execution = ask(amount={"price": "5"})
    deploy(NewLine)
    assert approved(execution, staff).validated_arguments["amount"] == {"price": 5.0, "howMany": 1}
    assert paid == [NewLine(price=5, howMany=1)]


def test_a_default_that_is_made_afresh_runs_as_it_was_shown(deploy, ask, staff, paid):
    deploy(Annotated[uuid.UUID, Field(default_factory=uuid.uuid4)])
    execution = approved(ask(), staff)
    assert paid == [uuid.UUID(execution.validated_arguments["amount"])]


def test_a_validator_that_converts_is_applied_once(deploy, ask, staff, paid):
    deploy(Annotated[int, AfterValidator(lambda dollars: dollars * 100)])
    assert approved(ask(amount=5), staff).validated_arguments["amount"] == 500
    assert paid == [500]


def test_values_that_have_no_json_form_are_shown_and_run(deploy, ask, staff, paid):
    deploy(Annotated[str, AfterValidator(lambda name: type(staff).objects.get(username=name))])
    assert approved(ask(amount="staff"), staff).validated_arguments["amount"] == f"<desk.Person {staff.pk}>"
    assert paid == [staff]


def test_a_secret_default_is_not_stored(deploy, ask, staff, paid):
    deploy(SecretStr, SecretStr("hunter2"))
    assert approved(ask(), staff).validated_arguments["amount"] == "<SecretStr>"
    assert paid == [SecretStr("hunter2")]


def renamed(number: str, cents: int = 50_000):
    raise AssertionError


@pytest.mark.parametrize(
    ("written", "change"),
    [({}, {"function": renamed}), ({"amount": 5}, {"hint": Annotated[int, AfterValidator(lambda n: n * 100)]})],
)
def test_a_call_that_can_no_longer_run_as_shown_does_not_run(deploy, ask, staff, paid, model, written, change):
    deploy(int, 5)
    execution = ask(**written)
    deploy(**change)
    assert approved(execution, staff).error["code"] == "approval_outdated"
    assert paid == []
    assert "new approval" in model.prompts[-1].results[0]


def test_a_validator_that_now_refuses_gives_its_reason(deploy, ask, staff, paid):
    def not_yet_paid(amount):
        if paid:
            raise ValueError("it is already refunded")
        return amount

    deploy(Annotated[int, AfterValidator(not_yet_paid)])
    execution = ask(amount=5)
    paid.append("by hand")
    assert "already refunded" in approved(execution, staff).error["message"]


class Payment(BaseModel):
    pence: Annotated[int, AfterValidator(lambda pounds: pounds * 100)]
    key: uuid.UUID = Field(default_factory=uuid.uuid4)
    token: SecretStr = SecretStr("hunter2")
    api_key: str = Field(default_factory=lambda: "sk-private", exclude=True)


def test_a_fresh_default_is_put_back_without_disturbing_what_is_beside_it(deploy, ask, staff, paid):
    deploy(list[Payment])
    (shown,) = approved(ask(amount=[{"pence": 5}]), staff).validated_arguments["amount"]
    assert shown == {"pence": 500, "key": shown["key"], "token": "<SecretStr>", "api_key": "<str>"}
    assert paid == [[Payment(pence=5, key=shown["key"])]]


@dataclass
class Stamped:
    price: int
    at: datetime | None = None

    def __post_init__(self):
        self.at = datetime.now()


def test_what_validation_makes_up_runs_as_it_was_shown(deploy, ask, staff, paid):
    deploy(Stamped)
    shown = approved(ask(amount={"price": 5}), staff).validated_arguments["amount"]
    assert [each.at for each in paid] == [datetime.fromisoformat(shown["at"])]


def test_an_order_that_differs_between_processes_runs_as_it_was_shown(deploy, ask, staff, paid):
    deploy(Annotated[list[str], AfterValidator(lambda names: sorted(names))])
    execution = ask(amount=["b", "c", "a"])
    deploy(list[str])
    approved(execution, staff)
    assert paid == [["a", "b", "c"]]


def test_a_dictionary_runs_in_the_order_that_was_shown(deploy, ask, staff, paid):
    deploy(dict[str, int])
    approved(ask(amount={"supplier": 90, "me": 10}), staff)  # PostgreSQL stores the shorter key first
    assert [list(each) for each in paid] == [["supplier", "me"]]


class Money:
    def __init__(self, text):
        self.text = text


def test_a_list_of_things_with_no_json_form_is_shown_whole_as_it_was_written(deploy, ask):
    deploy(Annotated[list[str], AfterValidator(lambda texts: [Money(each) for each in texts[1:]])])
    assert ask(amount=["4 EUR", "400 EUR"]).validated_arguments["amount"] == ["4 EUR", "400 EUR"]


def test_an_unsaved_row_is_shown_as_it_was_written(deploy, ask, staff):
    deploy(Annotated[dict, AfterValidator(lambda fields: type(staff)(**fields))])
    assert ask(amount={"is_superuser": True}).validated_arguments["amount"] == {"is_superuser": True}


class Node(BaseModel):
    children: list["Node"] = []
    parent: Any = None

    def model_post_init(self, context):
        for child in self.children:
            child.parent = self

    def __iter__(self):
        return iter(self.children)


def test_a_model_that_links_to_its_parent_and_iterates_in_its_own_way_runs(deploy, ask, staff):
    deploy(Node)
    assert approved(ask(amount={"children": [{}]}), staff).status == "completed"


def schema_with(amount, **more):
    return {"type": "object", "properties": {"number": {"type": "string"}, "amount": amount}, **more}


def test_a_schemas_defaults_are_shown_judged_and_kept(deploy, ask, staff, paid):
    def with_default(price):
        line = {"type": "object", "properties": {"price": {"type": "number", "default": price}}}
        other = {"properties": {"kind": {"const": "gift"}, "wrap": {"default": True}}, "required": ["kind"]}
        lines = {"type": "array", "items": {"anyOf": [other, {"$ref": "#/$defs/line"}]}}
        deploy(
            function=lambda **arguments: paid.append(arguments["amount"]),
            schema=schema_with(lines, **{"$defs": {"line": line}}),
            approval=Approval(permission="desk.approve", when=lambda amount: amount[0].get("price", 0) > 50),
        )

    with_default(60)
    execution = ask(amount=[{}])
    with_default(600)
    assert approved(execution, staff).validated_arguments == {"number": "A1", "amount": [{"price": 60}]}
    assert paid == [[{"price": 60}]]


def test_a_schema_tools_own_default_wins_over_its_schemas(deploy, ask, staff, paid):
    deploy(Any, 7, schema=schema_with({"type": "integer", "default": 1}))
    execution = ask()
    deploy(Any, 700, schema=schema_with({"type": "integer", "default": 1}))
    assert approved(execution, staff).validated_arguments["amount"] == 7
    assert paid == [7]


def test_a_schema_tool_that_needs_no_approval_gets_only_what_the_model_wrote(deploy, ask, paid):
    deploy(function=lambda **arguments: paid.append(arguments), schema=schema_with({"default": 1}), approval=None)
    assert ask().validated_arguments is None
    assert paid == [{"number": "A1"}]


@pytest.mark.parametrize(
    ("hint", "amount"),
    [
        *((float, text) for text in ("NaN", "nan", " NaN ", "-inf", "Infinity", "1e999", "n_an")),
        (float, 10**400),
        (Annotated[Decimal, Field(allow_inf_nan=True)], "NaN"),
        (list[float], [1, "NaN"]),
        (dict[str, float | None], {"a": "NaN"}),
        (dict[float, int], {"NaN": 1}),
        (Annotated[float, BeforeValidator(lambda text: text.strip("$"))], "$NaN"),
        (set[float], ["NaN"]),
        (Line, {"price": "NaN"}),
        (list[Fee], [{"price": "NaN"}]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_number_that_is_not_finite_is_invalid(deploy, ask, paid, hint, amount):
    deploy(hint, approval=Approval(when=lambda amount: False))
    error = ask(amount=amount).error
    assert error["code"] == "invalid_arguments"
    assert "amount" in error["message"]
    assert paid == []


def test_an_infinite_default_and_a_customer_named_nan_are_valid(agent, model, chat, paid):
    def find(name: str, limit: float = float("inf")):
        paid.append((name, limit))

    agent(tool(find))
    model.will(call("find", name="Nan"))
    agentkit.run(chat, "hi")
    assert paid == [("Nan", float("inf"))]


def test_a_typed_answer_that_is_not_finite_is_sent_back(agent, model, chat):
    agent(output=Fee)
    model.will('{"price": "NaN"}', '{"price": 5}')
    assert agentkit.run(chat, "hi").output_data == {"price": 5}


@pytest.mark.parametrize("arguments", [{"number": "A1", "amount": 40}, {"amount": 40}, {"number": "A1"}, [1], "40"])
@pytest.mark.parametrize("name", ["arguments", "validated_arguments"])
def test_an_approval_with_other_arguments_is_refused(deploy, ask, staff, name, arguments):
    deploy()
    execution = ask(amount=400)
    response = client_of(staff).post(f"/api/tool-executions/{execution.pk}/approve/", {name: arguments})
    assert response.status_code == 400
    assert name in response.json()
    assert fresh(execution).status == "awaiting_approval"


def test_a_client_may_post_back_all_that_it_was_shown(deploy, ask, staff):
    deploy(int, 5)
    client = client_of(staff)
    url = f"/api/tool-executions/{ask().pk}/"
    assert client.post(f"{url}approve/", client.get(url).json()).status_code == 200


def test_an_owner_cannot_see_or_guess_a_private_tools_arguments(deploy, ask, api, owner):
    deploy(int, 5, approval=OWNER, private=True)
    url = f"/api/tool-executions/{ask().pk}/"
    assert api.get(url).json()["validated_arguments"] is None
    assert "validated_arguments" not in str(agentkit.export(owner))
    assert api.post(f"{url}approve/", {"arguments": {"number": "A1"}}).status_code == 400


def waiting_for(user):
    return [each["id"] for each in client_of(user).get("/api/approvals/").json()["results"]]


def test_a_call_waits_for_staff_once_a_deploy_makes_it_need_them(deploy, ask, owner, api, staff, paid):
    deploy(int, 5, approval=OWNER)
    execution = ask()
    deploy(int, 5)
    assert waiting_for(owner) == []
    assert waiting_for(staff) == [execution.pk]

    told = []

    def receiver(execution, **_):
        told.append(execution.approval_permission)

    signals.approval_requested.connect(receiver)
    assert api.post(f"/api/tool-executions/{execution.pk}/approve/").status_code == 403
    drain()
    assert fresh(execution).status == "awaiting_approval"
    assert told == ["desk.approve"]

    approved(execution, staff)
    assert paid == [5]


@pytest.mark.parametrize(
    ("before", "after", "may"),
    [
        (STAFF, Approval(permission="desk.change_ticket"), "manager"),
        (Approval(permission="desk.approve", allow_self=True), STAFF, "staff"),
        (STAFF, OWNER, "owner"),
        (STAFF, None, "staff"),
    ],
)
def test_who_may_decide_follows_the_deployed_rule(deploy, ask, owner, staff, paid, before, after, may):
    owner.user_permissions.set(staff.user_permissions.all())
    people = {"owner": owner, "staff": staff, "manager": person("manager", "change_ticket")}
    deploy(int, 5, approval=before)
    execution = ask()
    deploy(int, 5, approval=after)

    assert [name for name, user in people.items() if waiting_for(user)] == [may]
    for name in people.keys() - {may}:
        with pytest.raises(NotAllowed):
            agentkit.approve(execution, by=people[name])
    approved(execution, people[may])
    assert paid == [5]


@pytest.mark.parametrize("by_a_release", [False, True])
def test_a_worker_with_a_stricter_rule_than_the_decider_had_asks_again(deploy, ask, owner, staff, paid, by_a_release):
    deploy(int, 5, approval=OWNER)
    execution = agentkit.approve(ask(), by=owner)
    if by_a_release:
        Decision.objects.all().delete()
    deploy(int, 500)
    drain()
    assert fresh(execution).status == "awaiting_approval"
    assert paid == []

    approved(execution, staff)
    assert paid == [5]
    assert [each.decided_by for each in Decision.objects.order_by("created_at")] == [owner, staff]


def test_the_rule_of_a_tool_that_was_run_directly_is_checked_again(owner):
    def register(approval):
        agentkit.definitions.registry.tools.pop("pay", None)
        agentkit.register(tool(lambda: None, name="pay", approval=approval))

    register(OWNER)
    execution = ToolExecution.objects.get(pk=reasoning.run_tool("pay", {}, owner=owner)["execution"])
    register(STAFF)
    with pytest.raises(NotAllowed):
        agentkit.approve(execution, by=owner)


@pytest.mark.parametrize("verb", ["approve", "deny"])
@pytest.mark.parametrize("deleted", ["chat", "owner"])
@pytest.mark.parametrize("by_a_release", [False, True])
def test_the_record_of_a_decision_outlives_the_conversation(deploy, ask, staff, request, verb, deleted, by_a_release):
    deploy(str)
    execution = getattr(agentkit, verb)(ask(amount="red shoes"), by=staff, reason="Their red shoes were late")
    drain()
    if by_a_release:  # which keeps no record apart from the execution
        Decision.objects.all().delete()

    request.getfixturevalue(deleted).delete()

    record = Decision.objects.get()
    assert record.execution_id == execution.pk
    assert record.tool_name == "refund"
    assert record.decided_by == staff
    assert record.created_at == execution.decided_at
    assert record.verdict == {"approve": "approved", "deny": "denied"}[verb]
    assert "red shoes" not in everything_stored()
    assert agentkit.export(staff)["decision_records"][0]["execution_id"] == execution.pk


@pytest.mark.parametrize("by_a_release", [False, True])
def test_a_deleted_owner_is_not_named_in_their_own_decisions(deploy, ask, owner, by_a_release):
    deploy(int, 5, approval=OWNER)
    approved(ask(), owner)
    if by_a_release:
        Decision.objects.all().delete()
    owner.delete()
    assert Decision.objects.get().decided_by_id is None


def test_staff_can_find_a_decision_in_the_admin(deploy, ask, staff, chat):
    deploy(int, 5)
    execution = approved(ask(), staff)
    chat.delete()
    browser = Client()
    browser.force_login(person("auditor", "view_decision", is_staff=True))

    assert '<td class="field-decider">staff</td>' in browser.get(f"/admin/agentkit/decision/?q={execution.pk}").text
    assert "desk.approve" in browser.get(f"/admin/agentkit/decision/{Decision.objects.get().pk}/change/").text
