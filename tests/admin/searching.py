"""What the tests of search share."""

from datetime import timedelta

from django.utils import timezone

from agentkit.models import Conversation, Message
from tests.admin.pages import url


def found(client, model, term, **filters):
    response = client.get(url(model), {"q": term, **filters})
    assert response.status_code == 200
    return list(response.context["cl"].result_list)


def saying(text, owner=None, agent_name="bot", days_ago=0):
    at = timezone.now() - timedelta(days=days_ago)
    conversation = Conversation.objects.create(agent_name=agent_name, owner=owner, created_at=at)
    blocks = [{"type": "text", "text": text}]
    Message.objects.create(conversation=conversation, sequence=1, role="user", blocks=blocks, created_at=at)
    return conversation
