"""What the model is offered, and what is refused at start-up."""

import pytest
from django.core import checks
from drf_spectacular.settings import spectacular_settings
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import parsers, serializers
from rest_framework.decorators import action

from agentkit.exceptions import ConfigurationError
from agentkit.toolkits import ViewSetTools
from tests.toolkits.viewsets import api


def parameters(tool):
    return tool.spec()["parameters"]["properties"]


def viewset(**attributes):
    return type("ThingViewSet", (api.Base,), {"serializer_class": api.NoteSerializer, **attributes})


def serializer(**fields):
    return type("ThingSerializer", (serializers.Serializer,), fields)


def test_tools_are_named_for_the_table_and_only_safe_ones_are_reads(tickets):
    made = tickets.tools("list", "retrieve", "create", "destroy", "add", "label")
    assert {each.name: each.effect for each in made} == {
        "ticket_list": "read",
        "ticket_retrieve": "read",
        "ticket_create": "external",
        "ticket_destroy": "external",
        "ticket_add": "external",
        "ticket_label": "read",
    }
    assert made[0].description == "List tickets.\n\nThe user's own tickets, and the shared ones."
    assert made[4].description.endswith("Add to a ticket's count.")


def test_parameters_come_from_the_route_the_serializer_and_the_filters(tickets):
    listing = parameters(tickets.tool("list"))
    assert listing.keys() == {"least", "ordering", "page"}
    assert listing["least"]["description"] == "The smallest count."
    change = tickets.tool("partial_update").spec()["parameters"]
    assert change["required"] == ["pk"]
    assert change["properties"].keys() == {"pk", "count"}
    assert change["properties"]["count"]["description"] == "How many were ordered. The default is 0."
    assert change["properties"]["count"]["maximum"] == 100
    assert tickets.tool("add").spec()["parameters"]["required"] == ["pk", "by"]
    assert parameters(tickets.tool("list", only=["least"])).keys() == {"least"}


def test_nested_and_odd_fields_reach_the_view_as_they_were_written(use, owner):
    def create(self, request):
        return api.Response(request.data)

    price = serializers.DecimalField(8, 2, coerce_to_string=True)
    line = serializer(price=price, note=serializers.CharField(allow_null=True))
    order = serializer(
        lines=type("Line", (line,), {})(many=True),
        size=serializers.ChoiceField(["S", "M"]),
        photo=serializers.FileField(required=False),
    )
    made = ViewSetTools(viewset(serializer_class=order, create=create)).tool("create")
    assert parameters(made).keys() == {"lines", "size"}
    body = {"lines": [{"price": "9.50", "note": None}, {"price": 2.5, "note": "é"}], "size": "M"}
    assert use(made, owner, body).result == body
    assert use(made, owner, body | {"size": "XL"}).error["code"] == "invalid_arguments"


def test_a_field_with_the_lookups_name_gets_a_prefix(use, owner):
    api.Effect.objects.create(note="old")
    notes = ViewSetTools(viewset(queryset=api.Effect.objects.all(), lookup_field="note"))
    assert use(notes.tool("update"), owner, {"note": "old", "new_note": "new"}).result == {"note": "new"}


def test_what_a_view_declares_or_a_schema_says_is_used(use, owner):
    @extend_schema(parameters=[OpenApiParameter("ids", int, many=True, explode=False, description="Which.")])
    @action(detail=False)
    def declared(self, request):
        return api.Response(request.query_params.dict())

    things = ViewSetTools(viewset(declared=declared))
    assert parameters(things.tool("declared"))["ids"]["description"] == "Which."
    assert use(things.tool("declared"), owner, {"ids": [1, 2]}).result == {"ids": "1,2"}
    schema = {"properties": {"q": {"type": "string"}}}
    assert use(things.tool("declared", schema=schema), owner, {"q": "a&b=c"}).result == {"q": "a&b=c"}


def test_an_action_with_two_methods_is_not_taken_for_a_read():
    @action(detail=False, methods=["get", "put"])
    def me(self, request):
        raise NotImplementedError

    things = ViewSetTools(viewset(me=me))
    assert things.tool("me").effect == "external"
    assert things.tool("me", method="GET").effect == "read"
    assert things.tool("me", method="GET").name == "effect_me_get"


def test_a_patch_needs_no_field_whatever_the_projects_schema_says(monkeypatch):
    monkeypatch.setattr(spectacular_settings, "COMPONENT_SPLIT_PATCH", False)
    change = ViewSetTools(viewset(serializer_class=api.Amount)).tool("partial_update")
    assert change.spec()["parameters"]["required"] == ["pk"]


async def create_later(self, request):
    raise NotImplementedError


@extend_schema(parameters=[OpenApiParameter("X-Key", location="header", required=True)])
def create_with_a_key(self, request):
    raise NotImplementedError


def serializer_by_user(self):
    return self.request.user.preferred_serializer


@pytest.mark.parametrize(
    ("attributes", "options", "why"),
    [
        ({}, {"effect": "read"}, "is a POST, so it is no read"),
        ({}, {"only": ["notes"]}, "has no parameter 'notes'. Did you mean"),
        ({"serializer_class": api.Amount}, {"only": []}, "needs 'by'"),
        ({"serializer_class": serializer(scan=serializers.FileField())}, {}, "needs the file 'scan'"),
        ({"create": create_with_a_key}, {}, "needs the header 'X-Key'"),
        ({"parser_classes": [parsers.MultiPartParser]}, {}, "takes no JSON"),
        ({"create": create_later}, {}, "is async"),
        ({"http_method_names": ["get"]}, {}, "ruled out"),
        ({"get_serializer_class": serializer_by_user}, {}, "has no serializer.*preferred_serializer"),
    ],
)
def test_a_view_that_needs_what_no_model_has_is_refused(attributes, options, why):
    with pytest.raises(ConfigurationError, match=why):
        ViewSetTools(viewset(**attributes)).tool("create", **options)


def test_a_slip_gets_a_suggestion(tickets):
    with pytest.raises(ConfigurationError, match=r"has no action 'retreive'\. Did you mean 'retrieve'"):
        tickets.tool("retreive")
    with pytest.raises(ConfigurationError, match="needs the class of a DRF viewset"):
        ViewSetTools(api.TicketSerializer)


@pytest.mark.parametrize(
    ("viewset", "options", "action", "code", "why"),
    [
        (api.NoteViewSet, {}, "list", "E008", "needs 'org' in its URL"),
        (api.TicketViewSet, {"parents": ["org"]}, "create", "E008", "has no 'org' in its route"),
        (api.TwiceViewSet, {}, "list", "E008", "is mounted at 'v1/all/' and 'v2/all/'"),
        (api.TwiceViewSet, {}, "destroy", "E008", "is not in your URLs"),
        (api.TwiceViewSet, {"under": "v4/"}, "create", "E008", "non_atomic_requests"),
        (api.EveryNoteViewSet, {}, "list", "E008", "is in your URLs only as TwiceViewSet"),
        (viewset(), {}, "list", "W007", "ThingViewSet was not found in your URLs"),
    ],
)
def test_a_check_reports_what_only_the_urls_show(agent, tickets, viewset, options, action, code, why):
    agent(tickets.tool("list"), ViewSetTools(viewset, **options).tool(action, effect="atomic"))
    (problem,) = [each for each in checks.run_checks(tags=["agentkit"]) if "ViewSet" in each.msg]
    assert problem.id == f"agentkit.{code}"
    assert why in problem.msg
