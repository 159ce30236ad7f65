from django.contrib import admin

from example_project.shop.models import Order, Refund

admin.site.register(Order, list_display=["number", "customer", "item", "total", "status"])
admin.site.register(Refund, list_display=["order", "amount", "created_at"])
