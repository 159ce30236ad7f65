"""Finding an action of a viewset, and the route that it is reached by."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import unquote

from django.conf import settings
from django.urls import (
    NoReverseMatch,
    Resolver404,
    ResolverMatch,
    URLPattern,
    URLResolver,
    get_resolver,
    get_script_prefix,
    resolve,
    reverse,
)
from rest_framework.routers import SimpleRouter
from rest_framework.settings import api_settings

from agentkit.exceptions import ConfigurationError, suggest

_SAFE_METHODS = ("get", "head", "options")


@dataclass(frozen=True)
class Route:
    steps: tuple[Any, ...]  # each include on the way to it, and then its own pattern
    urlconf: tuple[Any, ...] | None  # None for the project's

    @property
    def view(self) -> Any:
        """With the router's arguments, such as an action's own permissions, and any decorator in the URLconf."""
        return self.steps[-1].callback

    @property
    def text(self) -> str:
        return "".join(str(step.pattern).removeprefix("^") for step in self.steps)

    @property
    def names(self) -> list[str]:
        """Of the arguments in its path."""
        return [name for step in self.steps for name in step.pattern.regex.groupindex]

    def setting(self, name: str) -> Any:
        return self.view.initkwargs.get(name, getattr(self.view.cls, name))

    def match(self, arguments: Mapping[str, Any]) -> tuple[str, ResolverMatch] | None:
        """Its path, as the URLconf reads it. None if over HTTP these arguments would lead elsewhere, or nowhere."""
        try:
            path = reverse(self.view, urlconf=_alone(self.steps), kwargs=dict(arguments))
            path = f"/{path.removeprefix(get_script_prefix())}"
            found = resolve(unquote(path), self.urlconf)  # type: ignore[arg-type]
        except (NoReverseMatch, Resolver404, ValueError):
            return None
        return (path, found) if found.func is self.view else None


@cache
def _alone(steps: tuple[Any, ...]) -> Any:
    """A URLconf with one route and no namespaces, in which the route can be reversed although it has no name."""
    step: Any = URLPattern(steps[-1].pattern, steps[-1].callback)
    for include in reversed(steps[:-1]):
        step = URLResolver(include.pattern, [step])
    return (step,)


@dataclass(frozen=True)
class Action:
    viewset: Any
    name: str
    method: str
    # As a router of our own makes it, since the project's URLs can't be loaded while its agents are being defined.
    own_route: Route

    @property
    def is_safe(self) -> bool:
        return self.method in _SAFE_METHODS

    def refusal(self, why: str) -> ConfigurationError:
        return ConfigurationError(f"{self.viewset.__name__}.{self.name} {why}")

    def route(self, under: str, *, can_fill: Callable[[str], bool]) -> Route:
        """The project's. Ours stands in only if the viewset is mounted nowhere."""
        urls = get_resolver().url_patterns if getattr(settings, "ROOT_URLCONF", None) else []
        with_subclasses = list(_routes_to(self.viewset, urls, None))
        mounted = [each for each in with_subclasses if each.view.cls is self.viewset]
        if with_subclasses and not mounted:
            name = with_subclasses[0].view.cls.__name__
            raise self.refusal(f"is in your URLs only as {name}, which may allow less. Give ViewSetTools that class.")
        if not (mounted or under):
            return self.own_route
        routes = [each for each in mounted if each.view.actions.get(self.method) == self.name]
        routes = [each for each in routes if each.text.startswith(under.removeprefix("/"))]
        if not routes:
            where = f" under {under!r}" if under else ", although its viewset is"
            raise self.refusal(f"is not in your URLs{where}. Nobody can reach it over HTTP, so no agent may.")
        fitting = [each for each in routes if all(map(can_fill, each.names))]
        if len(fitting) > 1:
            texts = " and ".join(repr(each.text) for each in fitting)
            raise self.refusal(f"is mounted at {texts}. Give ViewSetTools the start of one, as under=.")
        return (fitting or routes)[0]


def action_of(viewset: Any, name: str, method: str) -> Action:
    """Of an action that has several methods, the first that is not safe, unless one is asked for."""
    routes = _own_routes(viewset)
    known = {action for route in routes for action in route.view.actions.values()}
    if name not in known:
        raise ConfigurationError(f"{viewset.__name__} has no action {name!r}. {suggest(name, known)}")
    actions = [
        Action(viewset, name, each, route)
        for route in routes
        for each, action in route.view.actions.items()
        if action == name and each in route.setting("http_method_names")
    ]
    if not actions:
        raise ConfigurationError(f"{viewset.__name__}.{name} is ruled out by the viewset's http_method_names.")
    if not (chosen := [each for each in actions if method in ("", each.method)]):
        raise actions[0].refusal(f"has no method {method!r}. {suggest(method, [each.method for each in actions])}")
    return min(chosen, key=lambda each: each.is_safe)


@cache
def _own_routes(viewset: Any) -> list[Route]:
    paths = [each.url_path for each in viewset.get_extra_actions()]
    has_converters = any("<" in each and "(?P<" not in each for each in paths)
    router = SimpleRouter(use_regex_path=not (has_converters or hasattr(viewset, "lookup_value_converter")))
    name = viewset.__name__.removesuffix("ViewSet").lower() or "view"
    router.register(name, viewset, basename=name)
    return list(_routes_to(viewset, router.urls, tuple(router.urls)))


def _routes_to(viewset: Any, urls: Iterable[Any], urlconf: Any, above: tuple[Any, ...] = ()) -> Iterator[Route]:
    for each in urls:
        if isinstance(each, URLResolver):
            yield from _routes_to(viewset, each.url_patterns, urlconf, (*above, each))
        elif hasattr(each.callback, "actions") and issubclass(getattr(each.callback, "cls", object), viewset):
            route = Route((*above, each), urlconf)
            if api_settings.FORMAT_SUFFIX_KWARG not in route.names:  # a router's twin of the plain one
                yield route
