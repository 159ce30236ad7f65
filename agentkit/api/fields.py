"""Serializer fields that stand in for those of DRF whose cost the sender of a request would choose."""

from typing import Any

from django.utils.translation import gettext
from rest_framework import serializers

from agentkit.conf import settings

_LONGEST_SCALAR = 1000


class List(serializers.ListField):
    """DRF's validates every item before it counts them, and keeps an error for each."""

    def __init__(self, child: Any, *, most: int | str, **options: Any) -> None:
        """`most` is a number of items, or the name of the setting that gives it."""
        self.limit = getattr(settings, most) if isinstance(most, str) else most
        self.named = f" ({most})" if isinstance(most, str) else ""
        super().__init__(child=child, max_length=self.limit, **options)

    def get_value(self, dictionary: Any) -> Any:
        try:
            return super().get_value(dictionary)
        except ValueError:  # a form's `name[index]`, with more digits than Python converts
            return None

    def run_child_validation(self, data: Any) -> list[Any]:
        if len(data) > self.limit:
            message = gettext("The list has {count} items. The limit is {limit}{named}.")
            raise serializers.ValidationError(message.format(count=len(data), limit=self.limit, named=self.named))
        items = []
        for index, item in enumerate(data):
            try:
                items.append(self.child.run_validation(item))
            except serializers.ValidationError as error:
                raise serializers.ValidationError({str(index): error.detail}) from None
        return items


class Object(serializers.DictField):
    """Any JSON object. DRF's would copy it."""

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, dict):
            self.fail("not_a_dict", input_type=type(data).__name__)
        return data


class Text(serializers.CharField):
    def run_validation(self, data: Any = serializers.empty) -> Any:
        if isinstance(data, list | dict):  # DRF would write it out, to see whether it is blank
            self.fail("invalid")
        return super().run_validation(data)


class Choice(serializers.ChoiceField):
    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(_scalar(data))


class Integer(serializers.IntegerField):
    def to_internal_value(self, data: Any) -> int:
        return super().to_internal_value(_scalar(data))


def _scalar(data: Any) -> Any:
    """DRF writes out whatever it is given, before it looks at it."""
    if isinstance(data, list | dict) or (isinstance(data, str) and len(data) > _LONGEST_SCALAR):
        raise serializers.ValidationError(gettext("This must be one short value."), "invalid")
    return data


_STAND_INS: dict[type, type] = {
    serializers.ListField: List,
    serializers.ListSerializer: List,
    serializers.DictField: Object,
    serializers.CharField: Text,
    serializers.ChoiceField: Choice,
    serializers.IntegerField: Integer,
}


def require_bounded(field: Any) -> None:
    for theirs, ours in _STAND_INS.items():
        if isinstance(field, theirs) and not isinstance(field, ours):
            raise TypeError(f"A request's {theirs.__name__} has no bound on its cost. Use fields.{ours.__name__}.")
    if isinstance(field, List):
        require_bounded(field.child)
