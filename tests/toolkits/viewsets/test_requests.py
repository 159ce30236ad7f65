"""A tool call can do what its user could do over HTTP, and no more."""

import json
from pathlib import Path
from uuid import UUID

import pytest
from django.core.cache import cache

import agentkit
from agentkit import Approval
from agentkit.toolkits import ViewSetTools
from tests.conftest import client_of, person
from tests.project.desk.models import Effect, Ticket
from tests.support.helpers import FAULTS, at_every_commit, drain, fresh
from tests.support.provider import call
from tests.toolkits.viewsets import api

OWN, OTHERS, SHARED, MISSING = (str(UUID(int=number)) for number in range(1, 5))
CODES = {400: "invalid_request", 403: "permission_denied", 404: "not_found"}
# The action and its arguments, then the same over HTTP, and the status that a customer gets.
REQUESTS = [
    ("list", {}, "GET", "", None, 200),
    ("list", {"least": 2, "ordering": "-count"}, "GET", "?least=2&ordering=-count", None, 200),
    ("list", {"page": 2}, "GET", "?page=2", None, 200),
    ("list", {"page": 9}, "GET", "?page=9", None, 404),
    ("retrieve", {"pk": OWN}, "GET", f"{OWN}/", None, 200),
    ("retrieve", {"pk": OTHERS}, "GET", f"{OTHERS}/", None, 404),
    ("retrieve", {"pk": MISSING}, "GET", f"{MISSING}/", None, 404),
    ("create", {"count": 7}, "POST", "", {"count": 7}, 201),
    ("create", {"count": 13}, "POST", "", {"count": 13}, 400),
    ("update", {"pk": OWN, "count": 9}, "PUT", f"{OWN}/", {"count": 9}, 200),
    ("partial_update", {"pk": OWN}, "PATCH", f"{OWN}/", {}, 200),
    ("partial_update", {"pk": OTHERS, "count": 9}, "PATCH", f"{OTHERS}/", {"count": 9}, 404),
    ("partial_update", {"pk": SHARED, "count": 9}, "PATCH", f"{SHARED}/", {"count": 9}, 403),
    ("destroy", {"pk": OWN}, "DELETE", f"{OWN}/", None, 204),
    ("destroy", {"pk": SHARED}, "DELETE", f"{SHARED}/", None, 403),
    ("add", {"pk": OWN, "by": 5}, "POST", f"{OWN}/add/", {"by": 5}, 200),
    ("add", {"pk": OWN, "by": 500}, "POST", f"{OWN}/add/", {"by": 500}, 400),
    ("purge", {}, "POST", "purge/", None, 403),
]


def put_tickets_back(user, other):
    Ticket.objects.all().delete()
    for count, (pk, owner) in enumerate([(OWN, user), (OTHERS, other), (SHARED, None), (UUID(int=9), user)], 1):
        Ticket.objects.create(pk=pk, owner=owner, count=count)


def rows():
    return list(Ticket.objects.order_by("count").values_list("owner", "count"))


@pytest.mark.parametrize("who", ["customer", *(pytest.param(each, marks=pytest.mark.slow) for each in ("admin", ""))])
def test_the_same_requests_do_the_same_both_ways(tickets, use, who):
    user = person(who, is_staff=who == "admin") if who else None
    other = person("other")
    client = client_of(user)
    for action, arguments, method, path, body, expected in REQUESTS:
        put_tickets_back(user, other)
        data = "" if body is None else json.dumps(body)
        response = client.generic(method, f"/desk/tickets/{path}", data, "application/json", secure=True)
        rows_after_http = rows()
        assert response.status_code == expected or who != "customer"

        put_tickets_back(user, other)
        execution = use(tickets.tool(action), user, arguments)
        assert rows() == rows_after_http
        if response.status_code in CODES:
            assert execution.error["code"] == CODES[response.status_code]
            assert json.loads(execution.error["message"].partition("). ")[2]) == response.json()
        elif action == "create":
            assert execution.result == response.json() | {"id": execution.result["id"]}
        else:
            assert execution.result == (response.json() if response.content else {"status": 204})


