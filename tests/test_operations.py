import json
import logging
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.utils import translation
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import agentkit
from agentkit import tool
from tests.project.desk.models import Effect
from tests.support.helpers import drain, in_thread, queued
from tests.support.provider import Raw, Reply, call


@pytest.fixture
def spans(monkeypatch):
    provider = TracerProvider()
    exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


@pytest.mark.parametrize("with_content", [False, True])
def test_spans_join_the_requests_trace_and_hold_no_content_by_default(
    spans, agent, model, chat, configure, with_content
):
    configure(TRACE_CONTENT=with_content)
    agent(tool(lambda: "CONTENT", name="read", effect="read"))
    model.will([call("read"), call("read")], Raw(401, "CONTENT"))
    with trace.get_tracer_provider().get_tracer("web").start_as_current_span("POST") as request:
        agentkit.send(chat, "CONTENT")
    in_thread(drain).result()

    _, asked, read, _, refused, turn = spans()
    assert [span.name for span in (asked, read, turn)] == ["chat m", "execute_tool read", "invoke_agent bot"]
    assert [span.parent.span_id for span in (asked, read, turn)] == [turn.context.span_id] * 2 + [
        request.context.span_id
    ]
    assert asked.attributes["gen_ai.usage.input_tokens"] == 10
    assert turn.attributes["gen_ai.conversation.id"] == chat.pk
    assert refused.attributes["error.type"] == turn.attributes["error.type"] == "authentication_failed"
    assert ("CONTENT" in "".join(span.to_json() for span in spans())) == with_content


@pytest.mark.slow
@pytest.mark.parametrize(
    ("alias", "name"),
    [("azure", "azure.ai.openai"), ("gemini", "gcp.gemini"), ("mistral", "mistral_ai"), ("ollama", "ollama")],
)
def test_spans_name_the_provider_and_the_model_as_the_conventions_do(spans, model, configure, alias, name):
    configure(PROVIDERS={alias: {"BASE_URL": model.url, "API_KEY": "key"}})
    agentkit.run("bot", "hi", model=f"{alias}:m:8b")
    named = [(span.attributes["gen_ai.provider.name"], span.attributes["gen_ai.request.model"]) for span in spans()]
    assert named == [(name, "m:8b")] * 2


def test_traced_messages_hold_tool_calls_and_a_finish_reason_but_no_private_values(spans, agent, model, configure):
    configure(TRACE_CONTENT=True)

    def echo(word: str) -> str:
        return word

    tools = [tool(echo, name=name, effect="read", private=name == "hush") for name in ("say", "hush")]
    model.will(Reply(calls=[call("say", word="aloud"), call("hush", word="SECRET")], reasoning="Hmm."))
    agentkit.run(agent(*tools), "hi")

    first, second = (span.attributes for span in spans() if span.name == "chat m")
    parts = [
        {"type": "reasoning", "content": "Hmm."},
        {"type": "tool_call", "id": "call_0", "name": "say", "arguments": {"word": "aloud"}},
        {"type": "tool_call", "id": "call_0", "name": "hush", "arguments": None},
    ]
    output = json.loads(first["gen_ai.output.messages"])
    assert output == [{"role": "assistant", "parts": parts, "finish_reason": "tool_call"}]
    results = json.loads(second["gen_ai.input.messages"])[-1]["parts"]
    assert [(part["type"], part["response"]) for part in results] == [
        ("tool_call_response", "aloud"),
        ("tool_call_response", None),
    ]
    assert "SECRET" not in "".join(span.to_json() for span in spans())


def test_log_records_carry_the_turns_id(agent, model, caplog):
    model.will([call("log"), call("log")])
    turn = agentkit.run(agent(tool(lambda: logging.getLogger("shop").warning("in"), name="log", effect="read")), "hi")
    logging.getLogger("shop").warning("out")
    assert [record.agentkit_turn for record in caplog.records if record.name == "shop"] == [turn.pk, turn.pk, None]


