from django.db import models


class Order(models.Model):
    shop = models.CharField(max_length=20)

    def __str__(self):
        return self.shop


class Refund(models.Model):
    note = models.CharField(max_length=100)

    def __str__(self):
        return self.note
