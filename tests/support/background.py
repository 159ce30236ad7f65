"""What a model is told of background calls, and a model that makes them."""

import json


def outcomes_in(prompt):
    return [json.loads(text.splitlines()[-1]) for text in prompt.texts("user") if text.startswith("[This is not from")]


def asks_for(*calls):
    """A model that makes these calls when it is told "Go.", and otherwise repeats any outcome that it has just had."""

    def reply(prompt):
        said = prompt.texts("user")[-1]
        if said.endswith("Go.") and not prompt.results:
            return list(calls)
        return outcomes_in(prompt)[-1]["outcome"] if said.startswith("[This is not from") else "Noted."

    return reply
