"""The least that a durable loop can do: one request and two commits a step."""

import json
import uuid
from typing import Any

import httpx
import psycopg

from benchmarks.contenders.racing import DATABASE_URL, INSTRUCTIONS, MODEL, MODEL_URL, double, race

PARAMETERS = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}
TOOLS = [{"type": "function", "function": {"name": "double", "description": double.__doc__, "parameters": PARAMETERS}}]


def main() -> None:
    client = httpx.Client(base_url=MODEL_URL)
    database = psycopg.connect(DATABASE_URL, autocommit=True)
    database.execute(
        "CREATE TABLE IF NOT EXISTS message (turn uuid, sequence integer, body text, PRIMARY KEY (turn, sequence))"
    )

    def run(script: str) -> str:
        turn = uuid.uuid4()
        messages: list[dict[str, Any]] = [{"role": "system", "content": INSTRUCTIONS}]

        def record(message: dict[str, Any]) -> None:
            database.execute("INSERT INTO message VALUES (%s, %s, %s)", [turn, len(messages), json.dumps(message)])
            messages.append(message)

        record({"role": "user", "content": script})
        while True:
            response = client.post("/chat/completions", json={"model": MODEL, "messages": messages, "tools": TOOLS})
            reply = response.raise_for_status().json()["choices"][0]["message"]
            record(reply)
            if not reply.get("tool_calls"):
                return str(reply["content"])
            for call in reply["tool_calls"]:
                result = double(**json.loads(call["function"]["arguments"]))
                record({"role": "tool", "tool_call_id": call["id"], "content": result})

    race(run, "httpx", "psycopg")


if __name__ == "__main__":
    main()
