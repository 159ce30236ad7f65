"""`{% agentkit_chat "support" %}`. The element that it puts on a page is in static/agentkit/chat/."""

from collections.abc import Mapping
from typing import Any

from django import template
from django.conf import settings as django_settings
from django.db.models import Model
from django.http import HttpRequest
from django.middleware.csrf import get_token
from django.shortcuts import resolve_url
from django.utils.crypto import salted_hmac
from django.utils.translation import get_language, get_language_bidi, gettext

from agentkit.conf import settings
from agentkit.definitions.registry import get_agent
from agentkit.exceptions import ConfigurationError
from agentkit.templatetags import chat_routes, chat_words

register = template.Library()


@register.inclusion_tag("agentkit/chat.html", takes_context=True)
def agentkit_chat(
    context: template.Context,
    agent: str,
    *,
    title: str = "",
    greeting: str = "",
    subject: Model | None = None,
    tool_labels: Mapping[str, str] | None = None,
    ratings: bool = True,
    api: str = "",
    nonce: str | None = None,
) -> dict[str, Any]:
    request = getattr(context, "request", None) or context.get("request")
    if not isinstance(request, HttpRequest):
        raise ConfigurationError(
            "{% agentkit_chat %} needs the request, for its CSRF token. Use render(request, ...), or pass request= to "
            "render_to_string()."
        )
    definition = get_agent(agent)
    if definition.access is None:
        raise ConfigurationError(
            f"Nobody may chat with the agent {definition.name!r}, since it has no `access`. "
            'Give it one, such as access="authenticated".'
        )
    if subject is not None and not (isinstance(subject, Model) and subject.pk is not None):
        raise ConfigurationError(f"The chat's subject must be a saved model instance, not {subject!r}.")
    if subject is not None and definition.subjects is None:
        raise ConfigurationError(f"The chat has a subject, so the agent {definition.name!r} needs `subjects`.")
    if tool_labels and not isinstance(tool_labels, Mapping):
        raise ConfigurationError(f"tool_labels must be a dictionary from tools' names to text, not {tool_labels!r}.")
    if not isinstance(ratings, bool):
        raise ConfigurationError(f"ratings must be True or False, without quotes, not {ratings!r}.")

    config = {
        "agent": definition.name,
        "subject": None if subject is None else str(subject.pk),
        "api": api.removesuffix("/") + "/" if api else chat_routes.prefix_for(request),
        "csrf": _csrf(request),
        "loginUrl": resolve_url(django_settings.LOGIN_URL),
        "features": {"allowsEdits": definition.allow_edits, "showsRatings": ratings},
        "limits": {
            "files": settings.MAX_FILES,
            "fileBytes": settings.MAX_FILE_BYTES,
            "characters": settings.MAX_INPUT_CHARS,
        },
        "language": get_language() or django_settings.LANGUAGE_CODE,
        "toolLabels": dict(tool_labels or {}),
        "words": chat_words.translated(),
    }
    return {
        "config": config | {"scope": _scope(request, config)},
        "title": title or gettext("Chat"),
        "greeting": greeting or gettext("Hello! How can I help?"),
        "direction": "rtl" if get_language_bidi() else "ltr",
        "nonce": _nonce(context, request) if nonce is None else nonce,
    }


def _csrf(request: HttpRequest) -> dict[str, str | None]:
    is_readable = not (django_settings.CSRF_USE_SESSIONS or django_settings.CSRF_COOKIE_HTTPONLY)
    return {
        "header": django_settings.CSRF_HEADER_NAME.removeprefix("HTTP_").replace("_", "-"),
        "token": get_token(request),
        "cookie": django_settings.CSRF_COOKIE_NAME if is_readable else None,
    }


def _scope(request: HttpRequest, config: Mapping[str, Any]) -> str:
    """Names what the browser keeps for this chat, so that the next user of a tab is not shown another's draft."""
    user_id = getattr(getattr(request, "user", None), "pk", None)
    chat = (str(user_id), config["api"], config["agent"], config["subject"])
    return "agentkit-chat-" + salted_hmac("agentkit.chat", repr(chat), algorithm="sha256").hexdigest()[:16]


def _nonce(context: template.Context, request: HttpRequest) -> str:
    """Django's own, or django-csp's. Both are lazy, and false until they are read."""
    nonce = context.get("csp_nonce", getattr(request, "csp_nonce", None))
    return "" if nonce is None else str(nonce)
