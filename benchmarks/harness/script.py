"""What a turn asks of the stand-in model. It travels as the user's message, so the model keeps no state."""

import secrets
from dataclasses import dataclass, field, fields
from typing import Self

WORD = "word "


@dataclass(frozen=True, kw_only=True)
class Script:
    key: str = field(default_factory=lambda: secrets.token_hex(4))
    steps: int = 0  # tool calls before the answer
    delay_ms: int = 0  # before each reply
    held: int = 0  # if set, no reply comes until the model is told to release this key
    words: int = 0  # how many each reply types first, one to a chunk
    deltas: int = 0  # if set, the answer is this many pieces, each the time at which it was sent

    def __str__(self) -> str:
        return " ".join(f"{each.name}={value}" for each in fields(self) if (value := getattr(self, each.name)))

    @classmethod
    def parse(cls, text: str) -> Self:
        values = dict(word.split("=") for word in text.split())
        return cls(key=values.pop("key"), **{name: int(value) for name, value in values.items()})

    @property
    def answer(self) -> str:
        """The model adds up the results in its prompt. This is the sum if `double` ran for every step."""
        return f"{WORD * self.words}total {sum(2 * number for number in range(1, self.steps + 1))}"

    @property
    def streamed(self) -> str:
        """All the text of all its replies."""
        return WORD * self.words * self.steps + self.answer
