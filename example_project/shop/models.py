from decimal import Decimal

from django.conf import settings
from django.db import models

RETURNS_POLICY = "You can send anything back within 30 days of its delivery. We pay the postage."


class Order(models.Model):
    number = models.CharField(max_length=16, unique=True)
    customer = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, "orders")
    item = models.CharField(max_length=100)
    total = models.DecimalField(max_digits=8, decimal_places=2)
    status = models.CharField(max_length=16)

    def __str__(self) -> str:
        return self.number

    def refundable(self) -> Decimal:
        return self.total - sum(refund.amount for refund in self.refunds.all())


class Refund(models.Model):
    order = models.ForeignKey(Order, models.CASCADE, "refunds")
    amount = models.DecimalField(max_digits=8, decimal_places=2)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        permissions = [("approve_refund", "Can approve a refund")]

    def __str__(self) -> str:
        return f"${self.amount} of {self.order}"
