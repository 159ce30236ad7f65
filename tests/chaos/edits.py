"""An owner who edits a message, or asks for another answer, at any point of its turn. The model repeats every call."""

import json
import re

from django.db.models import Q

from agentkit.models import ToolExecution


class Editor:
    def __init__(self, load):
        self.load = load
        self.to_edit = {}  # by a turn, after how many of its tool calls
        self.made = []  # each edit's turn, with the inputs that it withdrew

    def watch(self, turn, calls):
        self.to_edit[turn] = self.load.random.randint(0, calls)

    def is_idle(self):
        return not self.to_edit

    def attend(self):
        for turn, calls in list(self.to_edit.items()):
            if ToolExecution.objects.filter(Q(turn=turn) | Q(turn__root_turn=turn)).count() >= calls:
                del self.to_edit[turn]
                self.edit(turn, calls)

    def edit(self, turn, calls):
        load = self.load
        text = load.random.choice([turn.input, load.script(*load.scripts[turn.input])])
        gone = list(turn.conversation.turns.filter(sequence__gte=turn.sequence, internal=False))
        new = load.send_text(turn.conversation, text, replaces=turn)
        self.made.append((new, {each.input for each in gone}))
        if load.random.random() < 0.3:
            self.watch(new, min(calls, 1))

    def calls(self):
        """Those of edited conversations, where several have the same note."""
        tops = [turn.conversation_id for turn, _ in self.made]
        return ToolExecution.objects.filter(Q(turn__conversation__in=tops) | Q(turn__conversation__root__in=tops))

    def repeated_effects(self, keys):
        """`keys` has, by its note, the idempotency key that each effect was left with."""
        for note in {call.arguments.get("note") for call in self.calls().exclude(tool_name="read")}:
            if len(set(keys[note])) > 1:
                yield f"{note!r} was done by {sorted(set(keys[note]))}"

    def leaks(self, prompts):
        for turn, withdrawn in self.made:
            for prompt in prompts:
                if turn.input not in (said := prompt.texts("user")):
                    continue
                if said.count(turn.input) > 1:
                    yield f"a model read {turn.input!r} twice"
                if turn.input not in withdrawn:  # or the prompt could be from before the edit
                    body = json.dumps(prompt.body)
                    yield from (f"{turn} read {text!r}" for text in withdrawn if re.search(rf"{text}\b", body))


def is_withdrawn(turn):
    """Itself, or the turn that it works for."""
    while turn.root_turn_id or turn.is_side_turn:
        turn = turn.root_turn or turn.parent_tool_execution.turn
    return turn.is_withdrawn
