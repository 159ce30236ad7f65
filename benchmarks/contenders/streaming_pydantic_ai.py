"""pydantic-ai with a handler for its stream's events, which is how it streams inside a DBOS workflow."""

import asyncio
import uuid
from collections import defaultdict
from collections.abc import AsyncIterable
from typing import Any

from dbos import DBOS
from pydantic_ai import Agent, PartDeltaEvent, PartStartEvent, RunContext, TextPart, TextPartDelta
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.contenders import racing
from benchmarks.contenders.racing import API_KEY, DATABASE_URL, INSTRUCTIONS, MODEL, MODEL_URL

pieces: defaultdict[str, list[str]] = defaultdict(list)  # by turn


async def read(context: RunContext[str], events: AsyncIterable[Any]) -> None:
    async for event in events:
        if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
            pieces[context.deps].append(event.part.content)
        elif isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
            pieces[context.deps].append(event.delta.content_delta)


def main() -> None:
    Agent.instrument_all(False)
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=MODEL_URL, api_key=API_KEY))
    about = {"name": "plain", "instructions": INSTRUCTIONS, "deps_type": str}
    if racing.IS_DURABLE:
        config = {"name": "bench", "system_database_url": DATABASE_URL, "enable_otlp": False, "log_level": "WARNING"}
        DBOS(config=config)
        durability = DBOSDurability(event_stream_handler=read)
        agent = Agent(model, tools=[DBOS.step()(racing.double)], capabilities=[durability], **about)

        @DBOS.workflow()
        async def run(script: str, turn: str) -> str:
            return (await agent.run(script, deps=turn)).output

        DBOS.launch()
    else:
        agent = Agent(model, tools=[racing.double], **about)

        async def run(script: str, turn: str) -> str:
            return (await agent.run(script, deps=turn, event_stream_handler=read)).output

    async def stream(script: str) -> tuple[str, str]:
        turn = uuid.uuid4().hex
        answer = await run(script, turn)
        return "".join(pieces.pop(turn)), answer

    with asyncio.Runner() as loop:
        racing.race_together(loop, stream)


if __name__ == "__main__":
    main()
