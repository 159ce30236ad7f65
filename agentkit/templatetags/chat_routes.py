"""Finding where the project has mounted the routes that the chat needs."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.http import HttpRequest
from django.urls import NoReverseMatch, URLResolver, get_resolver, reverse

from agentkit.exceptions import ConfigurationError

_PREFERRED_FIRST = ("agentkit_chat", "agentkit")


@dataclass(frozen=True)
class _Include:
    app_name: str | None = None
    namespaces: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()  # what its prefix captures


def prefix_for(request: HttpRequest) -> str:
    """A prefix such as `t/<slug:tenant>/chat/` is filled in from the arguments of the page's own URL."""
    urlconf = getattr(request, "urlconf", None)
    includes = list(_includes_in(get_resolver(urlconf), _Include()))
    by_preference = ([each for each in includes if each.app_name == name] for name in _PREFERRED_FIRST)
    if not (candidates := next(filter(None, by_preference), None)):
        raise ConfigurationError(
            '{% agentkit_chat %} needs its routes. Add path("chat/", include("agentkit.chat_urls")) to your URLs.'
        )
    of_page = request.resolver_match.kwargs if request.resolver_match else {}
    for include in candidates:
        name = ":".join([*include.namespaces, "conversation-list"])
        arguments = {key: of_page[key] for key in include.arguments if key in of_page}
        try:
            return reverse(name, urlconf, kwargs=arguments).removesuffix("conversations/")
        except NoReverseMatch:
            continue
    needed = ", ".join(candidates[0].arguments) or "an unnamed argument"
    raise ConfigurationError(
        f"The chat's routes are under a prefix that takes {needed}, which this page's URL doesn't give. "
        'Name the whole prefix, as in {% agentkit_chat "support" api="/t/acme/chat/" %}.'
    )


def _includes_in(resolver: URLResolver, parent: _Include) -> Iterator[_Include]:
    for entry in resolver.url_patterns:
        if isinstance(entry, URLResolver):
            namespaces = (*parent.namespaces, entry.namespace) if entry.namespace else parent.namespaces
            include = _Include(entry.app_name, namespaces, (*parent.arguments, *entry.pattern.regex.groupindex))
            yield include
            yield from _includes_in(entry, include)
