"""What the tests of the inbox for taking over share, with a browser or without."""

from tests.conftest import person

INBOX = "/admin/agentkit/inboxpage/"


def supporter(name, *permissions):
    return person(name, "take_over_conversation", *permissions, is_staff=True)


def page_of(conversation):
    return f"{INBOX}{conversation.pk}/"


def replies(conversation):
    return [message.text for message in conversation.messages.filter(kind="text", author__isnull=False)]


def refund(amount: int):
    return f"Paid {amount}."
