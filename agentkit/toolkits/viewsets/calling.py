"""From a tool call to a request, which the real view then serves."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from django.conf import settings as django_settings
from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import PermissionDenied
from django.db import DEFAULT_DB_ALIAS, connections, router, transaction
from django.http import Http404, HttpRequest
from django.urls import ResolverMatch
from rest_framework.request import Request
from rest_framework.test import APIRequestFactory, force_authenticate
from rest_framework.utils.mediatypes import media_type_matches

from agentkit import identity
from agentkit.conf import settings
from agentkit.definitions.context import ToolContext
from agentkit.text import as_text, dumps
from agentkit.toolkits.viewsets import responses
from agentkit.toolkits.viewsets.inspecting import Operation
from agentkit.toolkits.viewsets.parameters import Offered
from agentkit.toolkits.viewsets.routes import Route

JSON = "application/json"


@dataclass(frozen=True, eq=False)
class ViewCall:
    """The function of a tool."""

    operation: Operation
    offered: Offered
    effect: str
    url_kwargs: Callable[[ToolContext], Mapping[str, Any]] | None
    prepare: Callable[[ToolContext, HttpRequest], None] | None
    under: str

    def __call__(self, context: ToolContext, /, **arguments: Any) -> Any:
        route = self.route()
        in_path = {**self._values(arguments, "path"), **(self.url_kwargs(context) if self.url_kwargs else {})}
        if missing := [name for name in route.names if name not in in_path]:
            raise self.operation.action.refusal(f"needs {missing[0]!r} in its URL, which url_kwargs did not give.")
        if (found := route.match({name: in_path[name] for name in route.names})) is None:
            raise responses.refusal(404)
        path, match = found
        if route is self.operation.action.own_route:  # which has only the lookup
            match.kwargs = in_path | match.kwargs
        request = self._request(context, route, path, match, arguments)
        self._check_tenant(context, request)
        with ExitStack() as transactions:  # a refusal is raised inside them, and so leaves no writes
            for alias in self._databases(route):
                transactions.enter_context(transaction.atomic(alias))
            try:
                response = route.view(request, *match.args, **match.kwargs)
            except (Http404, PermissionDenied) as error:  # from a decorator, outside DRF's own handling
                raise responses.refusal(404 if isinstance(error, Http404) else 403) from error
            return responses.result_of(response, self.operation, self.effect)

    def route(self) -> Route:
        action = self.operation.action
        route = action.route(self.under, can_fill=self._can_fill)
        self.check_route(route)
        unused = self.offered.names_in_path - {*action.own_route.names, *route.names}
        if unused and route is not action.own_route:
            raise action.refusal(f"has no {min(unused)!r} in its route, {route.text!r}. Take it out of parents=.")
        return route

    def _can_fill(self, name: str) -> bool:
        return bool(self.url_kwargs) or name in self.offered.names_in_path

    def check_route(self, route: Route) -> None:
        """Raises if the view needs something that no tool call has."""
        action = self.operation.action
        handler = getattr(action.viewset, action.name)
        if inspect.iscoroutinefunction(handler) or inspect.iscoroutinefunction(route.view):
            raise action.refusal("is async, and only a plain view can be a tool.")
        _, _, *others = inspect.signature(handler).parameters.values()
        named = (each for each in others if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
        needed = [each.name for each in named if each.default is each.empty] if route is action.own_route else []
        for name in (*route.names, *needed):
            if not self._can_fill(name):
                raise action.refusal(
                    f"needs {name!r} in its URL. Give ViewSetTools a url_kwargs= that supplies it or, if it is for the "
                    "model to choose, name it in parents=."
                )
        has_body = any(each.place.endswith("body") for each in self.offered.parameters.values())
        if has_body and not any(media_type_matches(each.media_type, JSON) for each in route.setting("parser_classes")):
            raise action.refusal("takes no JSON. Add JSONParser to its parser_classes.")
        if self.effect == "atomic" and _not_atomic(route):
            raise action.refusal('is marked with non_atomic_requests, so it can\'t have effect="atomic".')

    def _values(self, arguments: Mapping[str, Any], place: str) -> dict[str, Any]:
        parameters = self.offered.parameters
        return {parameters[name].name: value for name, value in arguments.items() if parameters[name].place == place}

    def _query(self, arguments: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        for name, value in arguments.items():
            parameter = self.offered.parameters[name]
            if parameter.place == "query" and value is not None:
                texts = list(map(as_text, value if isinstance(value, list) else [value]))
                for text in [",".join(texts)] if parameter.is_comma_separated else texts:
                    yield parameter.name, text

    def _request(
        self, context: ToolContext, route: Route, path: str, match: ResolverMatch, arguments: Mapping[str, Any]
    ) -> HttpRequest:
        action = self.operation.action
        body = self._values(arguments, "whole_body").get("body", self._values(arguments, "body"))
        request: Any = APIRequestFactory().generic(
            action.method.upper(),
            f"{path}?{urlencode(list(self._query(arguments)))}",
            dumps(body) if body != {} else "",
            JSON,
            secure=not django_settings.DEBUG,
            headers={"Accept": f"{JSON}, */*", "Host": _host()},
            REMOTE_ADDR="",  # or it would pass for a request from the server itself
        )
        request.resolver_match = match
        request.tool_context = context
        request.user = context.user or AnonymousUser()
        if context.user and route.setting("authentication_classes"):  # with none, everyone is anonymous over HTTP
            force_authenticate(request, context.user)
        if self.prepare:
            self.prepare(context, request)
        return request  # type: ignore[no-any-return]

    def _check_tenant(self, context: ToolContext, request: HttpRequest) -> None:
        """A view that finds no tenant on a request, or another one, may well show the wrong rows."""
        if not settings.TENANT_RESOLVER:
            return
        tenant = ""
        with suppress(AttributeError, LookupError):  # it looked for something that only a real request has
            tenant = identity.tenant_of(Request(request))
        if tenant != context.tenant and (tenant or not settings.TURN_CONTEXT):
            raise self.operation.action.refusal(
                f"was not called. TENANT_RESOLVER takes its request for the tenant {tenant!r}, and the conversation is "
                f"in {context.tenant!r}. Give ViewSetTools a prepare= that puts the tenant on the request."
            )

    def _databases(self, route: Route) -> list[str]:
        model = self.operation.model
        aliases = {DEFAULT_DB_ALIAS, router.db_for_write(model) if model else DEFAULT_DB_ALIAS}
        aliases |= {alias for alias in connections if connections.settings[alias]["ATOMIC_REQUESTS"]}
        return sorted(aliases - _not_atomic(route))


def _not_atomic(route: Route) -> set[str]:
    return set(getattr(route.view, "_non_atomic_requests", ()))


def _host() -> str:
    """For the links that a view builds, such as those to the next page."""
    return next((each.removeprefix(".") for each in django_settings.ALLOWED_HOSTS if each != "*"), "localhost")
