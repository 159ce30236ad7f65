import uuid

import pytest
from django.test.utils import isolate_apps
from django.utils.functional import SimpleLazyObject

import agentkit
from agentkit import groups
from agentkit.exceptions import InvalidInput
from tests.api.routes import every_request
from tests.conftest import client_of
from tests.project.desk.models import Person, Ticket


class TokenUser:
    is_authenticated = is_active = True

    def __init__(self, pk):
        self.pk = pk


def signed_in_as(user):
    client = client_of(None)
    client.force_authenticate(user)
    return client


def through_a_proxy(user):
    with isolate_apps("tests.project.desk"):

        class Customer(Person):
            class Meta:
                proxy = True
                app_label = "desk"

    return Customer.objects.get(pk=user.pk)


def test_every_route_tells_a_stateless_user_the_cause_and_the_remedy(make_ids, owner):
    client = signed_in_as(TokenUser(owner.pk))
    for method, path, body, _ in every_request(make_ids()):
        response = getattr(client, method)(path, body)
        assert response.status_code == 403, (method, path)
        assert "TokenUser, which is not a saved desk.Person" in response.json()["detail"]
        assert "authentication class" in response.json()["detail"]


@pytest.mark.parametrize(
    "make",
    [lambda: TokenUser(uuid.uuid4()), Person, lambda: Person(pk="nonsense"), Ticket.objects.create, lambda: 7],
    ids=["token", "unsaved", "malformed key", "another model", "key"],
)
def test_only_a_saved_user_can_own_a_conversation_or_make_or_change_a_group(make):
    with pytest.raises(InvalidInput, match="`owner` must be a saved user"):
        agentkit.start("bot", owner=make())
    with pytest.raises(InvalidInput, match="`by` must be a saved user"):
        groups.create(["bot"], by=make())
    group = groups.create(["bot"])
    with pytest.raises(InvalidInput, match="`by` must be a saved user"):
        groups.update(group, by=make())


@pytest.mark.parametrize(
    "disguise",
    [lambda user: SimpleLazyObject(lambda: user), through_a_proxy, lambda user: Person(pk=user.pk)],
    ids=["lazy", "proxy", "built from its key"],
)
def test_an_object_that_stands_for_a_saved_user_is_that_user(disguise, owner):
    client = signed_in_as(disguise(owner))
    group = client.post("/api/groups/", {"agent_names": ["bot"]}).json()
    conversation = client.post("/api/conversations/", {"group": group["id"]}).json()
    assert owner.agentkit_groups.get().pk == group["id"]
    assert owner.agentkit_conversations.get().pk == conversation["id"]
