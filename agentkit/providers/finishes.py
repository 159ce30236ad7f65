"""Why a reply ended, in any server's words. Gateways pass on those of the model behind them, whatever the protocol."""

import json
import re

from agentkit.blocks import Block, calls_of, text_of
from agentkit.exceptions import ModelError
from agentkit.providers.types import Finish, Provider

_SPELLINGS = {
    "stop": """stop stopped stop_sequence stop_word end end_turn end_of_turn eos eos_token eot complete completed done
        finish finished normal success tool_call tool_calls tool_use function_call function_calls""",
    "length": """length limit max_length max_tokens max_output_tokens max_completion_tokens model_length token_limit
        context_length model_context_window_exceeded error_limit pause_turn compaction continuation incomplete""",
    "refusal": "refusal",
    "content_filter": """content_filter content_filtered safety recitation language blocklist prohibited_content spii
        image_safety image_prohibited_content image_recitation model_armor guardrail_intervened sensitive
        error_toxic""",
    "malformed": """function_call_filter malformed_function_call malformed_response malformed_tool_use
        malformed_model_output unexpected_tool_call too_many_tool_calls schema_enforcement_failed""",
    "broken": "error network_error insufficient_system_resource abort aborted cancelled timeout",
    "absent": "null none",  # as text, on each chunk before the last
}
_MEANINGS = {word: meaning for meaning, words in _SPELLINGS.items() for word in words.split()}
# Where a reply gives several reasons, the one that is latest here counts.
_RANKS = ("absent", "stop", "unknown", "broken", "malformed", "length", "refusal", "content_filter")
_FINISHES: dict[str, Finish] = {name: name for name in ("stop", "length", "refusal", "content_filter")}


def meaning_of(reason: object) -> str:
    if not reason:
        return "absent"
    # Gemini adds its own reason after a colon, as in "content_filter: RECITATION".
    word = re.sub(r"[ -]", "_", str(reason).partition(":")[0].strip().lower())
    return _MEANINGS.get(word, "unknown")


class Ending:
    """Collects a reply's finish reasons. They are judged only at the end, since the usage may come after them."""

    def __init__(self) -> None:
        self._reason = ""
        self._meaning = "absent"

    def note(self, reason: object) -> None:
        if reason and _RANKS.index(meaning := meaning_of(reason)) > _RANKS.index(self._meaning):
            self._reason = str(reason)
            self._meaning = meaning

    def note_detail(self, reason: object) -> None:
        """A reason given beside the main one. It may be in anyone's words, so it counts only if it is known."""
        if meaning_of(reason) not in ("stop", "unknown"):
            self.note(reason)

    def judge(self, blocks: list[Block], provider: Provider) -> Finish | None:
        """Raises a transient ModelError if the reply is not to be used."""
        words = f"The reply ended with the finish reason {self._reason!r}."
        if self._meaning == "malformed":
            raise ModelError(words, code="malformed_reply", transient=True)
        if self._meaning == "broken":
            raise ModelError(words, code="provider_unavailable", transient=True)
        if self._meaning != "unknown":
            return _FINISHES.get(self._meaning)
        if "unknown-finish-is-stop" in provider.quirks or _is_evidently_whole(blocks):
            return "stop"
        raise ModelError(
            f"{words} Nothing shows that it is whole. If that is this server's word for a normal end, "
            f'add "unknown-finish-is-stop" to the QUIRKS of provider {provider.alias!r}.',
            code="stream_cut",
            transient=True,
        )


def _is_evidently_whole(blocks: list[Block]) -> bool:
    """A JSON object or array shows where it ends. Prose can be cut after any sentence."""
    texts = [call["arguments"] for call in calls_of(blocks)] or [text_of(blocks)]
    try:
        return all(isinstance(json.loads(text, strict=False), dict | list) for text in texts)
    except (ValueError, RecursionError):
        return False
