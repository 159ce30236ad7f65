from decimal import Decimal

import pytest
from pydantic import BaseModel

import agentkit
from agentkit import ToolError, tool
from agentkit.toolkits import Toolkit
from tests.support.helpers import statuses
from tests.support.provider import call


class Quote(BaseModel):
    item: str
    price: Decimal


def test_typed_output_is_validated_repaired_and_stored(agent, model):
    model.will('{"item": "lamp"}', 'Here [1]:\n```json\n{"item": "lamp", "price": 9.5}\n```')
    turn = agentkit.run(agent(output=Quote), "hi")
    assert turn.status == "completed"
    assert turn.output_data == {"item": "lamp", "price": "9.5"}
    assert '"required":["item","price"]' in model.prompts[0].system
    assert model.prompts[1].texts("user")[-1] == "That answer is invalid: price: Field required"


@pytest.mark.parametrize(
    ("kind", "answer", "data"), [(list[int], "[1, 2]", [1, 2]), (int, "0", 0), (bool, "false", False)]
)
def test_any_type_can_be_the_output(agent, model, kind, answer, data):
    model.will(answer)
    assert agentkit.run(agent(output=kind), "hi").output_data == data


def test_repairs_are_bounded(agent, model):
    turn = agentkit.run(agent(output=Quote), "hi")
    assert turn.error["code"] == "invalid_output"
    assert turn.output_data is None
    assert turn.output_text == ""
    assert len(model.prompts) == 3


def test_a_check_sends_its_reason_back_and_the_rejected_answer_stays_hidden(agent, model, api, chat):
    agent(output_checks=[lambda ctx, text: "SECRET" not in text or "Leave the secret out."])
    model.will("The SECRET is 7.", "I can't say.")
    assert agentkit.run(chat, "hi").output_text == "I can't say."
    assert "Leave the secret out." in model.prompts[1].texts("user")[-1]
    shown = api.get(f"/api/conversations/{chat.pk}/messages/").json()["results"]
    assert [message["text"] for message in shown] == ["hi", "I can't say."]


@pytest.mark.parametrize("check", [lambda ctx, text: None, lambda ctx, text: False, lambda ctx, text: 1 / 0])
def test_checks_fail_closed(agent, check):
    turn = agentkit.run(agent(output_checks=[check]), "hi")
    assert turn.status == "failed"
    assert turn.error["code"] == "output_rejected"
    assert turn.output_text == ""


def test_a_terminal_tool_ends_the_turn_with_its_result_unless_it_fails(agent, model):
    @tool(terminal=True)
    def finish(ok: bool):
        if not ok:
            raise ToolError("Not yet.")
        return {"ok": ok}

    model.will(call("finish", ok=False), [call("finish", ok=True), call("finish", ok=True)])
    turn = agentkit.run(agent(finish), "hi")
    assert turn.status == "completed"
    assert turn.output_data == {"ok": True}
    assert turn.output_text == '{"ok":true}'
    assert statuses(turn) == ["failed", "completed", "cancelled"]
    assert len(model.prompts) == 2


def test_a_toolkit_that_defines_a_check_has_it_run(agent, model):
    class Polite(Toolkit):
        def check(self, context, output):
            return "please" in output or "Say please."

    model.will("Pay.", "Pay, please.")
    assert agentkit.run(agent(toolkits=[Polite()]), "hi").output_text == "Pay, please."
