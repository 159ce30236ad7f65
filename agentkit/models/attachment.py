from django.core.files.storage import Storage, storages
from django.db import models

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

    def block(self) -> File:
        return {"type": "file", "id": self.pk, "name": self.name, "media_type": self.media_type, "size": self.size}
