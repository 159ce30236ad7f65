from agentkit import Agent, register, tool


@tool
def double(number: int) -> str:
    """Double a number."""
    return str(2 * number)


register(Agent(name="small", model="local:bench", instructions="Help.", tools=[double]))
