from django.utils.translation import gettext


class Unreadable(Exception):
    """Its message gives the cause and the remedy. The caller adds the file's name."""


def missing_extra(kind: str) -> Unreadable:
    message = gettext("Reading {kind} needs an extra: install django-agentkit[documents] from its path or git URL.")
    return Unreadable(message.format(kind=kind))
