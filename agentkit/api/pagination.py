from typing import Any

from django.core.exceptions import ValidationError
from rest_framework import pagination

from agentkit.conf import settings
from agentkit.exceptions import InvalidInput


def page_size(request: Any, default: int = 50) -> int:
    asked = request.query_params.get("limit", str(min(default, settings.MAX_PAGE_SIZE)))
    if not (asked.isdecimal() and len(asked) < 10 and 1 <= int(asked) <= settings.MAX_PAGE_SIZE):
        raise InvalidInput(f"The limit must be from 1 to {settings.MAX_PAGE_SIZE} (MAX_PAGE_SIZE).", field="limit")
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
        except (ValidationError, ValueError, OverflowError):
            raise InvalidInput("The cursor is not one that this list gave.", field="cursor") from None


class OldestFirst(NewestFirst):
    ordering = ("created_at", "id")


class InSequence(NewestFirst):
    ordering = ("sequence",)
