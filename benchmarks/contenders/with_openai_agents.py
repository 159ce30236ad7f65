"""The OpenAI Agents SDK, with its SQLAlchemy session on asyncpg."""

import asyncio
import uuid

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_trace_processors, set_tracing_disabled
from agents.extensions.memory import SQLAlchemySession
from openai import AsyncOpenAI
from sqlalchemy import make_url
from sqlalchemy.ext.asyncio import create_async_engine

from benchmarks.contenders.racing import API_KEY, DATABASE_URL, INSTRUCTIONS, LIMIT, MODEL, MODEL_URL, double, race


def main() -> None:
    set_tracing_disabled(True)
    set_trace_processors([])
    model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=MODEL_URL, api_key=API_KEY))
    agent = Agent(name="plain", instructions=INSTRUCTIONS, model=model, tools=[function_tool(double)])
    engine = create_async_engine(make_url(DATABASE_URL).set(drivername="postgresql+asyncpg"))

    async def run(script: str) -> str:
        session = SQLAlchemySession(uuid.uuid4().hex, engine=engine)
        return str((await Runner.run(agent, script, session=session, max_turns=LIMIT)).final_output)

    # One loop throughout, so that connections are kept between turns.
    with asyncio.Runner() as loop:
        loop.run(SQLAlchemySession("tables", engine=engine, create_tables=True).get_items())
        race(lambda script: loop.run(run(script)), "openai-agents", "SQLAlchemy", "asyncpg")


if __name__ == "__main__":
    main()
