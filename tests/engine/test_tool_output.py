"""A tool's files and sources: who gets them, and that files are stored once."""

import base64
import json
import random
from contextlib import suppress
from datetime import timedelta
from io import BytesIO

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import storages
from django.db.models import F
from PIL import Image

import agentkit
from agentkit import Approval, Source, ToolOutput, Wait, tool
from agentkit.models import Attachment
from agentkit.models.attachment import FilePart
from tests.conftest import client_of, person
from tests.support.files import CSV, PNG, chart, export, stored_files
from tests.support.helpers import FAULTS, Crash, at_every_commit, drain, fresh
from tests.support.provider import Raw, call


@pytest.fixture
def give(agent, model, chat):
    """Has a tool return something, and gives its execution."""

    def give(function=export, *, effect="read", **options):
        agent(tool(function, name="give", effect=effect, **options))
        model.will(call("give"))
        return agentkit.run(chat, "Go.").tool_executions.get()

    return give


@pytest.fixture
def new_files():
    before = stored_files()
    return lambda: stored_files() - before


def move_what_was_left(give):
    Attachment.objects.update(staged_at=F("staged_at") - timedelta(minutes=11))
    give(chart)


def test_the_model_reads_the_result_and_the_names_and_the_owner_gets_the_bytes(give, model, api, new_files):
    execution = give()
    assert execution.result == "One row."
    (read,) = model.prompts[1].results
    assert all(word in read for word in ("One row.", "rows.csv", "Help", "/help/7/"))
    assert "total" not in read

    shown = api.get(f"/api/tool-executions/{execution.pk}/").json()
    (file,) = shown["files"]
    assert file == {"id": file["id"], "name": "rows.csv", "media_type": "text/csv", "size": len(CSV)}
    assert shown["sources"] == [{"title": "Help", "address": "/help/7/", "url": "/help/7/"}]
    assert [each["id"] for each in api.get(f"/api/turns/{execution.turn_id}/").json()["attachments"]] == [file["id"]]
    download = api.get(f"/api/attachments/{file['id']}/")
    assert download.getvalue() == CSV
    assert download["Content-Disposition"] == 'attachment; filename="rows.csv"'
    assert len(new_files()) == 1
    assert not FilePart.objects.exists()


def test_nobody_else_can_download_it(give, chat, clerk):
    (file,) = give().files
    agentkit.take_over(chat, by=clerk)
    for user in (clerk, person("stranger"), person("root", is_staff=True, is_superuser=True)):
        assert client_of(user).get(f"/api/attachments/{file['id']}/").status_code == 404


def test_a_private_tool_shows_the_owner_nothing(give, api, chat, model):
    def secret():
        return ToolOutput("x", files=[ContentFile(PNG, "SECRET.png")], sources=[Source(title="SECRET")])

    execution = give(secret, private=True)
    assert model.prompts[1].texts("user")[-1] == "<image_url>"
    assert api.get(f"/api/attachments/{execution.files[0]['id']}/").status_code == 404
    turn = f"turns/{execution.turn_id}/"
    of_chat = [f"{each}/{chat.pk}/messages/" for each in ("conversations", "ai-sdk", "ag-ui")]
    for path in (turn, f"{turn}events/", f"tool-executions/{execution.pk}/", *of_chat):
        response = api.get(f"/api/{path}")
        assert response.status_code == 200, path
        assert b"SECRET" not in response.getvalue(), path


def test_staff_see_them_in_the_admin_as_text(give, chat, root):
    sources = [Source(title="<i>Help", url="/help/7/"), Source(title="Trap", url="javascript:alert(1)")]
    execution = give(lambda: ToolOutput(files=[ContentFile(CSV, "<b>.csv")], sources=sources))
    for path in (f"conversation/{chat.pk}", f"toolexecution/{execution.pk}"):
        page = root.get(f"/admin/agentkit/{path}/change/").text
        assert all(each in page for each in ("&lt;b&gt;.csv", "&lt;i&gt;Help", 'href="/help/7/"', "Trap"))
        assert 'href="javascript' not in page


def test_an_address_is_a_link_only_if_it_is_http_https_or_a_path(give):
    links = ["https://example.com/a?b#c", "HTTP://example.com", "/help/7/", "/"]
    others = ["javascript:alert(1)", " data:text/html,x", "//example.com", "/\\example.com", "/\t/example.com"]
    others += ["help/7", "https:example.com", "https:///x", "file:///etc/hosts", "http\u017f://example.com", ""]
    execution = give(lambda: ToolOutput(sources=[Source(title="A", url=url) for url in links + others]))
    assert [source["url"] for source in execution.sources] == links + [None] * len(others)


@pytest.mark.parametrize(
    ("alias", "kind"), [("chat", "<image_url>"), ("responses", "<input_image>"), ("claude", "<image>")]
)
def test_a_model_sees_an_image_after_all_the_results_and_in_later_turns(agent, model, chat, alias, kind):
    agent(tool(chart, effect="read"), tool(export, effect="read"), model=f"{alias}:m")
    model.will([call("chart"), call("export")])
    agentkit.run(chat, "Go.").raise_for_status()
    agentkit.run(chat, "And?")
    assert [role for role, _ in model.prompts[1].items][-4:] == ["result", "result", "user", "user"]
    assert model.prompts[1].items[-1] == ("user", kind)
    assert json.dumps(model.prompts[2].body).count(base64.b64encode(PNG).decode()) == 1


def test_a_model_that_takes_no_images_goes_on_without(give, model, chat):
    model.default = lambda prompt: Raw(400) if "<image_url>" in prompt.texts("user") else "Done."
    assert give(chart).turn.output_text == "Done."
    asked = len(model.prompts)
    agentkit.run(chat, "And?").raise_for_status()
    assert len(model.prompts) == asked + 1


