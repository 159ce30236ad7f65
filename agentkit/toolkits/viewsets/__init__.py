"""The actions of a DRF viewset as an agent's tools. Each call is a request to the real view, by the owner.

routes      where an action is mounted
inspecting  what drf-spectacular says that it takes
parameters  that, as a tool's parameters
calling     from a tool call to a request
responses   from a response to a result
checks      what is wrong with a route, at start-up
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from django.core.checks import Tags, register
from django.http import HttpRequest

from agentkit.definitions.context import ToolContext
from agentkit.definitions.tools import Tool, tool
from agentkit.exceptions import ConfigurationError


class ViewSetTools:
    """Only the actions that are named to `tool` or `tools` are offered.

    Of what a route takes besides the view's lookup, the model chooses the `parents` and `url_kwargs` gives the rest.
    `prepare` adds to a request what Django's middleware would have. `under` is the start of the route to use, if the
    viewset is mounted more than once.
    """

    def __init__(
        self,
        viewset: type,
        *,
        parents: Sequence[str] = (),
        url_kwargs: Callable[[ToolContext], Mapping[str, Any]] | None = None,
        prepare: Callable[[ToolContext, HttpRequest], None] | None = None,
        under: str = "",
    ) -> None:
        # These imports are slow, so they wait for a project that needs them.
        from rest_framework.views import APIView
        from rest_framework.viewsets import ViewSetMixin

        if not (isinstance(viewset, type) and issubclass(viewset, ViewSetMixin) and issubclass(viewset, APIView)):
            raise ConfigurationError(f"ViewSetTools needs the class of a DRF viewset, not {viewset!r}.")
        for name, function in (("url_kwargs", url_kwargs), ("prepare", prepare)):
            if not (function is None or callable(function)):
                raise ConfigurationError(f"ViewSetTools needs a function of the context as its {name}.")
        if not (isinstance(parents, list | tuple) and all(isinstance(each, str) for each in parents)):
            raise ConfigurationError(f"ViewSetTools needs a list of names as its parents, not {parents!r}.")
        self._viewset = viewset
        self._parents = parents
        self._url_kwargs = url_kwargs
        self._prepare = prepare
        self._under = under

    def tool(
        self, action: str, /, *, method: str = "", only: Sequence[str] | None = None, **options: Any
    ) -> Tool[..., Any]:
        """`options` are those of `@tool`. `only` names the parameters to offer, besides those of the route."""
        from agentkit.toolkits.viewsets import calling, checks, inspecting, parameters, routes

        register(checks.check_routes, "agentkit", Tags.urls)
        found = routes.action_of(self._viewset, action, method.lower())
        operation = inspecting.operation_of(found)
        offered = parameters.offered_by(operation, self._parents, only=only, schema=options.pop("schema", None))
        effect = options.setdefault("effect", "read" if found.is_safe else "external")
        if effect == "read" and not found.is_safe:
            raise found.refusal(f'is a {found.method.upper()}, so it is no read. Give it effect="atomic", or none.')
        call = calling.ViewCall(operation, offered, effect, self._url_kwargs, self._prepare, self._under)
        call.check_route(found.own_route)
        name = "_".join(filter(None, [operation.subject, action, method.lower()]))
        options = {"name": name, "description": operation.description, **options}
        made: Tool[..., Any] = tool(call, schema=offered.schema, **options)
        return made

    def tools(self, *actions: str, **options: Any) -> list[Tool[..., Any]]:
        return [self.tool(action, **options) for action in actions]
