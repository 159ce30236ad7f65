"""Telling a route's own arguments from those of the prefix that the project mounts the API under."""

from dataclasses import dataclass, field
from typing import Any

from django.http import HttpRequest
from django.urls import ResolverMatch


@dataclass(frozen=True, kw_only=True)
class Mount:
    """What the prefix captured, with the extra arguments of its `include()`."""

    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    route_names: frozenset[str] = frozenset()  # what the route itself captures, which may be the same names

    @classmethod
    def of(cls, request: HttpRequest) -> "Mount":
        """Matches the prefix again, since Django lets a route's `id` displace the prefix's, and its unnamed groups."""
        tried: Any = request.resolver_match and request.resolver_match.tried
        if not tried:  # the view was called directly
            return cls()
        *includes, route = tried[-1]
        rest = request.path_info.removeprefix("/")
        args: tuple[Any, ...] = ()
        kwargs: dict[str, Any] = {}
        for include in includes:
            # It matches unless a middleware has rewritten the path since.
            rest, unnamed, named = include.pattern.match(rest) or (rest, (), {})
            args += unnamed
            kwargs |= named | include.default_kwargs
        return cls(args=args, kwargs=kwargs, route_names=frozenset(route.pattern.regex.groupindex))

    def for_handler(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in kwargs.items() if name in self.route_names or name not in self.kwargs}

    def for_project(self, match: ResolverMatch) -> ResolverMatch:
        """The match with all of the prefix's arguments, so that the project finds them on every route."""
        # Not by `copy`, which a match refuses.
        whole = ResolverMatch.__new__(ResolverMatch)
        vars(whole).update(vars(match))
        whole.args = self.args or match.args
        whole.kwargs = match.kwargs | self.kwargs
        return whole
