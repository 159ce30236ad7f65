"""What the tests of sub-agents share."""

from agentkit import Agent


def by_instructions(model, **plans):
    """Each agent, known by its instructions, works through its own plan."""

    def reply(prompt):
        plan = plans[prompt.system]
        return plan[min(len(prompt.results), len(plan) - 1)]

    model.default = reply


def helper(*tools, name="helper", **options):
    return Agent(name=name, instructions=name, tools=tools, description="Helps.", **options)
