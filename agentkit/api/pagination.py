from typing import Any

from django.core.exceptions import ValidationError
from django.db import DataError
from django.db.models import Q
from django.utils.translation import gettext
from rest_framework import pagination
from rest_framework.utils.urls import remove_query_param, replace_query_param

from agentkit.conf import settings
from agentkit.exceptions import InvalidInput
from agentkit.text import clean


def page_size(request: Any, default: int = 50) -> int:
    asked = request.query_params.get("limit", str(min(default, settings.MAX_PAGE_SIZE)))
    if not (asked.isdecimal() and len(asked) < 10 and 1 <= int(asked) <= settings.MAX_PAGE_SIZE):
        message = gettext("The limit must be from 1 to {limit} (MAX_PAGE_SIZE).")
        raise InvalidInput(message.format(limit=settings.MAX_PAGE_SIZE), field="limit")
    return int(asked)


class NewestFirst(pagination.CursorPagination):
    ordering: Any = ("-created_at", "-id")
    page_size_query_param = "limit"

    def get_page_size(self, request: Any) -> int:
        return page_size(request)

    def paginate_queryset(self, queryset: Any, request: Any, view: Any = None) -> Any:
        try:
            return super().paginate_queryset(queryset, request, view)
        except InvalidInput:
            raise
        except (ValidationError, ValueError, OverflowError, DataError):
            raise InvalidInput(gettext("The cursor is not one that this list gave."), field="cursor") from None


class OldestFirst(NewestFirst):
    ordering = ("created_at", "id")


class LongestWithPeopleFirst(NewestFirst):
    ordering = ("with_people_since", "id")


class InSequence(NewestFirst):
    ordering = ("sequence",)


class BeforeAndAfter(pagination.CursorPagination):
    """Oldest first, with a row's own id as the cursor."""

    def paginate_queryset(self, queryset: Any, request: Any, view: Any = None) -> Any:
        self.request = request
        size = page_size(request)
        rows = queryset.order_by("created_at", "id")
        window = rows
        for name, side in (("after", "gt"), ("before", "lt")):
            if pk := request.query_params.get(name):
                if (row := view.get_queryset().filter(pk=clean(pk)).first()) is None:
                    message = gettext("`{name}` must be the id of one of these.")
                    raise InvalidInput(message.format(name=name), field=name)
                window = window.filter(_beyond(row, side))
        is_backward = request.query_params.get("before") and not request.query_params.get("after")
        page = list(window.reverse()[:size])[::-1] if is_backward else list(window[:size])
        self._links = {
            name: page and rows.filter(_beyond(page[end], side)).exists() and page[end].pk
            for name, side, end in (("after", "gt", -1), ("before", "lt", 0))
        }
        return page

    def _link(self, name: str, other: str) -> str | None:
        url = remove_query_param(self.request.build_absolute_uri(), other)
        return replace_query_param(url, name, self._links[name]) if self._links[name] else None

    def get_next_link(self) -> str | None:
        return self._link("after", "before")

    def get_previous_link(self) -> str | None:
        return self._link("before", "after")

    def get_schema_operation_parameters(self, view: Any) -> list[Any]:
        kinds = {"after": "string", "before": "string", "limit": "integer"}
        return [
            {"name": name, "in": "query", "required": False, "schema": {"type": kind}} for name, kind in kinds.items()
        ]


def _beyond(row: Any, side: str) -> Q:
    return Q(**{f"created_at__{side}": row.created_at}) | Q(created_at=row.created_at, **{f"id__{side}": row.pk})
