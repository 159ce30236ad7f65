"""The airline's agent, whose tools play back the recording. The run and its workers both import it."""

from agentkit import Agent, Approval, Budget, ToolContext, register, tool
from agentkit.exceptions import ToolError
from agentkit.models import ToolExecution
from tests.episodes import recordings
from tests.project.desk.agents import act


def call_behind(conversation, execution_id):
    """Found by its place in the conversation, since an episode may repeat a call, or an id, with another result."""
    episode = recordings.episodes_by_id()[conversation.metadata["episode"]]
    executions = ToolExecution.objects.filter(turn__conversation=conversation)
    ids = list(executions.order_by("turn__sequence", "sequence").values_list("pk", flat=True))
    return episode.calls[ids.index(execution_id)]


def recorded_tool(name):
    def play_back(ctx: ToolContext, **arguments):
        if ctx.conversation.is_replay:
            # A read's row stays, which shows that it was run. A write's must be rolled back.
            return act(ctx, note=f"replayed {name}")
        call = call_behind(ctx.conversation, ctx.idempotency_key)
        if name != call.name or arguments != call.arguments:
            # The model reads this in place of the recorded result, so the next prompt is reported.
            raise ToolError(f"{name} was run with {arguments}, which is not the recorded call.")
        if recordings.is_write(name):
            # A refused write leaves its row too, so that only the engine's rollback can remove it.
            act(ctx, note=call.label, gate=ctx.conversation.metadata["gates"][call.label])
        else:
            # An approved write runs as soon as its turn is claimed. A read follows a wait for the model, during
            # which the turn may have given up its connection, so it leaves a row to show which schema it saw.
            act(ctx, note=call.label)
        if call.is_refused:
            raise ToolError(call.result.removeprefix("Error: "))  # the engine puts these words back
        return call.result

    options = {"name": name, "description": name.replace("_", " "), "schema": {"type": "object"}}
    if recordings.is_write(name):
        return tool(play_back, effect="atomic", approval=Approval(permission="desk.approve"), **options)
    return tool(play_back, effect="read", **options)


TOOL_NAMES = sorted({call.name for episode in recordings.episodes_by_id().values() for call in episode.calls})

airline = register(
    Agent(
        name="airline",
        instructions=recordings.instructions(),
        tools=[recorded_tool(name) for name in TOOL_NAMES],
        budget=Budget(steps=100),  # the recording decides how long a turn is
    )
)
