"""The AGENTKIT setting. Keys are read on each use, so `override_settings` just works."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.conf import settings as django_settings


class Defaults:
    DEFAULT_MODEL: str = ""
    PROVIDERS: Mapping[str, Mapping[str, Any]] = {}
    PRICES: Mapping[str, Mapping[str, Any]] = {}
    SPENDING_CAPS: Sequence[Mapping[str, Any]] = ()
    MODEL_RETRIES: int = 2
    MAX_REPAIRS: int = 2

    QUEUE: str | None = None
    REDIS_URL: str | None = None
    AI_SDK_VERSION: str = "7"
    TRACE_CONTENT: bool = False
    STORAGE: str = "default"
    # Only one Latin code page, since a short text doesn't show whether it has "£" or Polish "Ł".
    TEXT_ENCODINGS: Sequence[str] = (
        *("cp1252", "cp1251", "koi8-r", "cp1253", "cp1255", "cp1256", "cp874"),
        *("gb18030", "big5", "cp932", "euc-jp", "cp949"),
    )

    HEARTBEAT_INTERVAL: float = 5
    STALE_AFTER: float = 30
    SWEEP_INTERVAL: float = 15
    MAX_RECOVERIES: int = 3
    TIME_SLICE: float = 60
    DEPLOY_GRACE: float = 300

    TENANT_RESOLVER: str | None = None
    PERMISSION_CHECKER: str | None = None
    TURN_CONTEXT: str | None = None

    MAX_QUEUED_TURNS: int = 20
    MAX_INPUT_CHARS: int = 500_000
    MAX_METADATA_CHARS: int = 64_000
    MAX_RESULT_CHARS: int = 50_000
    MAX_REPLY_BYTES: int = 64 * 1024 * 1024
    MAX_PAGE_SIZE: int = 200
    MAX_OPEN_STREAMS: int = 1000
    MAX_TURNS_A_MINUTE: int = 600
    MAX_CALLS_A_REPLY: int = 128
    MAX_MEMORY_BLOCKS: int = 200
    MAX_BOARD_TASKS: int = 1000
    MAX_GROUP_TURNS: int = 50
    MAX_FILES: int = 10
    MAX_FILE_BYTES: int = 20 * 1024 * 1024
    MAX_EXPANDED_BYTES: int = 50 * 1024 * 1024


class _Settings(Defaults):
    def __getattribute__(self, name: str) -> Any:
        return getattr(django_settings, "AGENTKIT", {}).get(name, super().__getattribute__(name))


settings = _Settings()
