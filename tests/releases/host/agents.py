import os
import signal

from agentkit import Agent, Approval, register, tool
from agentkit.testing import call
from agentkit.toolkits import BoardTools, MemoryTools
from tests.releases.host.models import Effect

FACTS = ("from the summary", "from memory", "from the board")

# The tool call or the model call in which this process is to be killed.
fatal_places = set()


def die_if_fatal(place):
    if place in fatal_places:
        os.kill(os.getpid(), signal.SIGKILL)


def act(note: str) -> str:
    """Leave a row."""
    Effect.objects.create(note=note)
    die_if_fatal(f"tool: {note}")
    return f"did {note}"


TOOLS = [
    tool(act, name="external", effect="external"),
    tool(act, name="atomic", effect="atomic"),
    tool(act, name="refund", effect="atomic", approval=Approval(permission="host.change_effect")),
]

worker = register(Agent(name="worker", tools=TOOLS))
register(Agent(name="boss", sub_agents=[worker]))
register(Agent(name="ann", instructions="You are Ann.", tools=TOOLS))
register(Agent(name="bob", instructions="You are Bob.", tools=TOOLS))
register(Agent(name="keeper", toolkits=[MemoryTools(), BoardTools("work")], context_window=8000))


def reply(prompt):
    """The model. Asked "<tool> <note>", it calls that tool, and then answers with the result."""
    request = [text for role, text in prompt.messages if role == "user"][-1]
    if "You condense" in prompt.instructions:
        return "A fact from the summary."
    if request.endswith("Recall"):
        seen = repr(prompt)
        return ", ".join(fact for fact in FACTS if fact in seen) if prompt.results else call("task_list")
    for speaker in ("Ann", "Bob"):
        if f"You are {speaker}." in prompt.instructions:
            request = f"atomic {speaker}"
    name, _, note = request.partition(" ")
    if prompt.results:
        die_if_fatal(f"model: {note}")
        return "no result" if prompt.results[-1].startswith("Error:") else prompt.results[-1]
    if name == "worker":
        return call("worker", task=note)
    return call(name, note=note) if name in prompt.tools else "Noted."
