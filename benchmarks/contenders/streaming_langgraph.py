"""LangGraph's plain two-node loop, streaming its messages."""

import asyncio
import uuid
from typing import Any

from langchain_core.messages import AIMessageChunk, SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from psycopg import AsyncConnection
from psycopg.rows import dict_row

from benchmarks.contenders import racing
from benchmarks.contenders.racing import API_KEY, DATABASE_URL, INSTRUCTIONS, MODEL, MODEL_URL


async def make_saver() -> AsyncPostgresSaver:
    # As its `from_conn_string` does. It takes a lock around each use, so a pool would add nothing.
    connection = await AsyncConnection.connect(DATABASE_URL, autocommit=True, prepare_threshold=0, row_factory=dict_row)
    saver = AsyncPostgresSaver(connection)
    await saver.setup()
    return saver


def main() -> None:
    tools = [tool(racing.double)]
    model = ChatOpenAI(model=MODEL, base_url=MODEL_URL, api_key=API_KEY, use_responses_api=False).bind_tools(tools)

    async def ask(state: MessagesState) -> dict[str, Any]:
        return {"messages": [await model.ainvoke([SystemMessage(INSTRUCTIONS), *state["messages"]])]}

    builder = StateGraph(MessagesState).add_node(ask).add_node("tools", ToolNode(tools))
    builder.add_edge(START, "ask").add_conditional_edges("ask", tools_condition).add_edge("tools", "ask")

    async def stream(script: str) -> tuple[str, str]:
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        options = {"stream_mode": ["messages", "values"], **({"durability": "sync"} if racing.IS_DURABLE else {})}
        pieces = []
        async for mode, event in graph.astream({"messages": [("user", script)]}, config, **options):
            if mode == "values":
                state = event
            elif isinstance(event[0], AIMessageChunk):
                pieces.append(event[0].content)
        return "".join(pieces), state["messages"][-1].content

    with asyncio.Runner() as loop:
        graph = builder.compile(checkpointer=loop.run(make_saver()) if racing.IS_DURABLE else None)
        racing.race_together(loop, stream)


if __name__ == "__main__":
    main()
