from django.db import models


class Effect(models.Model):
    """Something that a tool did."""

    note = models.CharField(max_length=200)

    def __str__(self):
        return self.note
