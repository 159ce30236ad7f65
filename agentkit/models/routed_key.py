"""A generic foreign key whose row may be in another database."""

from typing import Any

from django.contrib.contenttypes.fields import GenericForeignKey
from django.contrib.contenttypes.models import ContentType
from django.db import router
from django.db.models import Model


class RoutedGenericForeignKey(GenericForeignKey):
    """Django's own takes the content type from the row's database, and then looks for the row in the key's."""

    def contribute_to_class(self, cls: type[Model], name: str, **options: Any) -> None:  # type: ignore[override]
        super().contribute_to_class(cls, name, **options)
        setattr(cls, name, _Accessor(self, vars(cls)[name]))

    def get_content_type(self, obj: Any = None, id: Any = None, using: Any = None, model: Any = None) -> ContentType:
        types = ContentType.objects.db_manager(router.db_for_write(self.model))
        return types.get_for_id(id) if id is not None else types.get_for_model(model if obj is None else obj)


class _Accessor:
    """It stands in front of Django's, which is the field itself in some versions and not in others."""

    def __init__(self, field: Any, djangos: Any) -> None:
        self._field = field
        self._djangos = djangos

    def __set__(self, instance: Model, value: Model | None) -> None:
        self._djangos.__set__(instance, value)

    def __get__(self, instance: Model | None, owner: type[Model] | None = None) -> Any:
        if instance is None:
            return self._djangos
        field = self._field
        type_id = getattr(instance, f"{field.ct_field}_id")
        pk = getattr(instance, field.fk_field)
        row = field.get_cached_value(instance, default=None)
        is_current = row is None or (field.get_content_type(row).pk == type_id and row._meta.pk.to_python(pk) == row.pk)
        if not (field.is_cached(instance) and is_current):
            row = self._fetch(type_id, pk)
            field.set_cached_value(instance, row)
        return row

    def _fetch(self, type_id: int | None, pk: str) -> Model | None:
        model = None if type_id is None else self._field.get_content_type(id=type_id).model_class()
        # Never a replica, which may not have the row yet.
        return model and model._base_manager.using(router.db_for_write(model)).filter(pk=pk).first()
