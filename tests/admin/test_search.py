"""The lists' search boxes."""

import pytest
from django.db import connection

import agentkit
from agentkit import tool
from agentkit.admin import search
from agentkit.models import Board, BoardTask, Conversation, Message, ModelCall, ToolExecution, Turn, words
from tests.admin.pages import url
from tests.admin.searching import found, saying
from tests.conftest import client_of, person
from tests.project.desk.models import Person
from tests.support.provider import Reply, call


@pytest.fixture(params=["as for a small table", *(["as for a large one"] if connection.vendor == "postgresql" else [])])
def _any_size(request, monkeypatch):
    if "large" in request.param:
        for name in ("FEW", "LATEST", "MOST_LISTED"):
            monkeypatch.setattr(words, name, 1)


def test_a_complaint_is_found_in_each_list_by_username_or_by_words(root, agent, model, owner):
    agent(tool(lambda: "Done.", name="find_Order"))
    model.will(Reply(["Looking for the teapot."], [call("find_Order")]), "It was refunded.")
    turn = agentkit.run("bot", "My kettle leaks", owner=owner)
    agentkit.run("bot", "Good morning", owner=person("other"))

    for term in ("OWNER", "leaks Kettle", "teapot", "refund"):
        assert found(root, Conversation, term) == [turn.conversation], term
        assert found(root, Turn, term) == [turn], term
    assert [message.text for message in found(root, Message, '"kettle"')] == ["My kettle leaks"]
    assert set(found(root, Message, "owner")) == set(turn.messages.all())
    assert set(found(root, ModelCall, "owner")) == set(turn.model_calls.all())
    assert found(root, ModelCall, "kettle") == []  # seeing what was spent is not leave to read what was said
    for term in ("owner", "FIND_order", turn.pk, turn.conversation_id.upper()):
        assert found(root, ToolExecution, term) == [turn.tool_executions.get()], term


@pytest.mark.usefixtures("_any_size")
def test_words_are_found_in_any_script_and_case_and_whatever_marks_surround_them():
    said = {
        "Write to <b>ann@Example.com</b>,\nplease": ["ann@example.com", "please", "b"],
        "Die GRÖSSE ist falsch. Жалоба!": ["grösse", "жалоба"],
        "我想退款谢谢": ["退款"],
        'Order #A1012 is "late"😀\\now': ["a1012", "late", "now", "late & !order:*"],
        "z" * 200: ["Z" * 200],
    }
    conversations = {text: saying(text).pk for text in said}

    def matches(term):
        return [
            pk for _, pk in words.newest_saying(words.words_in(term), "conversation_id", Conversation.objects.all(), 9)
        ]

    for text, terms in said.items():
        for term in terms:
            assert matches(term) == [conversations[text]], term
    for term in ("A101", "ate", "text", "type", "nplease", "late please"):
        assert matches(term) == [], term


def test_whatever_is_typed_gives_a_page(root):
    saying("100% sure")
    for term in ("%", "_", "'", "\\", "a:* | (", "😀", "x " * 2000, "conv_", f"nope_{'0' * 24}", "a\ufffd"):
        assert found(root, Conversation, term) == [], term


@pytest.mark.usefixtures("_any_size")
def test_a_username_or_a_filter_narrows_a_search_and_reaches_past_the_newest_matches(root, owner, monkeypatch):
    monkeypatch.setattr(search, "MOST", 2)
    oldest = [saying("a refund", owner, "worker", days_ago=days) for days in (8, 9)]
    newer = [saying("a refund", days_ago=days) for days in (0, 1, 2)]
    saying("a kettle", owner, "worker")

    assert found(root, Conversation, "refund") == newer[:2]
    assert "Only the newest matches" in root.get(url(Conversation), {"q": "refund"}).text
    assert found(root, Conversation, "owner refund") == oldest
    assert found(root, Conversation, "refund", agent="worker") == oldest
    assert found(root, Conversation, "refund", agent="nobody") == []
    assert "Only the newest matches" not in root.get(url(Conversation), {"q": "kettle"}).text


def test_a_match_is_shown_with_the_words_around_it_and_leads_to_its_place(root):
    message = saying(f"{'Before. ' * 100}The kettle leaks.{' After.' * 100}").messages.get()
    assert "Before. The kettle leaks. After." in root.get(url(Conversation), {"q": "kettle"}).text
    link = f"{url(Conversation, message.conversation_id)}?until=101#{message.pk}"
    assert link in root.get(url(Message), {"q": "kettle"}).text
    viewer = client_of(person("viewer", "view_message", is_staff=True))
    assert url(Conversation) not in viewer.get(url(Message), {"q": "kettle"}).text


@pytest.mark.parametrize(("field", "term"), [("email", "Ann@example.com"), ("last_name", "van Dam")])
def test_a_user_is_found_by_whichever_field_is_the_username(root, monkeypatch, field, term):
    ann = person("ann", email="ann@example.com", last_name="Van Dam")
    conversation = saying("Hello", ann)
    saying("Hello", person("bob"))
    monkeypatch.setattr(Person, "USERNAME_FIELD", field)
    assert found(root, Conversation, term) == [conversation]
    assert found(root, Conversation, "bob") == []


def test_children_are_found_by_their_parents_id_and_tasks_by_their_namespace(root, chat):
    child = Conversation.objects.create(agent_name="bot", parent=chat, root=chat)
    turn = agentkit.send(chat, "Hi")
    child_turn = Turn.objects.create(conversation=child, sequence=1, parent_turn=turn, root_turn=turn)
    assert found(root, Conversation, chat.pk) == [child, chat]
    assert found(root, Turn, turn.pk) == [child_turn, turn]
    for namespace in ("Sprint-7", chat.pk):
        board = Board.objects.create(namespace=namespace, scope=namespace)
        task = BoardTask.objects.create(board=board, number=1, subject="Pack")
        assert found(root, BoardTask, namespace) == [task]
