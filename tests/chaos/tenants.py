"""The two tenants, each named after its schema, and where the tools' rows ended up."""

from typing import NamedTuple

from tests.support.schemas import effects_in

TENANTS = ("north", "south")
SCHEMAS = (*TENANTS, "public")


class FoundEffect(NamedTuple):
    schema: str
    note: str
    key: str


def effects_everywhere():
    return [FoundEffect(schema, note, key) for schema in SCHEMAS for note, key in effects_in(schema)]


def count_by_schema(effects):
    return ", ".join(f"{sum(effect.schema == schema for effect in effects)} in {schema}" for schema in SCHEMAS)


def in_wrong_schema(effects, tenant_by_note):
    for effect in effects:
        tenant = tenant_by_note.get(effect.note, "no tenant")
        if effect.schema != tenant:
            yield f"the effect {effect.note!r} is in {effect.schema}, and belongs to {tenant}"