def test_the_model_reads_why_it_was_refused(tickets, use, owner, model):
    use(tickets.tool("create"), owner, {"count": 13})
    assert model.prompts[1].results == ['Error: The request was not valid (HTTP 400). {"count":["That is unlucky."]}']


@pytest.mark.parametrize("effect", ["external", "atomic"])
@pytest.mark.parametrize(("status", "code"), [(400, "invalid_request"), (409, "refused")])
def test_a_view_that_writes_and_then_refuses_leaves_nothing(tickets, use, owner, effect, status, code):
    execution = use(tickets.tool("answer", effect=effect, only=[]), owner, {"status": str(status)})
    assert execution.error["code"] == code
    assert not Effect.objects.exists()


@pytest.mark.parametrize(("effect", "status"), [("external", "interrupted"), ("atomic", "failed")])
def test_a_server_error_may_have_had_effects_elsewhere(tickets, use, owner, effect, status):
    assert use(tickets.tool("answer", effect=effect, only=[]), owner, {"status": "502"}).status == status
    assert not Effect.objects.exists()


@pytest.mark.parametrize("pk", ["purge", "../notes", "1?least=5", "a/add", "", "x.json"])
def test_a_lookup_cannot_lead_to_another_route(use, staff, pk):
    class AnyLookup(api.TicketViewSet):
        serializer_class = None

        def destroy(self, request, pk):
            Effect.objects.create(note=pk)
            return api.Response(status=204)

    use(ViewSetTools(AnyLookup).tool("destroy"), staff, {"pk": pk})
    assert [each.note for each in Effect.objects.all()] == ([pk] if "?" in pk else [])


def test_a_field_that_is_read_only_is_refused_and_not_passed_over(tickets, use, owner, staff):
    execution = use(tickets.tool("create"), owner, {"count": 1, "owner": str(staff.pk)})
    assert execution.error["code"] == "invalid_arguments"
    assert not Ticket.objects.exists()


def test_the_user_and_their_agent_share_a_throttle(tickets, use, owner):
    cache.clear()
    assert client_of(owner).get("/desk/tickets/total/").status_code == 200
    assert use(tickets.tool("total"), owner).result == 0
    assert use(tickets.tool("total"), owner).error["code"] == "throttled"
    assert client_of(owner).get("/desk/tickets/total/").status_code == 429


def test_what_the_urls_add_to_a_view_applies(use, owner):
    def listing(under):
        return use(ViewSetTools(api.TwiceViewSet, under=under).tool("list"), owner)

    assert listing("v1/").error["code"] == "permission_denied"
    assert listing("v2/").result == []
    assert listing("v3/").error["message"].endswith("Closed today.")
    assert listing("v5/").error["code"] == "permission_denied"


def test_a_download_becomes_a_file_for_the_owner(tickets, use, owner):
    ticket = Ticket.objects.create(owner=owner, count=3)
    (label,) = use(tickets.tool("label"), owner, {"pk": str(ticket.pk)}).files
    assert label["name"] == "label.csv"
    assert client_of(owner).get(f"/api/attachments/{label['id']}/").getvalue() == b"count,3"
    assert use(tickets.tool("source"), owner).turn.attachments.get().read() == Path(api.__file__).read_bytes()


@pytest.mark.parametrize("fault", FAULTS)
def test_an_atomic_write_happens_once_whatever_dies(tickets, agent, model, fault):
    agent(tickets.tool("add", effect="atomic"))
    model.works_through(call("ticket_add", pk=OWN, by=5), "Done.")

    def begin():
        Ticket.objects.create(pk=OWN, owner=(owner := person("owner")))
        return agentkit.send(agentkit.start("bot", owner=owner), "Go.")

    for turn in at_every_commit(begin, fault):
        assert turn.tool_executions.get().result == {"count": 5}
        assert Ticket.objects.get().count == 5


