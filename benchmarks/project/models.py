from django.db import models


class Note(models.Model):
    """The one row that the bare POST writes."""

    text = models.TextField()

    def __str__(self) -> str:
        return self.text
