"""What a request may cost, and how long its error may be."""

from urllib.parse import urlencode

import pytest
from rest_framework import serializers
from rest_framework.exceptions import ValidationError

from agentkit import groups
from agentkit.api.base import View
from agentkit.api.requests import Input
from agentkit.exceptions import InvalidInput
from agentkit.models import Turn
from tests.api.sizes import MB, compact, with_peak

FORM = "application/x-www-form-urlencoded"
USER = {"id": "m", "role": "user", "content": "Hi"}


@pytest.fixture
def post(api, chat):
    """Gives the response and the most memory that it took. The fields that any route requires are filled in."""
    required = {"threadId": chat.pk, "runId": "r", "id": chat.pk, "messages": [], "agent": "bot", "input": "Hi"}
    required |= {"namespace": "n", "subject": None, "label": "l"}
    api.post("/api/ag-ui/", {})  # so that imports are not measured

    def post(route, fields, content_type="application/json", *, measured=True):
        body = fields if isinstance(fields, bytes) else compact(required | fields)

        def action():
            return api.generic("POST", f"/api/{route.format(chat.pk)}", body, content_type)

        return with_peak(action) if measured else action()

    return post


def saying(parts):
    return {"messages": [{**USER, "content": parts}]}


@pytest.mark.parametrize(
    ("route", "fields"),
    [
        ("ag-ui/", lambda: {"resume": [{}] * 270_000}),
        ("groups/", lambda: {"agent_names": [[[[[]]]]] * 30_000}),
        ("conversations/", lambda: {"ignored": {f"{n:x}": 0 for n in range(50_000)}}),
    ],
    ids=["objects", "arrays", "keys"],
)
def test_dense_json_is_refused_before_it_is_parsed(post, route, fields):
    response, peak = post(route, fields())
    assert response.status_code == 413
    assert peak < 6 * MB


@pytest.mark.parametrize(
    ("route", "fields", "named"),
    [
        ("ag-ui/", lambda: {"resume": [{}] * 10_000}, "resume"),
        ("ai-sdk/", lambda: {"messages": [0] * 15_000}, "messages"),
        ("ai-sdk/", lambda: saying([{"type": "text", "text": "a"}] * 1001), "messages"),
        ("ai-sdk/", lambda: saying([{"url": "data:;base64,YQ=="}] * 11), "files"),
        ("groups/", lambda: {"agent_names": [None] * 10_000}, "agent_names"),
        ("groups/", lambda: {"agent_names": ["bot"], "shared_block_ids": [None] * 10_000}, "shared_block_ids"),
        ("groups/", lambda: {"agent_names": ["bot"], "manager_config": {"manager_type": "ж" * 60_000}}, "manager_type"),
        ("board-tasks/", lambda: {"subject": "s", "blocks": [None] * 10_000}, "blocks"),
        ("conversations/", lambda: {"metadata": {"a": [[0] * 10] * 6000}}, "metadata"),
        ("conversations/{}/turns/", lambda: {"files": [0] * 10_000}, "files"),
        ("conversations/{}/turns/", lambda: {"if_busy": "x" * 500_000}, "if_busy"),
    ],
)
def test_an_oversized_field_gets_a_cheap_and_short_refusal(post, route, fields, named):
    response, peak = post(route, fields())
    assert list(response.json()) == [named]
    assert len(response.content) < 1500
    assert peak < 2.5 * MB


def test_a_file_name_of_many_folders_is_cheap(post):
    response, peak = post("ai-sdk/", saying([{"url": "data:;base64,YQ==", "filename": "ab/" * 300_000 + "a.txt"}]))
    assert response.status_code == 200
    assert Turn.objects.get().attachments.get().name == "a.txt"
    assert peak < 6 * MB


def test_a_form_of_escapes_is_decoded_whole_and_cheaply(post):
    text = "ж+ %" * 8000
    response, peak = post("conversations/{}/turns/", urlencode({"input": text}).encode(), FORM)
    assert response.json()["input"] == text
    assert peak < 1.5 * MB


@pytest.mark.parametrize(
    ("body", "status"), [(b"a&" * 1000, 413), (b"files[%s]=a" % (b"9" * 5000), 400)], ids=["fields", "digits"]
)
def test_a_form_of_too_many_fields_or_digits_is_refused(post, body, status):
    assert post("conversations/{}/turns/", body, FORM, measured=False).status_code == status


@pytest.mark.parametrize("query", ["a=" + "%41" * 6000, "a&" * 1001], ids=["characters", "parameters"])
def test_an_oversized_query_is_refused(api, query):
    assert api.get(f"/api/turns/?{query}").status_code == 400


def test_json_in_a_wide_charset_is_held_to_the_same_limits(post):
    body = ("[" * 201 + "]" * 201).encode("utf-16")
    assert "200 levels" in post("conversations/", body, "application/json; charset=utf-16", measured=False).text


def test_json_pasted_into_a_message_is_only_text(post):
    pasted = '"\\' + "[{}," * 120_000
    assert post("conversations/{}/turns/", {"input": pasted}, measured=False).json()["input"] == pasted


@pytest.mark.parametrize("item", [{}, [[[[[[{}]]]]]]], ids=str)
def test_the_densest_metadata_within_the_limit_is_taken(post, item):
    metadata = {"a": [item] * (63_990 // (len(compact(item)) + 1))}
    assert post("conversations/", {"metadata": metadata}, measured=False).status_code == 201


def test_a_long_history_with_the_json_outputs_of_tools_is_taken(post):
    rows = [{"id": 1000 + n, "sku": f"A-{n % 10}", "qty": 2} for n in range(60)]
    reply = {"id": "r", "role": "assistant", "parts": [{"type": "tool-find", "input": {}, "output": rows}]}
    assert post("ai-sdk/", {"messages": [USER, reply] * 1000}, measured=False).status_code == 200


def test_an_error_that_quotes_the_request_is_cut_short(api):
    body = {"agent_names": ["bot"], "manager_config": {"k" * 60_000: 1}}
    ((key, (message,)),) = api.post("/api/groups/", body).json().items()
    assert len(key) <= 100
    assert len(message) <= 500
    assert message.endswith("The choices are: max_turns.")


def test_an_error_has_at_most_twenty_messages(api, monkeypatch):
    class Fussy:
        def allow_request(self, request, view):
            raise ValidationError({str(n): ["No."] * 5 for n in range(100)})

    monkeypatch.setattr(View, "throttle_classes", [Fussy])
    assert api.get("/api/agents/").text.count("No.") == 20


def test_a_long_unknown_name_is_not_searched_for_a_suggestion():
    def create():
        with pytest.raises(InvalidInput, match="No agent is registered"):
            groups.create(["x" * 200_000])

    _, peak = with_peak(create)
    assert peak < 2 * MB


@pytest.mark.parametrize("field", [serializers.ListField(), Input(many=True)], ids=["list", "many"])
def test_a_request_cannot_be_defined_with_an_unbounded_list(field):
    with pytest.raises(TypeError, match=r"Use fields\.List"):
        type("Careless", (Input,), {"items": field})
