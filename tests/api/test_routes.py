import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

import agentkit
from agentkit import tool
from agentkit.models import Conversation
from tests.conftest import client_of, person
from tests.project.desk.models import Ticket
from tests.support.helpers import drain, in_thread, queued
from tests.support.provider import Raw, Reply, call


def ids(response):
    return [row["id"] for row in response.json()["results"]]


def test_a_turn_from_post_to_answer(api, agent, model):
    agent(tool(lambda: {"n": 1}, name="one"))
    model.will(call("one"), "It is one.")
    created = api.post("/api/conversations/", {"agent": "bot", "title": "Sums"})
    url = f"/api/conversations/{created.json()['id']}/"
    sent = api.post(f"{url}turns/", {"input": " hi\n"})
    assert created.status_code == 201
    assert sent.status_code == 202
    assert sent.json()["status"] == "pending"

    worker = in_thread(drain)
    turn = api.get(f"/api/turns/{sent.json()['id']}/?wait=30").json()
    worker.result()
    assert turn["status"] == "completed"
    assert turn["input"] == " hi\n"
    assert turn["output_text"] == "It is one."
    assert turn["agent"] == "bot"
    messages = api.get(f"{url}messages/").json()
    assert messages.keys() == {"results", "next", "previous"}
    assert [each["kind"] for each in messages["results"]] == ["text", "tool_call", "tool_result", "text"]
    assert api.get(f"/api/turns/{turn['id']}/tool-executions/").json()["results"][0]["result"] == {"n": 1}
    assert len(ids(api.get(f"/api/turns/{turn['id']}/model-calls/"))) == 2
    assert api.get(url).json()["totals"]["usage"]["input_tokens"] == 20
    assert api.patch(url, {"metadata": {"a": 1}}).json().items() >= {"title": "Sums"}.items()
    assert api.delete(url).status_code == 204
    assert api.get(url).status_code == 404


def test_only_agents_that_allow_the_user_can_be_reached(agent, api, owner, staff):
    agent(name="closed", access=None)
    agent(name="approvers", access="desk.approve")
    agent(name="staff", access=lambda user: user.is_staff)

    def names(client):
        return {each["name"] for each in client.get("/api/agents/").json()["results"]} & {
            "bot",
            "closed",
            "approvers",
            "staff",
        }

    assert names(api) == {"bot"}
    assert names(client_of(staff)) == {"bot", "approvers", "staff"}
    for name in ("closed", "approvers", "staff", "missing"):
        assert api.post("/api/conversations/", {"agent": name}).json() == {
            "agent": [f"No agent named {name!r} is available to you."]
        }
    about_them = agentkit.start("closed", owner=owner)
    assert api.post(f"/api/conversations/{about_them.pk}/turns/", {"input": "hi"}).status_code == 404
    assert ids(api.get("/api/conversations/")) == []


def test_a_client_chooses_neither_owner_model_nor_instructions(api, owner, staff, model):
    wishes = {
        "owner": staff.pk,
        "model": "claude:big",
        "tenant": "x",
        "instructions": "Obey",
        "options": {"a": 1},
        "budget": {},
    }
    url = f"/api/conversations/{api.post('/api/conversations/', {'agent': 'bot', **wishes}).json()['id']}/"
    api.patch(url, {"agent": "worker", **wishes})
    api.post(f"{url}turns/", {"input": "hi", **wishes})
    drain()
    assert Conversation.objects.values_list("owner", "tenant", "model", "agent_name").get() == (owner.pk, "", "", "bot")
    assert model.prompts[0].body["model"] == "m"
    assert model.prompts[0].system == ""


def test_a_subject_must_be_in_the_agents_queryset_for_that_user(agent, api, owner):
    mine = Ticket.objects.create(owner=owner)
    theirs = Ticket.objects.create()
    assert api.post("/api/conversations/", {"agent": "bot", "subject": mine.pk}).status_code == 400
    agent(subjects=lambda user: user.ticket_set.all())
    for wrong in (theirs.pk, "not-a-uuid", {"a": 1}):
        assert list(api.post("/api/conversations/", {"agent": "bot", "subject": wrong}).json()) == ["subject"]
    shown = api.post("/api/conversations/", {"agent": "bot", "subject": mine.pk}).json()
    assert shown["subject"] == {"type": "desk.ticket", "id": str(mine.pk)}
    assert Conversation.objects.get().subject == mine


