"""For a worker's `--include`: an agent whose tool says what the garbage collector goes through."""

import gc

from agentkit import Agent, register, tool

MADE_AT_START_UP = ["old"]


@tool
def look() -> list[str]:
    made_now = ["new"]
    return [each[0] for each in gc.get_objects() if each is MADE_AT_START_UP or each is made_now]


register(Agent(name="collector", tools=[look]))
