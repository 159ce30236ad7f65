import secrets
from io import BytesIO
from typing import IO

from django.core.files.storage import Storage, storages
from django.db import models
from django.http import FileResponse
from django.utils.functional import cached_property

from agentkit.blocks import File, Original
from agentkit.conf import settings
from agentkit.formats import code_pages, images, office
from agentkit.models.base import Row, RowQuerySet
from agentkit.models.fields import IdField


class Attachment(Row):
    """`media_type`, `size` and `path` describe what the model is given: UTF-8 text, an image or a PDF.

    A tool's file is kept only as it came. The model is given none but its images, which are scaled as they are read.
    """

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

    # Of a tool's file. With no index or constraint, since the two rows are only ever deleted together.
    tool_execution = models.ForeignKey(
        "ToolExecution", models.DO_NOTHING, "+", null=True, db_index=False, db_constraint=False
    )
    private = models.BooleanField(default=False, db_default=False)
    # Set while its bytes are still in `FilePart` rows: when they were put there, or when a move to storage last began.
    staged_at = models.DateTimeField(null=True)

    objects = RowQuerySet["Attachment"].as_manager()

    class Meta:
        default_permissions = ()
        ordering = ["position"]

    @staticmethod
    def storage() -> Storage:
        return storages[settings.STORAGE]

    @staticmethod
    def new_path() -> str:
        return f"agentkit/{secrets.token_hex(24)}"

    @cached_property
    def staged_bytes(self) -> bytes | None:
        """None if it is in storage."""
        if self.staged_at is None:
            return None
        if parts := list(FilePart.objects.filter(attachment=self).values_list("data", flat=True)):
            return b"".join(parts)
        # It has been moved since this row was read, or deleted.
        self.path = Attachment.objects.filter(pk=self.pk).values_list("path", flat=True).first() or ""
        return None if self.path else b""

    @property
    def original(self) -> Original:
        size = self.size if self.original_size is None else self.original_size
        return {"media_type": self.original_media_type or self.media_type, "size": size}

    def read(self) -> bytes:
        """What the model is given."""
        with self._open(original=False) as file:
            data = bytes(file.read())
        is_tools_image = self.tool_execution_id and self.media_type.startswith("image/")
        return images.fit(data, self.original["media_type"])[0] if is_tools_image else data

    def open_original(self) -> IO[bytes]:
        return self._open(original=True)

    def _open(self, *, original: bool) -> IO[bytes]:
        if self.staged_bytes is not None:
            return BytesIO(self.staged_bytes)
        return self.storage().open((original and self.original_path) or self.path)

    def delete_from_storage(self) -> None:
        try:
            if self.original_path:
                self.storage().delete(self.original_path)
        finally:
            if self.path:
                self.storage().delete(self.path)

    def download(self) -> FileResponse:
        """Never as a page, since its contents are a user's."""
        content_type = self.original["media_type"]
        if content_type.startswith("text/") and not (self.original_path or self.tool_execution_id):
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
        if self.original_media_type:
            block["original"] = self.original
        if self.assumed_encoding:
            block["assumed_encoding"] = self.assumed_encoding
            block["note"] = code_pages.note_on(self.assumed_encoding)
        elif self.original_media_type in office.NOTES:
            block["note"] = office.NOTES[self.original_media_type]
        return block


class FilePart(models.Model):
    """Some of the bytes of a tool's file. They commit with the tool's result, which a write to storage could not."""

    SIZE = 2 * 1024 * 1024  # well under MariaDB's default packet size, even when escaped

    id = models.BigAutoField(primary_key=True)
    attachment = models.ForeignKey(Attachment, models.CASCADE, "parts")
    position = models.PositiveIntegerField()
    data = models.BinaryField()

    objects = RowQuerySet["FilePart"].as_manager()

    class Meta:
        default_permissions = ()
        ordering = ["position"]

    def __str__(self) -> str:
        return f"{self.attachment_id} {self.position}"
