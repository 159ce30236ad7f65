from typing import TypeVar

from django.db.models import Model, QuerySet

from agentkit.sql import database

M = TypeVar("M", bound=Model)


def for_update(rows: QuerySet[M], *, skip_locked: bool = False) -> QuerySet[M]:
    features = database.connection().features
    return rows.order_by().select_for_update(
        skip_locked=skip_locked and features.has_select_for_update_skip_locked,
        no_key=features.has_select_for_no_key_update,  # so that rows which point here can still be written
    )
