"""One thread reads the rows for all of a process's watchers, so a watcher needs no connection or thread itself."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from agentkit.background import Background
from agentkit.conf import settings
from agentkit.streaming import bus, state
from agentkit.streaming.feed import Feed
from agentkit.streaming.state import TurnState

POLL = 0.1
# Only a net for a lost poke, and with many watchers each poll is slow enough to hold up deltas.
POLL_WITH_REDIS = 10
# The longest that a new subscription waits for the thread that listens.
LISTEN = 0.05


class Hub(Background[Feed]):
    def _reset(self) -> None:
        super()._reset()
        self._feeds: dict[str, Feed] = {}
        self._feeds_lock = threading.Lock()
        self._polled_at = 0.0
        self._has_gaps = False

    @contextmanager
    def watching(self, turn_id: str, on_change: Callable[[], None]) -> Iterator[Callable[[], TurnState | None]]:
        """Yield a function that gives the turn's latest state, or None until it has been read afresh."""
        with self._feeds_lock:
            feed = self._feeds.setdefault(turn_id, Feed(turn_id))
            feed.listeners.add(on_change)
            feed.joined_at = joined_at = time.monotonic()
            self.add(feed)
            if settings.REDIS_URL:
                subscriber.add(feed)
        self.poke(feed)
        try:
            yield lambda: feed.state if feed.read_at >= joined_at else None
        finally:
            with self._feeds_lock:
                feed.listeners.discard(on_change)
                if not feed.listeners:
                    del self._feeds[turn_id]
                    self.discard(feed)
                    subscriber.discard(feed)

    def poke(self, feed: Feed) -> None:
        feed.is_poked = True
        self.hurry()

    def mind_gap(self) -> None:
        """A feed has a delta that is ahead of its rows, so they are read until they have caught up."""
        if not self._has_gaps:
            self._has_gaps = True
            self.hurry()

    def interval(self) -> float:
        return 1 if subscriber.is_listening and not self._has_gaps else POLL

    def tick(self, members: list[Feed]) -> None:
        self._has_gaps = any(feed.has_gap for feed in members)
        poked = {feed for feed in members if feed.is_poked}
        for feed in poked:
            feed.is_poked = False
        now = time.monotonic()
        if now - self._polled_at >= (POLL_WITH_REDIS if subscriber.is_listening else POLL):
            self._polled_at = now
        else:
            members = [feed for feed in members if feed in poked or feed.has_gap]
        versions = state.versions([feed.turn_id for feed in members]) if members else {}
        for feed in members:
            if (version := versions.get(feed.turn_id)) != feed.version:
                feed.take_rows(state.load(feed.turn_id, feed.state))
            elif feed.read_at >= feed.joined_at:
                continue
            feed.version, feed.read_at = version, now
            feed.notify()


class Subscriber(Background[Feed]):
    """Listens to Redis for the watched turns."""

    def _reset(self) -> None:
        super()._reset()
        self._pubsub: Any = None
        self._feeds: dict[str, Feed] = {}  # by channel
        self._failed = self._has_changed = False

    @property
    def is_listening(self) -> bool:
        return self._pubsub is not None and not self._failed

    def interval(self) -> float:
        return bus.RETRY_AFTER if self._failed else 0

    def tick(self, members: list[Feed]) -> None:
        try:
            if self._has_changed or self._pubsub is None:
                self._subscribe()
            self._failed = False
            until = time.monotonic() + 1
            while time.monotonic() < until and not self._has_changed:
                self._deliver(self._pubsub.get_message(timeout=LISTEN))
        except Exception:
            self._failed = True
            hub.hurry()
            raise

    def _subscribe(self) -> None:
        self._has_changed = False
        before, self._feeds = self._feeds, {bus.PREFIX + feed.turn_id: feed for feed in self.members()}
        self._pubsub = self._pubsub or bus.client(settings.REDIS_URL).pubsub()
        # A turn's new feed is subscribed again, for the poke that this brings.
        if new := [channel for channel, feed in self._feeds.items() if before.get(channel) is not feed]:
            self._pubsub.subscribe(*new)
        if old := before.keys() - self._feeds.keys():
            self._pubsub.unsubscribe(*old)

    def add(self, member: Feed) -> None:
        super().add(member)
        self._has_changed = True

    def discard(self, member: Feed) -> None:
        super().discard(member)
        self._has_changed = True

    def _deliver(self, message: dict[str, Any] | None) -> None:
        if message and (feed := self._feeds.get(message["channel"].decode())):
            if message["type"] == "message" and (delta := json.loads(message["data"])):
                feed.take_delta(delta)
                if feed.has_gap:
                    hub.mind_gap()
            else:  # a poke, or a new subscription, before which one may have been missed
                hub.poke(feed)

    def rest(self) -> None:
        pubsub, self._pubsub, self._feeds = self._pubsub, None, {}
        if pubsub:
            pubsub.close()


hub = Hub()
subscriber = Subscriber()