def test_an_approver_sees_a_preview_and_edits_the_request(tickets, use, owner, staff):
    approval = Approval(permission="desk.approve", preview=True, editable=["by"], summary=lambda by: f"Add {by}")
    ticket = Ticket.objects.create(owner=owner, count=1)
    execution = use(tickets.tool("add", effect="atomic", approval=approval), owner, {"pk": str(ticket.pk), "by": 5})
    assert execution.summary == "Add 5"
    assert execution.preview == {"count": 6}
    assert fresh(ticket).count == 1

    agentkit.approve(execution, by=staff, arguments={"by": 2})
    drain()
    assert fresh(ticket).count == 3


def test_an_approved_request_is_still_the_owners(tickets, use, owner, staff):
    execution = use(tickets.tool("purge", only=[], approval=Approval(permission="desk.approve")), owner)
    agentkit.approve(execution, by=staff)
    drain()
    assert fresh(execution).error["code"] == "permission_denied"


def test_an_approved_change_leaves_the_other_fields_alone(tickets, use, owner, staff):
    ticket = Ticket.objects.create(owner=owner, count=4)
    change = tickets.tool("partial_update", approval=Approval(permission="desk.approve"))
    agentkit.approve(use(change, owner, {"pk": str(ticket.pk)}), by=staff)
    drain()
    assert fresh(ticket).count == 4


@pytest.fixture
def _notes_of_two_tenants():
    for tenant in ("north", "south"):
        Effect.objects.create(key=tenant, note=f"of {tenant}")


@pytest.mark.usefixtures("_notes_of_two_tenants")
def test_a_tenant_in_the_url_is_not_the_models_to_choose(use, owner):
    notes = ViewSetTools(api.NoteViewSet, url_kwargs=lambda ctx: {"org": ctx.tenant}).tool("list")
    assert use(notes, owner, tenant="south").result == [{"note": "of south"}]
    assert use(notes, owner, {"org": "north"}, tenant="south").error["code"] == "invalid_arguments"


@pytest.mark.usefixtures("_notes_of_two_tenants")
@pytest.mark.parametrize("header", ["south", "north", None])
def test_a_view_is_called_only_if_it_would_find_the_conversations_tenant(use, owner, configure, header):
    def prepare(ctx, request):
        request.META["HTTP_X_TENANT"] = header

    configure(TENANT_RESOLVER="tests.project.hooks.tenant_from_header")
    notes = ViewSetTools(api.HeaderNoteViewSet, prepare=prepare if header else None).tool("list")
    execution = use(notes, owner, tenant="south")
    if header == "south":
        assert execution.result == [{"note": "of south"}]
    else:
        assert execution.status == "failed"
        assert "Give ViewSetTools a prepare=" in execution.error_detail


@pytest.mark.usefixtures("_notes_of_two_tenants")
@pytest.mark.parametrize("viewset", [api.NoteViewSet, type("NotMounted", (api.NoteViewSet,), {})])
def test_the_model_chooses_the_parents_of_a_nested_route(use, owner, viewset):
    notes = ViewSetTools(viewset, parents=["org"]).tool("list")
    assert use(notes, owner, {"org": "north"}).result == [{"note": "of north"}]


@pytest.mark.parametrize(
    ("action", "arguments", "status", "words"),
    [
        ("list", {}, "failed", "(HTTP 200) has more than 50 bytes (MAX_FILE_BYTES)"),
        ("create", {"note": "x"}, "interrupted", "(HTTP 201) has more than 50 bytes (MAX_FILE_BYTES)"),
        ("destroy", {"pk": 1}, "failed", "The request was not valid (HTTP 400). [1,1,"),
    ],
)
def test_streamed_json_that_is_cut_off_at_the_limit_gives_the_cause(
    use, owner, configure, action, arguments, status, words
):
    configure(MAX_FILE_BYTES=50)
    execution = use(ViewSetTools(api.StreamViewSet).tool(action), owner, arguments)
    assert words in execution.error["message"]
    assert execution.status == status