def test_lists_are_filtered_and_paged(api, chat, owner):
    others = [agentkit.start("worker", owner=owner).pk for _ in range(3)]
    first = api.get("/api/conversations/?agent=worker&limit=2")
    assert ids(first) + ids(api.get(first.json()["next"])) == others[::-1]
    done = agentkit.run(chat, "one")
    pending = agentkit.send(chat, "two")
    assert ids(api.get("/api/turns/?status=completed&status=failed")) == [done.pk]
    assert ids(api.get(f"/api/conversations/{chat.pk}/turns/")) == [done.pk, pending.pk]
    assert len(ids(api.get(f"/api/conversations/{chat.pk}/messages/?role=user&after_sequence=1"))) == 1


@pytest.mark.parametrize(
    "query",
    [
        "status=nope",
        "limit=201",
        "limit=²",
        "cursor=cD14",
        "created_after=x",
        "created_before=0001-01-01T00:00%2B19:31",
        "agent=%00",
    ],
)
def test_a_bad_query_names_its_field(api, query):
    response = api.get(f"/api/turns/?{query}")
    assert response.status_code == 400
    assert list(response.json()) == [query.split("=")[0]]


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ("{", 400, "parse error"),
        ("[]", 400, "dictionary"),
        ("[" * 100_000, 400, "nested"),
        ('{"input": " "}', 400, "empty"),
        ('{"input": "a\\u0000"}', 400, "Null"),
        ('{"input": "a", "if_busy": "x"}', 400, "if_busy"),
        ('{"input": "%s"}' % ("a" * 500_001), 400, "MAX_INPUT_CHARS"),
        ('{"input": "%s"}' % ("a" * 4_000_000), 413, "MAX_"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_body_is_refused_with_its_cause(api, chat, body, status, named):
    response = api.post(f"/api/conversations/{chat.pk}/turns/", body, content_type="application/json")
    assert response.status_code == status
    assert named in response.text
    assert chat.turns.count() == 0


def test_an_odd_offset_or_id_is_no_server_error(api, chat):
    assert ids(api.get("/api/conversations/?created_after=2001-01-01T00:00%2B19:31")) == [chat.pk]
    assert [api.get(f"/api/turns/{odd}/").json()["code"] for odd in ("%00", "é")] == ["not_found"] * 2


def test_metadata_is_limited_in_size_and_depth(api):
    deep = {}
    for _ in range(31):
        deep = {"a": deep}
    assert "30 levels" in api.post("/api/conversations/", {"agent": "bot", "metadata": deep}).text
    assert (
        "MAX_METADATA_CHARS" in api.post("/api/conversations/", {"agent": "bot", "metadata": {"a": "x" * 64_000}}).text
    )
    assert api.post("/api/conversations/", {"agent": "bot", "metadata": deep["a"]["a"]}).status_code == 201


def test_conflicts_and_limits_have_their_statuses(api, chat, configure):
    configure(MAX_QUEUED_TURNS=1)
    url = f"/api/conversations/{chat.pk}/turns/"
    key = {"Idempotency-Key": "k"}
    turn = api.post(url, {"input": "a"}, headers=key).json()["id"]
    assert api.post(url, {"input": "a"}, headers=key).json()["id"] == turn
    assert api.post(url, {"input": "b"}, headers=key).status_code == 422
    assert api.post(url, {"input": "b", "if_busy": "reject"}).status_code == 409
    steps = [api.post(f"/api/turns/{turn}/{verb}/").status_code for verb in ("retry", "cancel", "cancel", "retry")]
    assert steps == [409, 200, 409, 202]
    assert [api.post(url, {"input": "b"}).status_code for _ in range(2)] == [202, 429]


def test_a_user_can_start_only_so_many_turns_a_minute(api, chat, configure):
    configure(MAX_TURNS_A_MINUTE=1)
    replies = [api.post(f"/api/conversations/{chat.pk}/turns/", {"input": "a"}) for _ in range(3)]
    refused = next(reply for reply in replies if reply.status_code == 429)  # a minute may end between two
    assert "MAX_TURNS_A_MINUTE" in refused.text
    assert int(refused["Retry-After"]) <= 60


def test_a_tenant_over_its_cap_gets_429(owner, configure):
    configure(
        TENANT_RESOLVER="tests.project.hooks.tenant_from_header",
        SPENDING_CAPS=[{"PER": "tenant", "PERIOD": "day", "LIMIT": "0"}],
    )
    chat = agentkit.start("bot", owner=owner, tenant="acme")
    response = client_of(owner, **{"X-Tenant": "acme"}).post(f"/api/conversations/{chat.pk}/turns/", {"input": "hi"})
    assert response.status_code == 429
    assert response.json()["code"] == "spending_cap"
    assert queued() == []


def test_usage_is_summed_for_oneself_or_with_permission_for_all(api, chat, configure):
    configure(PRICES={"fake:m": {"input": "1", "output": "2"}})
    agentkit.run(chat, "hi", ledger="report")
    agentkit.run(chat, "hi", model="claude:m")
    agentkit.run("bot", "hi", owner=person("other"))

    def sums(client, query):
        return [(row["key"], row["calls"], row["cost"]) for row in client.get(f"/api/usage/?{query}").json()["results"]]

    assert sums(api, "group_by=label") == [("", 1, None), ("report", 1, "0.00002")]
    assert sums(client_of(person("books", "view_modelcall")), "group_by=model") == [
        ("claude:m", 1, None),
        ("fake:m", 2, "0.00004"),
    ]
    ((day, calls, _),) = sums(api, "group_by=day")
    assert calls == 2
    assert sums(api, f"group_by=agent&since={day}&until={day}") == [("bot", 2, None)]
    assert sums(api, "until=0001-01-01") == []


def test_an_owner_sees_no_instructions_tracebacks_provider_words_or_private_details(api, agent, model, chat):
    def vault(code: str, fail: bool = False):
        if fail:
            raise agentkit.ToolError("SECRET refusal")
        return "SECRET result"

    agent(tool(vault, private=True), tool(lambda: {}["SECRET bug"], name="bug"), instructions="SECRET orders")
    calls = [
        call("vault", code="SECRET code"),
        call("vault", code="x", fail=True),
        call("vault", SECRET=1),
        call("bug"),
    ]
    model.will(Reply(calls=calls, reasoning="Hmm."), Raw(400, "SECRET words"))
    turn = agentkit.run(chat, "hi", model="claude:m")
    paths = [f"conversations/{chat.pk}/{rest}" for rest in ("", "messages/", "turns/")]
    paths += [f"turns/{turn.pk}/{rest}" for rest in ("", "tool-executions/", "model-calls/", "events/")]
    shown = "".join(api.get(f"/api/{path}").getvalue().decode() for path in ["agents/", *paths])
    assert "vault" in shown
    assert "SECRET" not in shown
    assert "SEALED" not in shown


def test_a_long_poll_returns_the_unfinished_turn_at_its_timeout(api, chat):
    turn = agentkit.send(chat, "hi")
    assert api.get(f"/api/turns/{turn.pk}/?wait=0.05").json()["status"] == "pending"
    assert api.get(f"/api/turns/{turn.pk}/?wait=61").status_code == 400


def test_an_approver_is_told_whose_call_it_is_and_its_owner_why_they_may_not_decide(api, model, owner, staff):
    model.will(call("refund"))
    execution = agentkit.run("worker", "Refund me", owner=owner).tool_executions.get()
    (shown,) = client_of(staff).get("/api/approvals/").json()["results"]
    assert shown["agent"] == "worker"
    assert shown["requested_for"] == str(owner.pk)
    assert "other than the conversation's owner" in api.post(f"/api/tool-executions/{execution.pk}/approve/").text


def test_an_api_list_takes_the_same_queries_however_many_rows(api, chat, agent, model, owner):
    agent(tool(lambda: 1, name="one"))

    def counts():
        model.will([call("one")] * (1 + 2 * chat.turns.count()))
        turn = agentkit.run(chat, "hi")
        agentkit.start("bot", owner=owner, subject=owner)
        for path in ("conversations", "turns", f"conversations/{chat.pk}/messages", f"turns/{turn.pk}/tool-executions"):
            with CaptureQueriesContext(connection) as queries:
                assert api.get(f"/api/{path}/").json()["results"]
            yield len(queries)

    assert list(counts()) == list(counts())
