"""A chat client posts its whole history. Only the end of that may cost memory, or be refused."""

import base64
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rest_framework.authentication import BaseAuthentication

from agentkit.api import histories, outline
from agentkit.api.base import View
from agentkit.formats import images
from agentkit.models import Turn
from tests.api.sizes import MB, compact, with_peak
from tests.conftest import client_of

slow = pytest.mark.slow


def says(content, id="new"):
    return {"id": id, "content": content, "role": "user"}


def photo(size):
    return {"type": "binary", "data": base64.b64encode(b"\x89PNG\r\n\x1a\n".ljust(size, b"a")).decode()}


@pytest.fixture(params=["ag-ui", "ai-sdk"])
def post(request, api, chat):
    """Gives the response and the most memory that it took, beside that of the body itself."""
    path = f"/api/{request.param}/"
    api.post(path, {})  # so that imports are not measured

    def post(messages, client=api, charset="utf-8", **environ):
        body = compact({"threadId": chat.pk, "runId": "r", "id": chat.pk, "messages": messages})
        body = body.decode().encode(charset)
        environ = {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": len(body), **environ}
        post.input = environ["wsgi.input"]
        return with_peak(
            lambda: client.generic("POST", path, b"{}", content_type=f"application/json; charset={charset}", **environ)
        )

    return post


@slow
def test_a_history_of_many_photos_costs_almost_no_memory(post):
    response, peak = post([*[says([photo(5 * MB)], "old")] * 12, says("Hi")])

    assert response.status_code == 200
    assert Turn.objects.get().input == "Hi"
    assert peak < 2 * MB


@slow
def test_the_largest_file_may_be_sent_and_a_larger_one_stops_nothing(post, configure):
    configure(MAX_FILE_BYTES=4 * MB)
    images.fit(b"", "image/png")  # so that importing Pillow is not measured
    largest, larger, huge = (says([photo(size)], str(size)) for size in (4 * MB, 4 * MB + 1, 12 * MB))

    response, peak = post([largest])
    assert response.status_code == 200
    assert Turn.objects.get().attachments.get().size == 4 * MB
    assert peak < 5 * len(compact(largest))

    assert "MAX_FILE_BYTES" in post([largest, larger])[0].json()["files"][0]
    response, peak = post([largest, larger, huge])
    assert response.status_code == 413
    assert "MAX_FILE_BYTES" in response.text
    assert peak < 2 * MB
    assert post([largest, larger, huge, says("Hi")])[0].status_code == 200


@slow
@pytest.mark.parametrize("content", [[{}] * 35_000, json.loads("[" * 250 + "]" * 250)], ids=["dense", "deep"])
def test_a_message_that_could_not_be_parsed_does_not_stop_the_next(post, content):
    assert post([says(content, "old")])[0].status_code in (400, 413)
    assert post([says(content, "old"), says("Hi")])[0].status_code == 200


def test_a_body_over_the_limit_is_refused_unread(post):
    response, _ = post([says("Hi")], CONTENT_LENGTH=histories.LONGEST_BODY + 1)

    assert response.status_code == 413
    assert "only the newest" in response.json()["detail"]
    assert post.input.tell() == 0


@slow
def test_too_much_punctuation_or_too_many_messages_are_refused_cheaply(post):
    response, peak = post([says([[]] * 1_400_000, "old"), says("Hi")])
    assert response.status_code == 413
    assert peak < 2 * MB

    assert "20000 messages" in post([*[{}] * 20_000, says("Hi")])[0].text


@slow
def test_an_anonymous_callers_large_body_is_not_read_even_for_an_authenticator(post, monkeypatch):
    seen = []

    class TokenInBody(BaseAuthentication):
        def authenticate(self, request):
            seen.append(request.data.get("runId"))

    monkeypatch.setattr(View, "authentication_classes", [TokenInBody])

    assert post([says("Hi")], client_of(None))[0].status_code == 403
    assert post([says([photo(3 * MB)])], client_of(None))[0].status_code == 403
    assert post.input.tell() == 0
    assert seen == ["r", None]


def test_a_history_may_be_in_another_charset(post):
    post([says("Old", "old"), says("Чайник ≛")], charset="utf-16")  # the bytes of the last are a bracket and a quote
    assert Turn.objects.get().input == "Чайник ≛"


def test_messages_that_cannot_be_found_unparsed_are_refused(api, chat):
    body = f'{{"id": "{chat.pk}", "\\u006dessages": [{json.dumps(says("Hi"))}]}}'
    assert "no escapes" in api.post("/api/ai-sdk/", body, content_type="application/json").text


def test_djangos_limit_still_applies_to_other_routes(api, chat, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 1000
    assert api.post(f"/api/conversations/{chat.pk}/turns/", {"input": "a" * 1000}).status_code == 413
    assert api.post("/api/ai-sdk/", {"id": chat.pk, "messages": [says("a" * 1000)]}).status_code == 200


texts = st.text('\\"[]{},: é') | st.sampled_from(["messages", ',"messages":[{}]'])
values = st.recursive(texts | st.none(), lambda each: st.lists(each) | st.dictionaries(texts, each), max_leaves=6)
objects = st.dictionaries(texts, values, max_size=3)


@slow
@settings(deadline=None, database=None, derandomize=True, max_examples=50)
@given(objects, st.lists(objects, max_size=4), st.integers(1, 9), st.sampled_from([None, 2]))
def test_the_outline_agrees_with_a_parser_wherever_the_pieces_end(fields, messages, piece, indent):
    file = io.BytesIO(json.dumps({**fields, "messages": messages}, indent=indent, ensure_ascii=False).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(outline, "PIECE", piece)
        assert [json.loads(span.read(file)) for span in outline.find_messages(file)] == messages
