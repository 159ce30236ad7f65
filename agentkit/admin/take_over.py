"""The inbox for taking over: its list, and the page on which staff read a conversation, reply and hand it back.

Both pages keep up by asking again. A stream would hold a WSGI thread, and one of the six connections that a browser
gives a site, for each open tab.
"""

import secrets
from collections.abc import Callable
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import ObjectDoesNotExist, PermissionDenied
from django.db import connections, transaction
from django.http import FileResponse, Http404, HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.middleware.csrf import get_token
from django.template.loader import render_to_string
from django.template.response import TemplateResponse
from django.urls import path
from django.utils.translation import gettext as _

from agentkit import identity
from agentkit.admin.base import PageAdmin
from agentkit.admin.take_over_list import inbox_of
from agentkit.admin.take_over_reading import PAGE, Reading
from agentkit.conf import settings
from agentkit.engine.verbs import control, inputs, people
from agentkit.exceptions import AgentkitError, InvalidInput
from agentkit.models import Attachment, Conversation, ToolExecution
from agentkit.models.pages import InboxPage
from agentkit.text import clean

TEMPLATES = "admin/agentkit/take_over"


@admin.register(InboxPage)
class InboxAdmin(PageAdmin):
    class Media:
        css = {"all": ["agentkit/take_over.css"]}

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # A PERMISSION_CHECKER can only be asked about one tenant. So the list opens, and holds what it allows.
        may_have_any = settings.PERMISSION_CHECKER or identity.has_permission(request.user, people.PERMISSION, "")
        return self.admin_site.has_permission(request) and bool(may_have_any)

    def get_urls(self) -> list[Any]:
        return [
            self._route("", self.changelist_view, "changelist"),
            self._route("<slug:pk>/", self.conversation_view, "conversation"),
            self._route("<slug:pk>/files/<slug:file_id>/", self.file_view, "file"),
        ]

    def _route(self, route: str, view: Callable[..., Any], name: str) -> Any:
        view = self.admin_site.admin_view(view)
        for alias in connections:  # or each refresh would take SQLite's one lock, and a verb's lock would outlast it
            view = transaction.non_atomic_requests(alias)(view)
        return path(route, view, name=f"agentkit_inboxpage_{name}")

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        request.current_app = self.admin_site.name
        context = {"inbox": inbox_of(request.user)}
        if "shown" in request.GET:
            return JsonResponse({"html": render_to_string(f"{TEMPLATES}/list_live.html", context, request)})
        return TemplateResponse(request, f"{TEMPLATES}/list.html", self.page_context(request) | context)

    def conversation_view(self, request: HttpRequest, pk: str) -> HttpResponse:
        conversation = _conversation_for(request.user, pk)
        request.current_app = self.admin_site.name
        if request.method == "POST":
            return self._respond_to_post(request, conversation)
        if "shown" in request.GET:
            return _refresh(request, _reading(request, conversation))
        return self._page(request, conversation)

    def file_view(self, request: HttpRequest, pk: str, file_id: str) -> FileResponse:
        files = Attachment.objects.filter(turn__conversation=_conversation_for(request.user, pk), turn__internal=False)
        try:
            return files.get(pk=file_id, tool_execution=None).download()
        except Attachment.DoesNotExist:
            raise Http404 from None

    def _page(self, request: HttpRequest, conversation: Conversation) -> HttpResponse:
        context = {
            "title": _("Conversation with %(owner)s") % {"owner": conversation.owner or _("no owner")},
            "reading": _reading(request, conversation),
            "typed": request.POST,
            "key": request.POST.get("key") or secrets.token_hex(16),
        }
        return TemplateResponse(request, f"{TEMPLATES}/conversation.html", self.page_context(request) | context)

    def _respond_to_post(self, request: HttpRequest, conversation: Conversation) -> HttpResponse:
        problem = ""
        try:
            self._act(request, conversation)
        except AgentkitError as error:
            problem = str(error)
        except ObjectDoesNotExist:
            raise Http404 from None
        if request.headers.get("Accept") == "application/json":
            return JsonResponse({"problem": problem})
        if not problem:
            return HttpResponseRedirect(request.get_full_path())
        # With no redirect, which would lose what was typed.
        self.message_user(request, problem, messages.ERROR)
        return self._page(request, _conversation_for(request.user, conversation.pk))

    def _act(self, request: HttpRequest, conversation: Conversation) -> None:
        posted = request.POST
        match posted.get("act"):
            case "take_over":
                people.take_over(conversation, by=request.user)
            case "take_from_colleague":
                people.take_over(conversation, by=request.user, force=True)
            case "reply":
                text = _typed(request, "text")
                # With the text in the key, a reply that was reworded after a lost response is another reply.
                key = inputs.digest(posted["key"], text) if posted.get("key") else None
                people.reply(conversation, text, by=request.user, idempotency_key=key)
            case "hand_back":
                seen = _number(posted.get("seen", ""))
                people.hand_back(conversation, by=request.user, note=_typed(request, "note"), seen=seen)
            case "cancel_call":
                calls = ToolExecution.objects.submitted_in(conversation.pk)
                cancelled = control.cancel(calls.get(pk=clean(posted.get("call", ""))))
                self.log_change(request, cancelled, "Cancelled.")
            case _:
                raise InvalidInput(_("Nothing was done, because the form did not say what to do."))


def _conversation_for(user: Any, pk: str) -> Conversation:
    """One that this user may not take over is as one that doesn't exist."""
    conversation = Conversation.objects.top_level().filter(pk=pk, internal=False).first()
    if conversation is None or not people.may_take_over(user, conversation):
        raise Http404
    return conversation


def _reading(request: HttpRequest, conversation: Conversation) -> Reading:
    return Reading(conversation, request.user, last=_number(request.GET.get("last", "")) or PAGE)


def _refresh(request: HttpRequest, reading: Reading) -> JsonResponse:
    # The token changes when the user logs in again, perhaps in another tab.
    news = {"version": reading.version, "token": get_token(request)}
    if reading.version != request.GET["shown"]:
        news["html"] = render_to_string(f"{TEMPLATES}/conversation_live.html", {"reading": reading}, request)
    return JsonResponse(news)


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _typed(request: HttpRequest, name: str) -> str:
    """Browsers post every line break as CRLF."""
    return request.POST.get(name, "").replace("\r\n", "\n").strip()
