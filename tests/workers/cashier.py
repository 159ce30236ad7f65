"""For a worker's `--include`: an agent whose payment is external and needs approval."""

from agentkit import Agent, Approval, register, tool
from tests.project.desk.agents import act

register(Agent(name="cashier", tools=[tool(act, name="pay", approval=Approval(permission="desk.approve"))]))