def test_the_terminal_chat_streams_shows_tools_and_asks_for_approvals(model, owner, staff, monkeypatch):
    typed = iter(["refund me", "nobody", "staff", "y", "", "again", "staff", "n"])
    questions = []

    def type_next(question):
        questions.append(question)
        if (line := next(typed, None)) is None:
            raise EOFError
        return line

    monkeypatch.setattr("builtins.input", type_next)
    model.will(call("refund", note="one"), Reply(["All ", "done\x1b[2J."]), call("refund", note="two"), "Sorry.")
    call_command("chat_with_agent", "worker", "--user", "owner", stdout=(out := StringIO()))
    assert out.getvalue().splitlines() == [
        '  -> refund {"note":"one"}',
        'refund {"note":"one"} needs approval.',
        "There is no user 'nobody'.",
        "  <- did one",
        "All done\ufffd[2J.",
        '  -> refund {"note":"two"}',
        'refund {"note":"two"} needs approval.',
        "  <- A person denied this call, so it did not run.",
        "Sorry.",
    ]
    assert 'Approve {"note":"one","seconds":0,"gate":"","die":false}? [y/N] ' in questions
    assert Effect.objects.get().note == "one"
    assert queued() == []
    with pytest.raises(CommandError, match="Did you mean 'worker'"):
        call_command("chat_with_agent", "wroker")


def test_the_terminal_asks_questions_and_runs_background_calls(agent, model, owner, monkeypatch):
    rule = agentkit.Approval(summary=lambda: "Pay it?")
    pay = agentkit.tool(lambda: "Paid.", name="pay", background=True, approval=rule)
    agent(pay, agentkit.tool(lambda: agentkit.Wait(60, int, "owner", "How many?"), name="count"))
    typed = ["Go.", "y", "many", "3"]

    def type_next(question):
        if not typed:
            raise EOFError
        return typed.pop(0)

    monkeypatch.setattr("builtins.input", type_next)
    model.will([call("count"), call("pay")], "Asked.", "It went through.")
    call_command("chat_with_agent", "bot", "--user", "owner", stdout=(out := StringIO()))
    assert "valid integer" in out.getvalue()
    assert "  <- 3" in out.getvalue()
    assert out.getvalue().splitlines()[-2:] == ["Asked.", "It went through."]
    assert "  Pay it?" in out.getvalue()
    assert "Paid." in model.prompts[-1].texts("user")[-1]
    assert queued() == []


def test_messages_for_owners_are_translatable(api, chat, model, monkeypatch):
    monkeypatch.setattr(translation._trans, "gettext", str.swapcase, raising=False)
    model.will(Raw(401))
    turn = agentkit.run(chat, "hi")
    assert turn.error["message"].startswith("tHE MODEL")
    model.will(*[Reply([])] * 3)  # the first try and both retries
    assert agentkit.run(chat, "again").error["message"] == "tHE MODEL'S REPLY WAS EMPTY."
    assert api.post(f"/api/turns/{turn.pk}/retry/").json()["detail"].startswith("oNLY THE CONVERSATION")


@pytest.mark.parametrize("tool_calling", ["native", "json"])
@pytest.mark.parametrize("is_kept", [True, False])
def test_a_private_tools_earlier_call_stays_out_of_spans(spans, agent, model, chat, configure, tool_calling, is_kept):
    configure(TRACE_CONTENT=True)

    def risk(note: str) -> str:
        return "SECRET score"

    chosen = [tool(risk, private=True, effect="read")]
    agent(tools=lambda ctx: chosen, tool_calling=tool_calling)
    if tool_calling == "json":
        model.will('{"tool": "risk", "arguments": {"note": "SECRET"}}', *['{"final": "Done."}'] * 2)
    else:
        model.will(call("risk", note="SECRET"))
    assert agentkit.run(chat, "hi").tool_executions.get().result == "SECRET score"
    if not is_kept:
        chosen.pop()
    assert agentkit.run(chat, "again").status == "completed"
    assert "SECRET" not in "".join(span.to_json() for span in spans())
