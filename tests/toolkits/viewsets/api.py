"""A project's own API, and its URLs."""

from django.contrib.auth.decorators import permission_required
from django.db import transaction
from django.http import FileResponse, HttpResponse, StreamingHttpResponse
from django.urls import include, path
from django_filters import rest_framework as filters
from rest_framework import exceptions, pagination, parsers, permissions, renderers, serializers, throttling, viewsets
from rest_framework.decorators import action
from rest_framework.filters import OrderingFilter
from rest_framework.response import Response
from rest_framework.routers import DefaultRouter, SimpleRouter

from tests.project import urls
from tests.project.desk.models import Effect, Ticket


class Base(viewsets.ModelViewSet):
    """The test project's defaults for DRF are careless on purpose."""

    parser_classes = [parsers.JSONParser]
    renderer_classes = [renderers.JSONRenderer]
    permission_classes = [permissions.IsAuthenticated]
    filter_backends = []
    pagination_class = None
    versioning_class = None


class TicketSerializer(serializers.ModelSerializer):
    count = serializers.IntegerField(max_value=100, default=0, help_text="How many were ordered.")

    class Meta:
        model = Ticket
        fields = ["id", "owner", "count"]
        read_only_fields = ["id", "owner"]

    def validate_count(self, count):
        if count == 13:
            raise serializers.ValidationError("That is unlucky.")
        return count


class TicketFilter(filters.FilterSet):
    least = filters.NumberFilter("count", "gte", help_text="The smallest count.")


class InPairs(pagination.PageNumberPagination):
    page_size = 2


class SharedOnesAreReadOnly(permissions.BasePermission):
    message = "A shared ticket can't be changed."

    def has_object_permission(self, request, view, ticket):
        return request.method in permissions.SAFE_METHODS or ticket.owner_id is not None


class TwiceAMinute(throttling.UserRateThrottle):
    rate = "2/min"


class Amount(serializers.Serializer):
    by = serializers.IntegerField()


class TicketViewSet(Base):
    """The user's own tickets, and the shared ones."""

    serializer_class = TicketSerializer
    permission_classes = [permissions.IsAuthenticated, SharedOnesAreReadOnly]
    filter_backends = [filters.DjangoFilterBackend, OrderingFilter]
    filterset_class = TicketFilter
    pagination_class = InPairs

    def get_queryset(self):
        return (Ticket.objects.filter(owner=self.request.user) | Ticket.objects.filter(owner=None)).order_by("count")

    def perform_create(self, serializer):
        serializer.save(owner=self.request.user)

    @action(detail=True, methods=["post"], serializer_class=Amount)
    def add(self, request, pk):
        """Add to a ticket's count."""
        ticket = self.get_object()
        amount = Amount(data=request.data)
        amount.is_valid(raise_exception=True)
        ticket.count += amount.data["by"]
        ticket.save()
        if ticket.count > 100:
            raise exceptions.ValidationError("That would be too many.")
        return Response({"count": ticket.count})

    @action(detail=False, methods=["post"], permission_classes=[permissions.IsAdminUser])
    def purge(self, request):
        return Response({"deleted": Ticket.objects.all().delete()[0]})

    @action(detail=False, throttle_classes=[TwiceAMinute])
    def total(self, request):
        return Response(sum(ticket.count for ticket in self.get_queryset()))

    @action(detail=True)
    def label(self, request, pk):
        response = HttpResponse(f"count,{self.get_object().count}", "text/csv")
        response["Content-Disposition"] = 'attachment; filename="label.csv"'
        return response

    @action(detail=False)
    def source(self, request):
        return FileResponse(open(__file__, "rb"), as_attachment=True)

    @action(detail=False, methods=["post"], url_path=r"answer/(?P<status>\d+)")
    def answer(self, request, status):
        """Writes, and then answers without raising."""
        Effect.objects.create(note=status)
        return Response({"detail": "As you asked."}, status=int(status))


class NoteSerializer(serializers.ModelSerializer):
    class Meta:
        model = Effect
        fields = ["note"]


class NoteViewSet(Base):
    """Its tenant is in the URL."""

    serializer_class = NoteSerializer

    def get_queryset(self):
        return Effect.objects.filter(key=self.kwargs["org"])


class HeaderNoteViewSet(Base):
    serializer_class = NoteSerializer

    def get_queryset(self):
        return Effect.objects.filter(key=self.request.headers.get("X-Tenant"))


class EveryNoteViewSet(Base):
    queryset = Effect.objects.all()
    serializer_class = NoteSerializer


class StreamViewSet(Base):
    queryset = Effect.objects.all()
    serializer_class = NoteSerializer

    def list(self, request):
        return self._numbers(200)

    def create(self, request):
        return self._numbers(201)

    def destroy(self, request, pk):
        return self._numbers(400)

    def _numbers(self, status):
        return StreamingHttpResponse(["[", *["1,"] * 100, "1]"], content_type="application/json", status=status)


class TwiceViewSet(EveryNoteViewSet):
    """It is mounted several times, and its base class never."""


def routes(prefix, viewset, router=SimpleRouter):
    router = router()
    router.register(prefix, viewset, basename=viewset.__name__)
    return include(router.urls)


def only_on_weekdays(view):
    """As a decorator in a URLconf does, it keeps the view's attributes."""

    def closed(request, *args, **kwargs):
        return HttpResponse("Closed today.", "text/plain", status=403)

    closed.__dict__.update(view.__dict__)
    return closed


urlpatterns = [
    *urls.urlpatterns,
    path("desk/", routes("tickets", TicketViewSet, DefaultRouter)),
    path("orgs/<slug:org>/", routes("notes", NoteViewSet)),
    path("desk/", routes("notes", HeaderNoteViewSet)),
    path("desk/", routes("streams", StreamViewSet)),
    path("v1/all/", TwiceViewSet.as_view({"get": "list"}, permission_classes=[permissions.IsAdminUser])),
    path("v2/all/", TwiceViewSet.as_view({"get": "list"})),
    path("v3/all/", only_on_weekdays(TwiceViewSet.as_view({"get": "list"}))),
    path("v4/all/", transaction.non_atomic_requests(TwiceViewSet.as_view({"post": "create"}))),
    path("v5/all/", permission_required("desk.approve")(TwiceViewSet.as_view({"get": "list"}))),
]
