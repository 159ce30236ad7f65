from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import OuterRef, Subquery
from django.db.models.functions import Left
from django.http import FileResponse, Http404, HttpRequest
from django.urls import NoReverseMatch, path, reverse
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agentkit.admin import display
from agentkit.admin.base import ReadOnlyAdmin, preformatted
from agentkit.admin.filters import agent_filter
from agentkit.admin.search import Found, Search
from agentkit.engine.verbs.people import may_take_over
from agentkit.models import Attachment, Conversation, Message, Turn

SHOWN = 200


class KindFilter(admin.SimpleListFilter):
    title = _("kind")
    parameter_name = "kind"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("top", _("Without children")), ("people", _("With people"))]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return {"top": queryset.top_level(), "people": queryset.with_people()}.get(self.value() or "", queryset)


@admin.register(Conversation)
class ConversationAdmin(ReadOnlyAdmin):
    change_form_template = "admin/agentkit/conversation.html"
    list_display = ["who", "said", "state", "created_at"]
    list_display_links = ["said"]
    list_select_related = ["owner", "held_by"]
    list_filter = [KindFilter, agent_filter("agent_name"), "created_at"]
    search_fields = ["id", "parent", "root", "group"]
    search = Search(user="owner", names=["title__icontains", "tenant"], said_in="conversation_id")
    search_help_text = _("A username, words that were said, or both in that order. Or a title, a tenant or an id.")
    fields = ["id", "title", "agent_name", "model", "owner", "tenant", "its_subject", "parent", "its_metadata"]

    its_metadata = preformatted("metadata", _("metadata"))

    def prepare_page(self, rows: list[Any], found: Found) -> None:
        turns = Turn.objects.filter(conversation=OuterRef("pk"))
        more = Conversation.objects.filter(pk__in=[row.pk for row in rows]).values(
            "pk",
            opening=Subquery(turns.order_by("sequence").values(text=Left("input", display.EXCERPT + 1))[:1]),
            active=Subquery(turns.active().order_by().values("status")[:1]),
            latest=Subquery(turns.order_by("-sequence").values("status")[:1]),
        )
        by_id: dict[str, Any] = {each["pk"]: each for each in more}
        matches = Message.objects.in_bulk([found.messages[row.pk] for row in rows if row.pk in found.messages])
        for row in rows:
            its = by_id.get(row.pk, {})  # unless it has just been deleted
            match = matches.get(found.messages.get(row.pk))
            row.turn_status = its.get("active") or its.get("latest")
            row.excerpt = (
                display.excerpt(match.text, found.words) if match else display.excerpt(its.get("opening") or "")
            )

    @admin.display(description=_("owner"))
    def who(self, conversation: Conversation) -> str:
        return display.who(conversation.owner, conversation.tenant)

    @admin.display(description=_("what was said"))
    def said(self, conversation: Any) -> str:
        return display.with_note(
            conversation.excerpt or conversation.title or gettext("No words"),
            conversation.excerpt and display.excerpt(conversation.title),
            display.agent(conversation.agent_name),
            conversation.parent_id and gettext("child conversation"),
            conversation.is_replay and gettext("replay"),
        )

    @admin.display(description=_("state"))
    def state(self, conversation: Any) -> str:
        if conversation.waits_for_person:
            return display.badge("waiting", gettext("waits for a person"))
        if conversation.is_with_people:
            return display.with_note(display.badge("held", gettext("held")), conversation.held_by)
        status = conversation.turn_status
        return display.badge(status, Turn.Status(status).label) if status else display.NOTHING

    @admin.display(description=_("subject"))
    def its_subject(self, conversation: Conversation) -> str:
        return f"{conversation.subject_type} {conversation.subject_id}" if conversation.subject_type else "-"

    def details(self, request: HttpRequest, row: Conversation) -> dict[str, Any]:
        asked = request.GET.get("until", "")
        last = row.last_message_sequence
        until = min(int(asked), last) if asked.isdecimal() and len(asked) < 12 else last
        messages = row.messages.filter(sequence__gt=until - SHOWN, sequence__lte=until).select_related("author")
        return {
            "subtitle": row.title or None,
            "chat": [_entry(message) for message in messages],
            "earlier": max(until - SHOWN, 0),
            "later": last - until,
            "next_until": until + SHOWN,
            "take_over_url": self._take_over_url(request, row),
            "turns": row.turns.order_by("-sequence")[:20],
            "totals": display.totals(row.totals()),
        }

    def _take_over_url(self, request: HttpRequest, row: Conversation) -> str | None:
        if row.parent_id or row.internal or not may_take_over(request.user, row):
            return None
        try:
            return reverse("admin:agentkit_inboxpage_conversation", args=[row.pk], current_app=self.admin_site.name)
        except NoReverseMatch:  # a project may leave the inbox out of its admin site
            return None

    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view(self.attachment_view)
        return [path("files/<slug:pk>/", view, name="agentkit_attachment"), *super().get_urls()]

    def attachment_view(self, request: HttpRequest, pk: str) -> FileResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        try:
            return Attachment.objects.get(pk=pk).download()
        except Attachment.DoesNotExist:
            raise Http404 from None


def _entry(message: Message) -> dict[str, Any]:
    change = display.change_of_hands(message) if message.kind == Message.Kind.HANDOVER else ""
    return {"message": message, "speaker": display.speaker(message), "change_of_hands": change}
