"""Keeping a provider's credentials out of whatever it sends back."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, unquote

from agentkit.providers.protocol import Channel
from agentkit.providers.types import Provider

MARK = "[redacted]"
# A shorter key is a stand-in, such as "ollama", and a model may have good reason to write that.
SHORTEST_IN_REPLY = 12
SHORTEST_HEADER = 8

_NAMES_A_SECRET = re.compile("auth|cookie|credential|key|password|secret|sig|token", re.IGNORECASE)
_PASSWORD = re.compile(r"://([^/@:]*):([^/]*)@")
_PARAMETER = re.compile(r"[?&]([^=&]*)=([^&#]*)")


class Redactor:
    """For one request."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._in_replies = _spellings(each for each in _secrets_of(provider) if len(each) >= SHORTEST_IN_REPLY)
        self._channel: Channel = "text"
        self._held = ""

    def in_error(self, words: str) -> str:
        """An error loses every header's value too, whatever the header is called."""
        others = [*_secrets_of(self._provider), *self._provider.headers.values()]
        secrets = [self._provider.api_key, *(each for each in others if len(each) >= SHORTEST_HEADER)]
        return _without(_spellings(secrets), words)

    def in_reply(self, data: Any) -> Any:
        if not self._in_replies:
            return data
        if isinstance(data, dict):
            return {self.in_reply(key): self.in_reply(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.in_reply(each) for each in data]
        return _without(self._in_replies, data) if isinstance(data, str) else data

    def feed(self, channel: Channel, text: str) -> Iterator[tuple[Channel, str]]:
        """For streamed text. What may be the start of a secret is held back until the next piece shows."""
        if not (text and self._in_replies):
            yield channel, text
            return
        if channel != self._channel:
            yield from self.finish()
            self._channel = channel
        text = _without(self._in_replies, self._held + text)
        safe = min(_start_of_unfinished(secret, text) for secret in self._in_replies)
        self._held = text[safe:]
        yield channel, text[:safe]

    def finish(self) -> Iterator[tuple[Channel, str]]:
        if held := self._held:
            self._held = ""
            yield self._channel, held


def _secrets_of(provider: Provider) -> Iterator[str]:
    yield provider.api_key
    for name, value in [*provider.headers.items(), *_PARAMETER.findall(provider.base_url)]:
        if _NAMES_A_SECRET.search(name):
            yield unquote(value)
            yield value.rpartition(" ")[2]  # without a scheme such as "Bearer"
    for name, password in _PASSWORD.findall(provider.base_url):
        yield unquote(password)
        yield base64.b64encode(unquote(f"{name}:{password}").encode()).decode()


def _spellings(secrets: Iterable[str]) -> list[str]:
    """As it is, in an address, and in JSON. The longest come first, since one may hold another."""
    found = set()
    for secret in filter(None, secrets):
        in_json = json.dumps(secret)[1:-1]
        found |= {secret, quote(secret, safe=""), in_json, in_json.replace("/", "\\/")}
    return sorted(found, key=len, reverse=True)


def _without(secrets: list[str], text: str) -> str:
    for secret in secrets:
        text = text.replace(secret, MARK)
    return text


def _start_of_unfinished(secret: str, text: str) -> int:
    start = text.find(secret[0], max(len(text) - len(secret), 0))
    while start >= 0 and not secret.startswith(text[start:]):
        start = text.find(secret[0], start + 1)
    return len(text) if start < 0 else start
