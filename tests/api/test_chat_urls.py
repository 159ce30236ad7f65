"""`agentkit.chat_urls` has what a customer's chat needs, and nothing on models or money."""

import re

import pytest

import agentkit
from agentkit import Approval, chat_urls, groups, tool, urls
from agentkit.models import Conversation, ToolExecution
from tests.conftest import client_of, person
from tests.support.helpers import drain, fresh
from tests.support.provider import Raw, call

SECRETS = re.compile(r"fake:|\"model\"|token|usage|cost|totals|\$|\bcap\b", re.IGNORECASE)


def events_in(client, chat):
    return client.get(f"/chat/conversations/{chat.pk}/events/?follow=false").getvalue().decode()


def test_every_route_has_the_path_and_the_name_that_it_has_in_the_whole_api():
    def routes(module):
        return {(str(each.pattern), each.name) for each in module.urlpatterns}

    assert routes(chat_urls) < routes(urls)


def test_a_customer_starts_sends_and_confirms_and_no_reply_names_a_model_or_a_cost(agent, api, model, configure):
    configure(PRICES={"fake:m": {"input": "1", "output": "1"}})
    agent(tool(lambda: "Paid.", name="pay", approval=Approval()))
    model.will(call("pay"), "It is paid.")
    started = api.post("/chat/conversations/", {"agent": "bot"})
    url = f"/chat/conversations/{started.json()['id']}/"
    sent = api.post(f"{url}turns/", {"input": "Pay."})
    drain()
    execution = ToolExecution.objects.get()
    approved = api.post(f"/chat/tool-executions/{execution.pk}/approve/")
    drain()

    events = events_in(api, execution.turn.conversation)
    assert "It is paid." in events
    replies = [started, sent, approved, api.get(url), api.get("/chat/conversations/"), api.post(f"{url}cancel/")]
    assert [reply.status_code for reply in replies] == [201, 202, 200, 200, 200, 200]
    for text in (events, *(reply.text for reply in replies)):
        assert not SECRETS.search(text), text


def test_a_failure_keeps_its_code_and_loses_its_details(api, chat, model):
    model.will(Raw(404))
    turn = agentkit.run(chat, "Hi")
    events = events_in(api, chat)

    assert turn.error["code"] in events
    assert turn.error["message"] not in events
    assert api.post(f"/chat/turns/{turn.pk}/retry/").status_code == 202


def test_a_spending_cap_is_not_named(api, chat, configure):
    configure(PRICES={"fake:m": {"input": "1", "output": "1"}})
    configure(SPENDING_CAPS=[{"PER": "owner", "PERIOD": "day", "LIMIT": "0"}])

    refusal = api.post(f"/chat/conversations/{chat.pk}/turns/", {"input": "Hi"})
    assert refusal.status_code == 429
    assert refusal.json()["detail"] == "The assistant is not available now."


@pytest.mark.parametrize("path", ["usage/", "groups/", "agents/", "inbox/", "schema/", "memory-blocks/", "turns/"])
def test_the_rest_of_the_api_is_not_there(api, path):
    assert api.get(f"/chat/{path}").status_code == 404


def test_only_the_methods_that_a_chat_needs_are_there(api, chat):
    url = f"/chat/conversations/{chat.pk}/"

    assert {api.patch(url, {}).status_code, api.delete(url).status_code, api.get(f"{url}turns/").status_code} == {405}


def test_a_customer_can_choose_no_group_model_or_metadata(api, owner):
    group = groups.create(["bot"], by=owner)
    of_group = agentkit.start(group, owner=owner)
    started = api.post("/chat/conversations/", {"agent": "bot", "model": "fake:dear", "metadata": {"vip": True}})

    assert Conversation.objects.values_list("model", "metadata").get(pk=started.json()["id"]) == ("", {})
    assert api.post("/chat/conversations/", {"group": group.pk}).status_code == 400
    assert api.get(f"/chat/conversations/{of_group.pk}/").status_code == 404


def test_a_deleted_groups_conversations_stay_out_of_a_customers_reach(api, owner):
    group = groups.create(["bot"], by=owner)
    of_group = agentkit.start(group, owner=owner)
    group.delete()

    assert of_group.pk not in api.get("/chat/conversations/").text
    assert api.get(f"/chat/conversations/{of_group.pk}/").status_code == 404
    assert api.get(f"/api/conversations/{of_group.pk}/").status_code == 200


def test_staff_get_no_more_here_than_anyone_else(agent, chat, model):
    agent(tool(lambda: "Paid.", name="pay", approval=Approval(permission="desk.approve")))
    model.will(call("pay"))
    execution = agentkit.run(chat, "Pay.").tool_executions.get()
    client = client_of(person("root", is_superuser=True))

    assert client.get(f"/chat/conversations/{chat.pk}/events/").status_code == 404
    assert client.post(f"/chat/tool-executions/{execution.pk}/approve/").status_code == 404
    assert fresh(execution).status == "awaiting_approval"
