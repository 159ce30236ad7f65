"""A group of each kind, the parts that its members play, and what must then be said."""

from agentkit import groups
from tests.support.provider import call


def group(kind="round_robin", members=("ann", "bob"), options=None, **config):
    manager = {} if kind in ("round_robin", "swarm", "reverse") else {"manager_agent_name": "boss"}
    return groups.create(members, manager_config={"manager_type": kind, **manager, **config}, **options or {})


def said(conversation):
    return [f"{message.agent_name or 'user'}: {message.text}" for message in conversation.messages.all()]


def heard(prompt):
    return "\n".join(prompt.texts("user"))


def supervise(prompt):
    return "Summed up." if prompt.texts("result") else call("assign", assignments=[{"member": "*", "task": "Look."}])


def chair(prompt):
    return "Agreed. DONE!" if "bob here" in heard(prompt) else call("choose_speaker", speaker="bob")


def remember(prompt):
    return "Noted." if prompt.results else call("shared_memory_append", label="notes", text="fact")


STORIES = {
    "round_robin": ({}, {}, ["ann: ann here", "bob: bob here"]),
    "supervisor": ({}, {"boss": supervise}, ["ann: ann here", "bob: bob here", "boss: Summed up."]),
    "dynamic": ({}, {"boss": chair}, ["bob: bob here", "boss: Agreed. DONE!"]),
    "swarm": ({}, {"ann": lambda prompt: call("hand_off", to="bob", say="Over.")}, ["ann: Over.", "bob: bob here"]),
    "sleeptime": ({"sleeptime_agent_frequency": 1}, {"ann": remember}, ["boss: boss here"]),
    "voice_sleeptime": (
        {"max_message_buffer_length": 2, "min_message_buffer_length": 1},
        {"ann": remember},
        ["boss: boss here"],
    ),
}
