"""One thread reads the rows for all of a process's watchers, so a watcher needs no connection or thread itself."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from agentkit.background import Background
from agentkit.conf import settings
from agentkit.streaming import bus
from agentkit.streaming.feed import Feed, Watched

POLL = 0.1
# Only in case a notice of a change is lost, and with many watchers each poll is slow enough to hold up deltas.
POLL_WITH_REDIS = 10
# The longest that a new subscription waits for the thread that listens.
LISTEN = 0.02


class Hub(Background[Feed]):
    def _reset(self) -> None:
        super()._reset()
        self._feeds: dict[Watched, Feed] = {}
        self._feeds_lock = threading.Lock()
        self._polled_at = 0.0
        self._has_gaps = False

    @contextmanager
    def watching(self, watched: Watched, on_change: Callable[[], None]) -> Iterator[Callable[[], Any]]:
        """Yield a function that gives the latest state, or None until it has been read afresh."""
        with self._feeds_lock:
            feed = self._feeds.setdefault(watched, Feed(watched))
            feed.listeners.add(on_change)
            feed.joined_at = joined_at = time.monotonic()
            self.add(feed)
            if settings.REDIS_URL:
                subscriber.add(feed)
        self.read_soon(feed)
        try:
            yield lambda: feed.state if feed.read_at >= joined_at else None
        finally:
            with self._feeds_lock:
                feed.listeners.discard(on_change)
                if not feed.listeners:
                    del self._feeds[watched]
                    self.discard(feed)
                    subscriber.discard(feed)

    def read_soon(self, feed: Feed) -> None:
        feed.may_have_changed = True
        self.hurry()

    def note_gap(self) -> None:
        """A feed has a delta that is ahead of its rows, so they are read until they have caught up."""
        if not self._has_gaps:
            self._has_gaps = True
            self.hurry()

    def interval(self) -> float:
        return 1 if subscriber.is_listening and not self._has_gaps else POLL

    def tick(self, members: list[Feed]) -> None:
        self._has_gaps = any(feed.has_gap for feed in members)
        changed = {feed for feed in members if feed.may_have_changed}
        for feed in changed:
            feed.may_have_changed = False
        now = time.monotonic()
        if now - self._polled_at >= (POLL_WITH_REDIS if subscriber.is_listening else POLL):
            self._polled_at = now
        else:
            members = [feed for feed in members if feed in changed or feed.has_gap]
        versions: dict[Watched, Any] = {}
        for kind in {type(feed.watched) for feed in members}:
            versions |= kind.versions([feed.watched for feed in members if type(feed.watched) is kind])
        for feed in members:
            if (version := versions.get(feed.watched)) != feed.version:
                channels = feed.channels
                feed.take_rows(feed.watched.load(feed.state))
                if feed.channels != channels:
                    subscriber.note_change()
            elif feed.read_at >= feed.joined_at:
                continue
            feed.version = version
            feed.read_at = now
            feed.notify()


class Subscriber(Background[Feed]):
    """Listens to Redis for what is watched."""

    def _reset(self) -> None:
        super()._reset()
        self._pubsub: Any = None
        self._feeds: dict[str, set[Feed]] = {}  # by channel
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
        before = self._feeds
        self._feeds = {}
        for feed in self.members():
            for channel in feed.channels:
                self._feeds.setdefault(bus.PREFIX + channel, set()).add(feed)
        self._pubsub = self._pubsub or bus.client(settings.REDIS_URL).pubsub()
        # A channel with a new feed is subscribed again, so that its rows are read.
        if new := [channel for channel, feeds in self._feeds.items() if not feeds.issubset(before.get(channel, ()))]:
            self._pubsub.subscribe(*new)
        if old := before.keys() - self._feeds.keys():
            self._pubsub.unsubscribe(*old)

    def add(self, member: Feed) -> None:
        super().add(member)
        self.note_change()

    def discard(self, member: Feed) -> None:
        super().discard(member)
        self.note_change()

    def note_change(self) -> None:
        self._has_changed = True

    def _deliver(self, message: dict[str, Any] | None) -> None:
        if message is None:
            return
        delta = message["type"] == "message" and json.loads(message["data"])
        for feed in self._feeds.get(message["channel"].decode(), ()):
            if delta:
                feed.take_delta(delta)
                if feed.has_gap:
                    hub.note_gap()
            else:  # a notice of a change, or a new subscription, before which one may have been missed
                hub.read_soon(feed)

    def rest(self) -> None:
        pubsub = self._pubsub
        self._pubsub = None
        self._feeds = {}
        if pubsub:
            pubsub.close()


hub = Hub()
subscriber = Subscriber()
