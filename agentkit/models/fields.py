"""Columns and expressions that mean the same on every database."""

import json
from datetime import timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.db import models
from django.db.models.functions import Now, TruncDate
from django.utils import timezone

from agentkit import ids
from agentkit.sql.database import stored_offset
from agentkit.text import dumps

if TYPE_CHECKING:
    CharField = models.CharField[str, str]
    DecimalField = models.DecimalField[Decimal | int | None, Any]
    Field = models.Field[Any, Any]
else:
    CharField = models.CharField
    DecimalField = models.DecimalField
    Field = models.Field


class IdField(CharField):
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        super().__init__(primary_key=True, max_length=ids.LENGTH, editable=False, default=self.generate)

    def generate(self) -> str:
        return ids.new_id(self.prefix)

    def db_type(self, connection: Any) -> str | None:
        # Spelt "varchar", every index on an id or a key to one would get a twin for LIKE, which nothing uses.
        return f"character varying({ids.LENGTH})" if connection.vendor == "postgresql" else super().db_type(connection)

    def db_parameters(self, connection: Any) -> Any:
        parameters: Any = super().db_parameters(connection)
        if connection.vendor == "postgresql":
            parameters["collation"] = "C"  # bytes compare faster than a language's letters
        return parameters

    def deconstruct(self) -> Any:
        name, path, _, _ = super().deconstruct()
        return name, path, [self.prefix], {}


class ExactCharField(CharField):
    """Compared byte for byte. By default MySQL would take the tenants "acme" and "Acmé " for one."""

    def db_parameters(self, connection: Any) -> Any:
        parameters: Any = super().db_parameters(connection)
        if connection.vendor == "mysql":
            parameters["collation"] = "utf8mb4_nopad_bin" if connection.mysql_is_mariadb else "utf8mb4_0900_bin"
        return parameters


class JSONTextField(Field):
    """JSON kept as text, so that key order, numbers and any depth come back as they went in."""

    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return None if value is None else json.loads(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else dumps(value)

    def value_to_string(self, obj: models.Model) -> Any:
        return self.value_from_object(obj)


class DollarField(DecimalField):
    def __init__(self, **options: Any) -> None:
        super().__init__(**{"max_digits": 20, "decimal_places": 10, **options})


class DatabaseNow(Now):
    """The database's clock, in the zone that Django stores times in."""

    def as_mysql(self, compiler: Any, connection: Any, **context: Any) -> Any:
        # The server's own zone may not be the project's.
        return self.as_sql(
            compiler, connection, template=f"(UTC_TIMESTAMP(6) + INTERVAL {stored_offset()} SECOND)", **context
        )

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        zone = "" if settings.USE_TZ else ", 'localtime'"
        return f"STRFTIME(%s, 'now'{zone})", ["%Y-%m-%d %H:%M:%f000"]


class DatabaseNowExactly(DatabaseNow):
    """On PostgreSQL the plain one is the start of the round trip, which may since have waited for a lock."""

    def as_postgresql(self, compiler: Any, connection: Any, **context: Any) -> Any:
        return self.as_sql(compiler, connection, template="CLOCK_TIMESTAMP()", **context)


class LocalDay(TruncDate):
    def as_mysql(self, compiler: Any, connection: Any) -> Any:
        if not settings.USE_TZ or connection.features.has_zoneinfo_database:
            return self.as_sql(compiler, connection)
        # With no zone tables, which is how MariaDB installs, every day would be null. Today's offset must do.
        sql, params = compiler.compile(self.lhs)
        offset = (timezone.localtime().utcoffset() or timedelta()).total_seconds()
        return f"DATE({sql} + INTERVAL {int(offset)} SECOND)", params


class SparseIndex(models.Index):
    """On a column that is null in most rows, and that costs those rows nothing where the database can leave them out.

    An index that is declared with a condition is not made at all on MariaDB.
    """

    def create_sql(self, model: Any, schema_editor: Any, using: str = "", **kwargs: Any) -> Any:
        can_leave_out = schema_editor.connection.features.supports_partial_indexes
        condition = models.Q(**{f"{self.fields[0]}__isnull": False}) if can_leave_out else None
        index = models.Index(fields=self.fields, name=self.name, condition=condition)
        return index.create_sql(model, schema_editor, using, **kwargs)
