import math
import time
from typing import Any

from django.core.cache import cache
from django.utils.translation import gettext
from rest_framework.exceptions import Throttled

from agentkit.conf import settings


def count_turn(user: Any) -> None:
    """Counted in the project's cache, so that deleting conversations doesn't reset it."""
    minute, second = divmod(time.time(), 60)
    key = f"agentkit:turns:{user.pk}:{int(minute)}"
    cache.add(key, 0, 120)
    try:
        count = cache.incr(key)
    except ValueError:  # a cache that stores nothing
        return
    if count > settings.MAX_TURNS_A_MINUTE:
        message = gettext("You may start {limit} turns a minute (MAX_TURNS_A_MINUTE).").format(
            limit=settings.MAX_TURNS_A_MINUTE
        )
        raise Throttled(math.ceil(60 - second), message, "too_many_turns")
