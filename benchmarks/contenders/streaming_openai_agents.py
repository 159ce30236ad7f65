"""The OpenAI Agents SDK, streaming its raw events."""

import asyncio
import uuid

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_trace_processors, set_tracing_disabled
from agents.extensions.memory import SQLAlchemySession
from openai import AsyncOpenAI
from sqlalchemy import make_url
from sqlalchemy.ext.asyncio import create_async_engine

from benchmarks.contenders import racing
from benchmarks.contenders.racing import API_KEY, DATABASE_URL, INSTRUCTIONS, MODEL, MODEL_URL


def main() -> None:
    set_tracing_disabled(True)
    set_trace_processors([])
    model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=MODEL_URL, api_key=API_KEY))
    agent = Agent(name="plain", instructions=INSTRUCTIONS, model=model, tools=[function_tool(racing.double)])
    engine = create_async_engine(make_url(DATABASE_URL).set(drivername="postgresql+asyncpg"))

    async def stream(script: str) -> tuple[str, str]:
        session = SQLAlchemySession(uuid.uuid4().hex, engine=engine) if racing.IS_DURABLE else None
        result = Runner.run_streamed(agent, script, session=session)
        pieces = [
            event.data.delta
            async for event in result.stream_events()
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta"
        ]
        return "".join(pieces), result.final_output

    with asyncio.Runner() as loop:
        if racing.IS_DURABLE:
            loop.run(SQLAlchemySession("tables", engine=engine, create_tables=True).get_items())
        racing.race_together(loop, stream)


if __name__ == "__main__":
    main()
