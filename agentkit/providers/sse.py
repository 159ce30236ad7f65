"""Reading server-sent events. httpx's `iter_lines` would also split at U+2028, which JSON text may hold."""

Event = tuple[str, str]  # its name and its data


class EventParser:
    """For one stream, which may be cut anywhere."""

    def __init__(self) -> None:
        self._unended: list[bytes] = []  # the pieces of a line
        self._is_after_cr = False
        self._name = ""
        self._data: list[str] = []

    def feed(self, received: bytes) -> list[Event]:
        if not received:
            return []
        text = received.removeprefix(b"\n") if self._is_after_cr else received
        self._is_after_cr = received.endswith(b"\r")
        end = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        if not end:
            self._unended.append(text)
            return []
        lines = b"".join([*self._unended, text[:end]]).splitlines()
        self._unended = [text[end:]]
        return self._events_in(lines)

    def finish(self) -> list[Event]:
        """A last event counts without its blank line, which some servers leave off."""
        return self._events_in([b"".join(self._unended), b""])

    def _events_in(self, lines: list[bytes]) -> list[Event]:
        events = []
        for line in lines:
            if not line:
                if self._data:
                    events.append((self._name, "\n".join(self._data)))
                self._name = ""
                self._data = []
                continue
            field, _, value = line.decode("utf-8", "replace").removeprefix("\ufeff").partition(":")
            if field == "data":
                self._data.append(value.removeprefix(" "))
            elif field == "event":
                self._name = value.strip()
        return events