def test_a_large_image_is_scaled_for_the_model_and_not_for_the_owner(give):
    Image.new("L", (9000, 30)).save(wide := BytesIO(), "PNG")
    attachment = give(lambda: ToolOutput(files=[ContentFile(wide.getvalue(), "wide.png")])).turn.attachments.get()
    assert Image.open(BytesIO(attachment.read())).width < 9000
    assert attachment.open_original().read() == wide.getvalue()


@pytest.mark.parametrize("size", [0, pytest.param(9_000_000, marks=pytest.mark.slow)])
def test_a_file_of_any_size_comes_back_whole(give, tmp_path, size):
    (path := tmp_path / "noise.bin").write_bytes(data := random.Random(1).randbytes(size))
    assert give(lambda: ToolOutput(files=[path])).turn.attachments.get().open_original().read() == data


@pytest.mark.parametrize("effect", ["atomic", pytest.param("idempotent", marks=pytest.mark.slow)])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_file_is_stored_once_whatever_dies_and_goes_with_its_conversation(agent, model, new_files, fault, effect):
    agent(tool(export, effect=effect))
    model.works_through(call("export"), "Done.")
    for turn in at_every_commit(lambda: agentkit.send(agentkit.start("bot"), "Go."), fault):
        attachment = Attachment.objects.get()
        assert attachment.open_original().read() == CSV
        assert {f"agentkit/{name}" for name in new_files()} <= {attachment.path}
        turn.conversation.delete()
        assert not new_files()
        assert not FilePart.objects.exists()


@pytest.mark.parametrize("trouble", [OSError, Crash])
def test_a_file_that_could_not_be_moved_is_served_and_later_moved(give, api, monkeypatch, new_files, trouble):
    storage = type(storages["default"])
    save = storage._save

    def save_and_fail(self, name, content):
        save(self, name, ContentFile(b"half"))
        raise trouble

    with monkeypatch.context() as patch, suppress(Crash):
        patch.setattr(storage, "_save", save_and_fail)
        give()
    attachment = Attachment.objects.get()
    assert api.get(f"/api/attachments/{attachment.pk}/").getvalue() == CSV

    move_what_was_left(give)
    assert not FilePart.objects.exists()
    assert {f"agentkit/{name}" for name in new_files()} == {each.path for each in Attachment.objects.all()}
    assert attachment.open_original().read() == CSV


def test_no_copy_is_forgotten_if_storage_also_fails_to_delete(give, monkeypatch, new_files):
    storage = type(storages["default"])
    save = storage._save
    with monkeypatch.context() as patch:
        patch.setattr(storage, "_save", lambda *args: save(*args) and 1 / 0)
        give()
    with monkeypatch.context() as patch:
        patch.setattr(storage, "delete", lambda *args: 1 / 0)
        move_what_was_left(give)
    move_what_was_left(give)
    assert not FilePart.objects.exists()
    assert {f"agentkit/{name}" for name in new_files()} == {each.path for each in Attachment.objects.all()}


def test_a_slow_move_gives_way_to_a_later_one(give, monkeypatch, new_files):
    storage = type(storages["default"])
    save = storage._save

    def be_overtaken(*args):
        monkeypatch.setattr(storage, "_save", save)
        move_what_was_left(give)
        return save(*args)

    monkeypatch.setattr(storage, "_save", be_overtaken)
    assert give().turn.attachments.get().open_original().read() == CSV
    assert {f"agentkit/{name}" for name in new_files()} == {each.path for each in Attachment.objects.all()}


def test_a_conversation_that_is_deleted_during_the_move_leaves_no_file(agent, model, chat, monkeypatch, new_files):
    save = type(storages["default"])._save

    def delete_and_save(self, name, content):
        fresh(chat).delete()
        return save(self, name, content)

    monkeypatch.setattr(type(storages["default"]), "_save", delete_and_save)
    agent(tool(export))
    model.will(call("export"))
    agentkit.send(chat, "Go.")
    drain()
    assert not Attachment.objects.exists()
    assert not new_files()


def test_a_preview_stores_nothing(give, staff):
    execution = give(effect="atomic", approval=Approval(permission="desk.approve", preview=True))
    assert execution.preview == "One row."
    assert not Attachment.objects.exists()
    agentkit.approve(execution, by=staff)
    drain()
    assert Attachment.objects.get().staged_at is None


@pytest.mark.parametrize(
    ("output", "why"),
    [
        ({"files": [ContentFile(b"a", "a")] * 3}, "3 files, and the limit is 2"),
        ({"files": [ContentFile(b"a" * 101, "a")]}, "MAX_FILE_BYTES"),
        ({"files": ["/etc/hosts"]}, "never opened"),
        ({"files": ContentFile(b"a", "a")}, "must be a list"),
        ({"sources": ["/help/"]}, "must be a Source"),
        ({"sources": [Source(title="A")] * 51}, "the limit is 50"),
        ({"sources": [Source(title="A", url="/" * 2001)]}, "the limit is 2000"),
        ({"result": Wait(5)}, "returned by itself"),
    ],
)
def test_a_wrong_output_fails_the_call_and_names_the_cause(give, configure, output, why):
    configure(MAX_FILES=2, MAX_FILE_BYTES=100)
    execution = give(lambda: ToolOutput(**output))
    assert execution.status == "failed"
    assert why in execution.error_detail
    assert not Attachment.objects.exists()


def test_an_export_has_the_files_and_sources(give, owner):
    give()
    exported = json.dumps(agentkit.export(owner), default=str)
    assert base64.b64encode(CSV).decode() in exported
    assert "/help/7/" in exported
