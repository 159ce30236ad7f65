import re

import pytest


@pytest.fixture(autouse=True)
def cast(agent, model):
    """Agents ann, bob, cat and boss. Each says its name, unless a test gives it a function of the prompt."""
    parts = {}
    for name in ("ann", "bob", "cat", "boss"):
        agent(name=name, description=f"Is {name}.")

    def reply(prompt):
        prompt.speaker = re.search(r"You are (\w+),", prompt.system)[1]
        return parts.get(prompt.speaker, lambda prompt: f"{prompt.speaker} here")(prompt)

    model.default = reply
    return parts
