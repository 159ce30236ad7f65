from typing import IO

from django.core.files.storage import Storage, storages
from django.db import models
from django.http import FileResponse

from agentkit.blocks import File, Original
from agentkit.conf import settings
from agentkit.formats import code_pages, office
from agentkit.models.base import Row, RowQuerySet
from agentkit.models.fields import IdField


class Attachment(Row):
    """`media_type`, `size` and `path` describe what the model is given: UTF-8 text, an image or a PDF."""

    id = IdField("file")
    turn = models.ForeignKey("Turn", models.CASCADE, "attachments")
    position = models.PositiveSmallIntegerField()
    name = models.CharField(max_length=255)
    media_type = models.CharField(max_length=64)
    size = models.PositiveIntegerField()
    # Random and unlike the id, in case the storage is served publicly.
    path = models.CharField(max_length=255)
    # The file as it came. These are null where the model is given those very bytes.
    original_media_type = models.CharField(max_length=128, null=True)  # noqa: DJ001
    original_size = models.PositiveIntegerField(null=True)
    original_path = models.CharField(max_length=255, null=True)  # noqa: DJ001
    assumed_encoding = models.CharField(max_length=32, null=True)  # noqa: DJ001

    objects = RowQuerySet["Attachment"].as_manager()

    class Meta:
        default_permissions = ()
        ordering = ["position"]

    @staticmethod
    def storage() -> Storage:
        return storages[settings.STORAGE]

    @property
    def original(self) -> Original:
        return {"media_type": self.original_media_type or self.media_type, "size": self.original_size or self.size}

    def read(self) -> bytes:
        """What the model is given."""
        with self.storage().open(self.path) as file:
            return bytes(file.read())

    def open_original(self) -> IO[bytes]:
        return self.storage().open(self.original_path or self.path)

    def delete_from_storage(self) -> None:
        try:
            if self.original_path:
                self.storage().delete(self.original_path)
        finally:
            self.storage().delete(self.path)

    def download(self) -> FileResponse:
        """Never as a page, since its contents are a user's."""
        content_type = self.original["media_type"]
        if content_type.startswith("text/") and not self.original_path:
            content_type += "; charset=utf-8"
        try:
            file = self.open_original()
        except FileNotFoundError:
            raise Attachment.DoesNotExist from None
        name = "".join(filter(str.isprintable, self.name))
        response = FileResponse(file, as_attachment=True, filename=name, content_type=content_type)
        response["X-Content-Type-Options"] = "nosniff"
        response["Content-Security-Policy"] = "sandbox"
        response["Cache-Control"] = "private"
        return response

    def block(self) -> File:
        block = File(type="file", id=self.pk, name=self.name, media_type=self.media_type, size=self.size)
        if self.original_path:
            block["original"] = self.original
        if self.assumed_encoding:
            block["assumed_encoding"] = self.assumed_encoding
            block["note"] = code_pages.note_on(self.assumed_encoding)
        elif self.original_media_type in office.NOTES:
            block["note"] = office.NOTES[self.original_media_type]
        return block
