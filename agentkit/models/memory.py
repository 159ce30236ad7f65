from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _

from agentkit.models.base import ChangingRow, RowQuerySet
from agentkit.models.fields import ExactCharField, IdField


class MemoryBlock(ChangingRow):
    id = IdField("blk")
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.CASCADE,
        "agentkit_memory_blocks",
        verbose_name=_("owner"),
        null=True,
        blank=True,
    )
    tenant = ExactCharField(_("tenant"), max_length=200, blank=True)
    conversation = models.ForeignKey(
        "Conversation", models.CASCADE, "memory_blocks", verbose_name=_("conversation"), null=True, blank=True
    )
    group = models.ForeignKey(
        "AgentGroup", models.CASCADE, "memory_blocks", verbose_name=_("group"), null=True, blank=True
    )
    # A digest of the four above, since a unique index would not compare their nulls.
    scope = models.CharField(max_length=64, editable=False)

    label = ExactCharField(_("label"), max_length=100)
    value = models.TextField(blank=True)
    description = models.TextField(_("description"), blank=True)
    limit = models.PositiveIntegerField(_("limit"), help_text=_("In characters."))
    read_only = models.BooleanField(_("read only"), default=False)
    is_plain = models.BooleanField(default=False, help_text=_("A key that was set, whose value is JSON."))
    version = models.PositiveIntegerField(_("version"), default=1)

    objects = RowQuerySet["MemoryBlock"].as_manager()

    class Meta:
        verbose_name = _("memory block")
        verbose_name_plural = _("memory blocks")
        ordering = ["label"]
        constraints = [models.UniqueConstraint(fields=["scope", "label"], name="agentkit_memory_label")]
