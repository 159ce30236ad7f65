"""LangGraph's plain two-node loop, with a checkpoint committed before each next node starts."""

import uuid
from typing import Any

from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from benchmarks.contenders.racing import API_KEY, DATABASE_URL, INSTRUCTIONS, LIMIT, MODEL, MODEL_URL, double, race


def main() -> None:
    tools = [tool(double)]
    chat = ChatOpenAI(model=MODEL, base_url=MODEL_URL, api_key=API_KEY, use_responses_api=False, disable_streaming=True)
    model = chat.bind_tools(tools)

    def ask(state: MessagesState) -> dict[str, Any]:
        return {"messages": [model.invoke([SystemMessage(INSTRUCTIONS), *state["messages"]])]}

    builder = StateGraph(MessagesState).add_node(ask).add_node("tools", ToolNode(tools))
    builder.add_edge(START, "ask").add_conditional_edges("ask", tools_condition).add_edge("tools", "ask")

    with PostgresSaver.from_conn_string(DATABASE_URL) as saver:
        saver.setup()
        graph = builder.compile(checkpointer=saver)

        def run(script: str) -> str:
            config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 2 * LIMIT}
            state = graph.invoke({"messages": [("user", script)]}, config, durability="sync")
            return str(state["messages"][-1].content)

        race(run, "langgraph", "langgraph-checkpoint-postgres", "langchain-openai")


if __name__ == "__main__":
    main()
