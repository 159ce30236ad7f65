"""A conversation's subject whose model a router sends to another database."""

import pytest
from django.contrib.contenttypes.models import ContentType
from django.db import connections
from django.urls import reverse

import agentkit
from agentkit import ToolContext, tool
from agentkit.models import Conversation
from tests.project.desk.models import Ticket
from tests.support.helpers import fresh
from tests.support.provider import call


class TicketsElsewhere:
    def db_for_write(self, model, **hints):
        return "tickets" if model is Ticket else None

    db_for_read = db_for_write


class TicketsWithALaggingReplica(TicketsElsewhere):
    def db_for_read(self, model, **hints):
        return "default" if model is Ticket else None


@pytest.fixture
def ticket(settings, monkeypatch, tmp_path):
    """It counts 7. In agentkit's database a row with the same key counts 0."""
    decoy = Ticket.objects.create()
    other = {"ENGINE": "django.db.backends.sqlite3", "NAME": tmp_path / "tickets.sqlite3"}
    monkeypatch.setattr(
        connections, "settings", connections.configure_settings({**connections.settings, "tickets": other})
    )
    with connections["tickets"].cursor() as cursor:
        cursor.execute("PRAGMA synchronous=OFF")
        cursor.execute(f"CREATE TABLE {Ticket._meta.db_table} (id, owner_id, count)")
        cursor.execute(f"CREATE TABLE {ContentType._meta.db_table} (id integer PRIMARY KEY, app_label, model)")
    settings.DATABASE_ROUTERS = [TicketsElsewhere()]
    yield Ticket.objects.create(pk=decoy.pk, count=7)
    connections["tickets"].close()
    del connections["tickets"]
    ContentType.objects.clear_cache()


def test_a_conversation_has_that_row(ticket):
    conversation = agentkit.start("bot", subject=ticket)

    assert conversation.subject is ticket
    assert fresh(conversation).subject.count == 7
    assert Conversation.objects.prefetch_related("subject").get().subject.count == 7


def test_it_is_never_read_from_a_replica(ticket, settings):
    settings.DATABASE_ROUTERS = [TicketsWithALaggingReplica()]

    assert fresh(agentkit.start("bot", subject=ticket)).subject.count == 7


def test_it_follows_a_change_of_key_and_is_none_once_the_row_is_deleted(ticket):
    conversation = agentkit.start("bot", subject=ticket)
    other = Ticket.objects.create(count=8)

    conversation.subject_id = str(other.pk)
    assert conversation.subject.count == 8

    ticket.delete()
    assert fresh(conversation).subject is None


@pytest.mark.parametrize("effect", ["atomic", "external"])
def test_instructions_and_tools_get_that_row(ticket, agent, model, effect):
    def count(ctx: ToolContext):
        return ctx.subject.count

    agent(tool(count, effect=effect, timeout=30), instructions=lambda ctx: f"It counts {ctx.subject.count}.")
    model.will(call("count"))

    assert agentkit.run("bot", "Go", subject=ticket).tool_executions.get().result == 7
    assert model.prompts[0].system == "It counts 7."


@pytest.mark.slow
def test_the_api_and_the_admin_name_that_row(ticket, agent, api, root):
    agent(subjects=lambda user: Ticket.objects.all())

    created = api.post(reverse("agentkit:conversation-list"), {"agent": "bot", "subject": str(ticket.pk)}).json()
    page = root.get(reverse("admin:agentkit_conversation_change", args=[created["id"]]))

    assert created["subject"] == {"type": "desk.ticket", "id": str(ticket.pk)}
    assert f"ticket {ticket.pk}" in page.text
    assert Conversation.objects.get().subject.count == 7


def test_a_preview_may_read_it_but_not_write_to_it(ticket, agent, model, owner):
    def look(ctx: ToolContext):
        return ctx.subject.count

    def spoil():
        Ticket.objects.update(count=0)

    agent(*(tool(each, effect="atomic", approval=agentkit.Approval(preview=True)) for each in (look, spoil)))
    model.will([call("look"), call("spoil")])

    looked, spoilt = agentkit.run("bot", "Go", subject=ticket, owner=owner).tool_executions.all()

    assert looked.preview == 7
    assert "can't write to the database 'tickets'" in spoilt.error_detail
    assert fresh(ticket).count == 7
