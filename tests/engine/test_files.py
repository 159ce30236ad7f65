import base64
import json
from pathlib import Path

import pytest
from django.contrib.auth import get_user_model
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage, storages
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

import agentkit
from agentkit.exceptions import Conflict, InvalidInput
from agentkit.models import Attachment
from tests.conftest import client_of, person
from tests.support.files import PDF, PNG, stored_files
from tests.support.helpers import drain
from tests.support.provider import Raw

CP1251 = "Чайник;450".encode("cp1251")


@pytest.mark.parametrize(
    ("alias", "kinds"),
    [
        ("chat", ["<image_url>", "<file>"]),
        ("responses", ["<input_image>", "<input_file>"]),
        ("claude", ["<image>", "<document>"]),
    ],
)
def test_images_and_pdfs_reach_each_protocol_in_this_turn_and_later(chat, model, tmp_path, alias, kinds):
    (path := tmp_path / "bill.txt").write_bytes(PDF)
    agentkit.run(chat, "look", files=[ContentFile(PNG, "a.png"), path], model=f"{alias}:m")
    agentkit.run(chat, "again", model=f"{alias}:m")
    assert model.prompts[1].texts("user") == ["look", *kinds, "again"]
    assert all(base64.b64encode(data).decode() in json.dumps(model.prompts[1].body) for data in (PNG, PDF))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_text_is_read_however_it_was_saved(chat, model, encoding):
    agentkit.run(chat, "", files=[ContentFile("café;5 €\r\n".encode(encoding), "a.csv")])
    (text,) = model.prompts[0].texts("user")
    assert text.endswith(">\ncafé;5 €\r\n\n</file>\n")
    assert ("was assumed" in text) == (encoding == "cp1252")


@pytest.mark.parametrize(
    ("files", "why"),
    [
        (["http://127.0.0.1/a.png"], "never opened"),
        ([ContentFile(b"PK\x03\x04\x00", "a.png")], "not a PNG"),
        ([ContentFile(b"", "a.txt")], "is empty"),
        ([ContentFile(PNG * 9, "a.png")], "MAX_FILE_BYTES"),
        ([ContentFile(PNG)] * 3, "MAX_FILES"),
        (Path("a.png"), "must be a list"),
    ],
)
def test_a_bad_file_is_refused_by_name(chat, configure, files, why):
    configure(MAX_FILES=2, MAX_FILE_BYTES=100)
    with pytest.raises(InvalidInput, match=why):
        agentkit.send(chat, "hi", files=files)


@pytest.mark.parametrize(("data", "copies"), [(PNG, 1), (b"text", 1), (CP1251, 2)])
def test_no_file_is_left_by_a_refusal_a_repeat_or_a_deletion(chat, data, copies):
    before = stored_files()
    for _ in range(2):
        agentkit.send(chat, "hi", files=[ContentFile(data)], idempotency_key="k")
    with pytest.raises(Conflict):
        agentkit.send(chat, "hi", files=[ContentFile(data)], if_busy="reject")
    assert len(stored_files() - before) == copies
    chat.delete()
    assert stored_files() == before


@pytest.mark.parametrize("room", [1, 2, 3])
def test_no_file_is_left_when_the_storage_fills_up(chat, monkeypatch, room):
    before = stored_files()
    save = type(storages["default"])._save

    def save_while_there_is_room(self, name, content):
        if len(stored_files() - before) == room:
            raise OSError("No space left on device")
        return save(self, name, content)

    monkeypatch.setattr(type(storages["default"]), "_save", save_while_there_is_room)
    with pytest.raises(OSError, match="No space"):
        agentkit.send(chat, "hi", files=[ContentFile(CP1251), ContentFile(CP1251)])
    assert stored_files() == before


@pytest.mark.parametrize(
    ("data", "encoding"), [(CP1251, "cp1251"), ("Чайник".encode("utf-16"), None), ("é".encode("utf-8-sig"), None)]
)
def test_the_api_and_an_export_give_a_file_as_it_came(api, chat, owner, data, encoding):
    upload = SimpleUploadedFile("a.csv", data)
    sent = api.post(f"/api/conversations/{chat.pk}/turns/", {"input": "hi", "files": [upload]}, format="multipart")
    drain()
    described = {"id": Attachment.objects.get().pk, "name": "a.csv", "media_type": "text/plain", "size": len(data)}
    assert sent.json()["attachments"] == [described | {"assumed_encoding": encoding, "tool_execution": None}]

    block = api.get(f"/api/conversations/{chat.pk}/messages/").json()["results"][0]["content"][1]
    assert block == {"type": "file"} | described | ({"assumed_encoding": encoding} if encoding else {})

    download = api.get(f"/api/attachments/{described['id']}/")
    assert download.getvalue() == data
    assert download["Content-Type"] == "text/plain"

    (exported,) = agentkit.export(owner)["conversations"][0]["turns"][0]["files"]
    assert base64.b64decode(exported["base64"]) == data


@pytest.mark.slow
def test_the_admin_shows_a_file_as_it_came_with_the_code_page_that_was_assumed(chat, client):
    turn = agentkit.run(chat, "hi", files=[ContentFile(CP1251, "a.csv")])
    client.force_login(get_user_model().objects.create_superuser("root"))
    page = client.get(reverse("admin:agentkit_conversation_change", args=[chat.pk])).text
    assert "(10\N{NO-BREAK SPACE}bytes, read as cp1251)" in page
    assert client.get(reverse("admin:agentkit_attachment", args=[turn.attachments.get().pk])).getvalue() == CP1251


def test_a_file_that_has_gone_from_storage_does_not_poison_the_conversation(chat, model):
    agentkit.run(chat, "look", files=[ContentFile(PNG, "a.png")])
    default_storage.delete(Attachment.objects.get().path)
    assert agentkit.run(chat, "again").status == "completed"
    assert "no longer available" in model.prompts[1].texts("user")[0]


def test_an_upload_is_served_only_to_its_owner_and_never_as_a_page(api, chat):
    upload = SimpleUploadedFile("<b>é.html", b"<script>alert(1)</script>", "text/html")
    sent = api.post(f"/api/conversations/{chat.pk}/turns/", {"input": "hi", "files": [upload]}, format="multipart")
    url = f"/api/attachments/{sent.json()['attachments'][0]['id']}/"
    response = api.get(url)
    assert response.getvalue() == b"<script>alert(1)</script>"
    assert response["Content-Type"] == "text/plain; charset=utf-8"
    assert response["Content-Disposition"].startswith("attachment")
    assert client_of(person("other")).get(url).status_code == 404


@pytest.mark.parametrize(
    ("refusal", "sent"),
    [
        ("invalid image", "look[A file that could not be read.]"),
        ("content_filter", "[A message that the content filter blocked.]"),
    ],
)
def test_an_input_that_the_provider_rejects_is_not_sent_again_by_later_turns(chat, model, refusal, sent):
    model.will(Raw(400, refusal))
    assert agentkit.run(chat, "look", files=[ContentFile(PNG)]).status == "failed"
    agentkit.run(chat, "again")
    assert model.prompts[1].texts("user") == [sent, "again"]
    assert chat.messages.first().content[1]["type"] == "file"
