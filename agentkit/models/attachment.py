from django.core.files.storage import Storage, storages
from django.db import models
from django.http import FileResponse

from agentkit.blocks import File
from agentkit.conf import settings
from agentkit.models.base import Row, RowQuerySet
from agentkit.models.fields import IdField


class Attachment(Row):
    id = IdField("file")
    turn = models.ForeignKey("Turn", models.CASCADE, "attachments")
    position = models.PositiveSmallIntegerField()
    name = models.CharField(max_length=255)
    media_type = models.CharField(max_length=64)
    size = models.PositiveIntegerField()
    # Random and unlike the id, in case the storage is served publicly.
    path = models.CharField(max_length=255)

    objects = RowQuerySet["Attachment"].as_manager()

    class Meta:
        default_permissions = ()
        ordering = ["position"]

    @staticmethod
    def storage() -> Storage:
        return storages[settings.STORAGE]

    def read(self) -> bytes:
        with self.storage().open(self.path) as file:
            return bytes(file.read())

    def download(self) -> FileResponse:
        """Never as a page, since its contents are a user's."""
        charset = "; charset=utf-8" if self.media_type.startswith("text/") else ""
        try:
            file = self.storage().open(self.path)
        except FileNotFoundError:
            raise Attachment.DoesNotExist from None
        name = "".join(filter(str.isprintable, self.name))
        response = FileResponse(file, as_attachment=True, filename=name, content_type=self.media_type + charset)
        response["X-Content-Type-Options"] = "nosniff"
        response["Content-Security-Policy"] = "sandbox"
        response["Cache-Control"] = "private"
        return response

    def block(self) -> File:
        return {"type": "file", "id": self.pk, "name": self.name, "media_type": self.media_type, "size": self.size}
