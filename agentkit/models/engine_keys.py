"""What the engine keeps in JSON columns: `Turn.options`, `Message.metadata`, and an execution's `wait` and `output`.

Each attribute is stored under its own name, and None stands for a key that is absent. Workers of two releases share
these rows during a deploy, so a key may be added but never renamed.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, TypedDict

from agentkit.blocks import Block
from agentkit.definitions.tool_output import StoredSource

IfBusy = Literal["queue", "reject", "interrupt", "steer"]
Hands = Literal["requested", "taken", "handed_back", "withdrawn"]


class SharedLimit(TypedDict):
    """A token and cost budget that binds one turn together with all the turns beneath it."""

    turn: str
    tokens: int | None
    cost: str | None


@dataclass(frozen=True, kw_only=True)
class _Keys:
    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        """Keys that only a newer release knows are passed over."""
        return cls(**{name: value for name, value in stored.items() if name in cls.__dataclass_fields__})

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class TurnOptions(_Keys):
    # From `send`.
    if_busy: IfBusy | None = None
    ledger: str | None = None  # the label of its model calls
    files: list[Block] | None = None  # what joins its input
    trace: dict[str, str] | None = None  # the sender's tracing context
    definition: dict[str, Any] | None = None  # what its agent is built from, if that is not a registered one

    # Of a turn that replaces another.
    replaces: str | None = None  # that turn's id
    withdrew_from: int | None = None  # the sequence of the first turn that is gone, through earlier edits too
    done_before: list[str] | None = None  # the executions that it and its children must not repeat

    client_run: str | None = None  # the AG-UI run that sent it, if its agent allows edits

    # Of a replayed turn: the conversation whose messages come before its own.
    prefix_from: str | None = None

    # Learnt as it runs.
    has_passed_checks: bool | None = None  # a steering turn's input is checked before it becomes a message
    overflowed_at: int | None = None  # the last message of a prompt that the provider found too long
    # These two hold only while the turn's `outage_since` is set.
    outage_rounds: int | None = None  # how often it has been parked for that outage
    was_down_this_round: bool | None = None  # one of its models was, since then

    # Of a child turn.
    depth_left: int | None = None
    limits: list[SharedLimit] | None = None  # those of its ancestors
    key: str | None = None  # its parent starts only one child with this key
    middleware_of: str | None = None  # the agent for which a reasoning step is taken, if that has middleware

    # Of a turn that tells the agent how a background call ended.
    outcome_of: str | None = None  # the execution's id
    shows_output: bool | None = None  # the call has files or sources for the owner, which this turn's stream brings
    gist: str | None = None  # what the agent must still be told if a provider refuses the input
    # Of such a turn, and of the side turns of the background calls that it makes: the turn that began the chain.
    chain: str | None = None

    # Of a side turn.
    is_deferred: bool | None = None  # it ended while people had the conversation, so its outcome turn came later

    # Of a speech in a group.
    position: int | None = None  # among the speeches of the group's turn
    attempt: int | None = None  # how often the group's turn had been retried
    heard: int | None = None  # the last message of the group's transcript that the speaker has been told
    speaks: bool | None = None  # it is the only speaker, so its words are streamed as its parent's

    # Of a group's background turn.
    through: int | None = None  # the last message that it puts in memory


@dataclass(frozen=True, kw_only=True)
class EngineMetadata(_Keys):
    """Messages are named by their sequence, except in `left_out`."""

    # Of an internal message that is its turn's input, and not one of the engine's own notes.
    is_input: bool | None = None
    gist: str | None = None  # from its turn's options

    # Of a model's reply that was no answer: the error's code.
    sent_back: str | None = None  # the model was asked again
    unfinished: str | None = None  # the turn failed

    # Of a tool's result.
    whole: bool | None = None  # the model reads all of it, past MAX_RESULT_CHARS too

    # Of a summary.
    covers: int | None = None  # the last message that it stands for
    context: int | None = None  # of the messages that belong to no turn, the last that it stands for
    read: list[int] | None = None  # a long message that it has begun, and the byte that it has reached

    # Of an omission note.
    left_out: list[str] | None = None  # the ids of messages and files. An empty list puts back earlier ones
    round: int | None = None  # which set of suspects they are, from 1

    # Of a handover.
    hands: Hands | None = None  # the change. A request is withdrawn if nobody comes, or if the owner cancels it

    # Of a speech that was copied into a group's transcript.
    speech: str | None = None  # the id of the speaker's turn


@dataclass(frozen=True, kw_only=True)
class WaitTerms(_Keys):
    """A `Wait` as data, since it may be answered in a process that doesn't know the tool."""

    prompt: str | None = None
    schema: dict[str, Any] | None = None  # of `expects`
    type_name: Any = None  # by which `expects` can be built again
    on_timeout: Any = None
    is_terminal: bool | None = None  # the tool is, so the answer ends the turn


class GivenFile(TypedDict):
    """A tool's file, as the owner gets it."""

    id: str
    name: str
    media_type: str
    size: int


@dataclass(frozen=True, kw_only=True)
class OutputParts(_Keys):
    """What a `ToolOutput` had beside its result, so that showing it takes no query."""

    files: list[GivenFile] | None = None
    sources: list[StoredSource] | None = None
    images: list[Block] | None = None
    is_hidden: bool | None = None  # from the owner


NO_OPTIONS = TurnOptions()
NO_METADATA = EngineMetadata()
