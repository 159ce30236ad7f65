"""The requests that `scale` and `waits` time. They go through Django's whole stack, but no socket."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import quote
from django.contrib.auth import get_user_model
from django.core.cache import cache
from django.test import Client
from django.urls import reverse
from rest_framework.authtoken.models import Token

from agentkit.models import Conversation, Turn
from agentkit.tasks import sweep_stale_turns
from benchmarks.harness.report import expect

_visits: dict[str, Callable[[], None]] = {}


def prepare() -> list[str]:
    users = get_user_model().objects
    typical = users.get(username="user-1")
    heavy = users.get(username="owner")
    _visits.update(_lists("a typical user", typical))
    _visits.update(_lists("the owner of a tenth", heavy))
    _visits.update(_details(typical))
    _visits.update(_admin(users.create_superuser("staff")))
    _visits["admin: usage, with nothing cached"] = lambda: (cache.clear(), _visits["admin: usage"]())[1]
    _visits["sweep"] = lambda: expect("the turns swept", sweep_stale_turns(), {})
    # Last, since no worker takes these turns and the sweep would find them.
    idle = iter(Conversation.objects.filter(owner=heavy).values_list("pk", flat=True)[:1000])
    _visits["send"] = partial(_send, _client(heavy), idle)
    return list(_visits)


def prepare_with_waits() -> list[str]:
    users = get_user_model().objects
    typical = users.get(username="user-1")
    turn = Turn.objects.filter(conversation__owner=typical).earliest("created_at")
    staff = Client()
    staff.force_login(users.create_superuser("staff"))
    _visits["an idle sweep"] = lambda: expect("the turns swept", sweep_stale_turns(), {})
    _visits["a long poll of a turn that waits"] = _page(_client(typical), f"/api/turns/{turn.pk}/?wait=9", "waiting")
    _visits["a user's list of waits"] = _page(_client(typical), "/api/waits/", '"results":[]')
    _visits["the admin's inbox"] = _page(
        staff, reverse("admin:agentkit_approvalspage_changelist"), "Nothing is waiting"
    )
    return list(_visits)


def visit(name: str) -> float:
    began = time.perf_counter()
    _visits[name]()
    return time.perf_counter() - began


def count_swept() -> int:
    return len(sweep_stale_turns(older_than=0, dry_run=True))


def _client(user: Any) -> Client:
    return Client(headers={"Authorization": f"Token {Token.objects.get_or_create(user=user)[0].key}"})


def _page(client: Client, url: str, must_show: str) -> Callable[[], None]:
    def get() -> None:
        response = client.get(url)
        expect(f"the status of {url}", response.status_code, 200)
        expect(f"{url} shows {must_show}", must_show.encode() in response.content, True)

    return get


def _lists(who: str, user: Any) -> Iterator[tuple[str, Callable[[], None]]]:
    newest = Turn.objects.filter(conversation__owner=user).latest("created_at")
    yield f"list conversations, {who}", _page(_client(user), "/api/conversations/", newest.conversation_id)
    yield f"list turns, {who}", _page(_client(user), "/api/turns/", newest.pk)


def _details(user: Any) -> Iterator[tuple[str, Callable[[], None]]]:
    turn = Turn.objects.filter(conversation__owner=user).earliest("created_at")
    client = _client(user)
    conversation_url = f"/api/conversations/{turn.conversation_id}/"
    turn_url = f"/api/turns/{turn.pk}/"
    yield "a conversation", _page(client, conversation_url, turn.conversation_id)
    yield "its messages", _page(client, f"{conversation_url}messages/", turn.messages.latest("sequence").pk)
    yield "a turn", _page(client, turn_url, turn.output_text)
    yield "its executions", _page(client, f"{turn_url}tool-executions/", turn.tool_executions.latest("sequence").pk)
    yield "its model calls", _page(client, f"{turn_url}model-calls/", turn.model_calls.latest("created_at").pk)


def _admin(staff: Any) -> Iterator[tuple[str, Callable[[], None]]]:
    client = Client()
    client.force_login(staff)
    for model in admin.site._registry:
        meta = model._meta
        if meta.app_label != "agentkit":
            continue
        view = f"admin:agentkit_{meta.model_name}"
        name = f"admin: {meta.verbose_name_plural}"
        if meta.proxy or not model.objects.exists():  # a page that lists no rows
            yield name, _page(client, reverse(f"{view}_changelist"), str(meta.verbose_name_plural).capitalize())
            continue
        newest = model.objects.latest("created_at").pk
        oldest = model.objects.earliest("created_at").pk
        yield name, _page(client, reverse(f"{view}_changelist"), quote(newest))
        yield f"admin: one {meta.verbose_name}", _page(client, reverse(f"{view}_change", args=[quote(oldest)]), oldest)


def _send(client: Client, idle: Iterator[str]) -> None:
    response = client.post(f"/api/conversations/{next(idle)}/turns/", {"input": "Again"}, "application/json")
    expect("the answer to a send", (response.status_code, response.json().get("sequence")), (202, 2))
