import uuid

from django.contrib.auth.models import AbstractUser
from django.db import models


class Person(AbstractUser):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)


class Ticket(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    owner = models.ForeignKey(Person, models.CASCADE, null=True)
    count = models.IntegerField(default=0)

    class Meta:
        permissions = [("approve", "Can approve")]

    def __str__(self):
        return str(self.pk)


class Effect(models.Model):
    """Something that a tool did."""

    key = models.CharField(max_length=64)
    note = models.CharField(max_length=200, default="")
    conversation = models.ForeignKey("agentkit.Conversation", models.PROTECT, null=True)

    def __str__(self):
        return self.note
