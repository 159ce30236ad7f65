"""The shop's own API. Its agent's tools for orders are these very views."""

from django.db.models import QuerySet
from django.http import HttpResponse
from django.template.loader import render_to_string
from django.utils.http import content_disposition_header
from django_filters import rest_framework as filters
from rest_framework import permissions, renderers, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request

from example_project.shop.models import Order


class OrderSerializer(serializers.ModelSerializer[Order]):
    refundable = serializers.DecimalField(max_digits=8, decimal_places=2, read_only=True)

    class Meta:
        model = Order
        fields = ["number", "item", "status", "total", "refundable"]


class OrderFilter(filters.FilterSet):  # type: ignore[misc]
    status = filters.CharFilter(help_text='Such as "delivered" or "on its way".')


class OrderViewSet(viewsets.ReadOnlyModelViewSet[Order]):
    """The customer's own orders, each known by its number, such as A100."""

    serializer_class = OrderSerializer
    permission_classes = [permissions.IsAuthenticated]
    renderer_classes = [renderers.JSONRenderer]
    filter_backends = [filters.DjangoFilterBackend]
    filterset_class = OrderFilter
    lookup_field = "number"

    def get_queryset(self) -> QuerySet[Order]:
        user = self.request.user
        orders = user.orders.all() if user.is_authenticated else Order.objects.none()
        return orders.prefetch_related("refunds").order_by("number")

    @action(detail=True)
    def invoice(self, request: Request, number: str) -> HttpResponse:
        """Give the customer the invoice for an order, as a file."""
        order = self.get_object()
        disposition = content_disposition_header(as_attachment=True, filename=f"invoice-{order.number}.txt")
        text = render_to_string("shop/invoice.txt", {"order": order})
        return HttpResponse(text, "text/plain; charset=utf-8", headers={"Content-Disposition": disposition})
