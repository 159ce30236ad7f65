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
    LISTENER_QUEUE: str | None = None
    REDIS_URL: str | None = None
    AI_SDK_VERSION: str = "7"
    TRACE_CONTENT: bool = False
    HEALTH_METRICS: bool = True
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
    MAX_DELIVERY_ATTEMPTS: int = 10
    TIME_SLICE: float = 60
    DEPLOY_GRACE: float = 300
    MCP_IDLE_TIMEOUT: float = 60

    TENANT_RESOLVER: str | None = None
    TENANT_SETTINGS: str | None = None
    PERMISSION_CHECKER: str | None = None
    TURN_CONTEXT: str | None = None
    MIDDLEWARE: Sequence[str] = ()

    MAX_RUNNING_TURNS: int | None = None
    MAX_QUEUED_TURNS: int = 20
    MAX_BACKGROUND_CALLS: int = 100
    MAX_BACKGROUND_CHAIN: int = 25
    MAX_INPUT_CHARS: int = 500_000
    MAX_METADATA_CHARS: int = 64_000
    MAX_RESULT_CHARS: int = 50_000
    MAX_REPLY_BYTES: int = 64 * 1024 * 1024
    MAX_PAGE_SIZE: int = 200
    MAX_OPEN_STREAMS: int = 1000
    MAX_IDLE_MCP_CONNECTIONS: int = 50
    MAX_TURNS_A_MINUTE: int = 600
    MAX_CALLS_A_REPLY: int = 128
    MAX_MEMORY_BLOCKS: int = 200
    MAX_BOARD_TASKS: int = 1000
    MAX_GROUP_TURNS: int = 50
    MAX_REPLAY_TURNS: int = 10_000
    MAX_REPLAY_COST: str = "5.00"
    MAX_RUNNING_REPLAYS: int = 4
    MAX_FILES: int = 10
    MAX_FILE_BYTES: int = 20 * 1024 * 1024
    MAX_EXPANDED_BYTES: int = 50 * 1024 * 1024


class _Settings(Defaults):
    def __getattribute__(self, name: str) -> Any:
        return getattr(django_settings, "AGENTKIT", {}).get(name, super().__getattribute__(name))


settings = _Settings()


class TenantSettings:
    """The keys that a tenant may have values of its own for, as they apply to that tenant. It may hold API keys."""

    def __init__(self, own: Mapping[str, Any]) -> None:
        self.own = own

    @property
    def default_model(self) -> str:
        return self.own.get("DEFAULT_MODEL") or settings.DEFAULT_MODEL

    @property
    def own_providers(self) -> Mapping[str, Mapping[str, Any]]:
        """`providers.catalog` lays these over the platform's."""
        return dict(self.own.get("PROVIDERS", {}))

    @property
    def prices(self) -> Mapping[str, Mapping[str, Any]]:
        return {**settings.PRICES, **self.own["PRICES"]} if "PRICES" in self.own else settings.PRICES

    @property
    def spending_caps(self) -> Sequence[Mapping[str, Any]]:
        return list(self.own.get("SPENDING_CAPS", settings.SPENDING_CAPS))

    @property
    def max_running_turns(self) -> int | None:
        limit: int | None = self.own.get("MAX_RUNNING_TURNS", settings.MAX_RUNNING_TURNS)
        return limit

    def where(self, key: str, name: str | None = None) -> str:
        """How an error names a setting, or one entry of it."""
        is_own = key in self.own and (name is None or name in self.own[key])
        setting = f"The tenant's {key}" if is_own else f'AGENTKIT["{key}"]'
        return setting if name is None else f'{setting}["{name}"]'


# For a turn whose tenant has no settings of its own, or that has no tenant.
PLATFORM = TenantSettings({})
