"""pydantic-ai in a DBOS workflow."""

import asyncio

from dbos import DBOS
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.contenders.racing import API_KEY, DATABASE_URL, INSTRUCTIONS, LIMIT, MODEL, MODEL_URL, double, race


def main() -> None:
    DBOS(config={"name": "bench", "system_database_url": DATABASE_URL, "enable_otlp": False, "log_level": "WARNING"})
    Agent.instrument_all(False)
    agent = Agent(
        OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=MODEL_URL, api_key=API_KEY)),
        name="plain",
        instructions=INSTRUCTIONS,
        tools=[DBOS.step()(double)],  # a function tool's result is recorded only if it is made a step
        capabilities=[DBOSDurability()],
    )

    @DBOS.workflow()
    async def run(script: str) -> str:
        return (await agent.run(script, usage_limits=UsageLimits(request_limit=LIMIT))).output

    async def start(script: str) -> str:
        return await run(script)

    DBOS.launch()
    # One loop throughout, so that connections are kept between turns.
    with asyncio.Runner() as loop:
        race(lambda script: loop.run(start(script)), "pydantic-ai-slim", "dbos")


if __name__ == "__main__":
    main()
