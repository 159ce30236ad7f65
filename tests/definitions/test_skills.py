import pytest

import agentkit
from agentkit import Skill, tool
from agentkit.exceptions import ConfigurationError
from tests.support.helpers import at_commit, drain, fresh, recover, statuses
from tests.support.provider import call

TEXT = "---\nname: refund-rules\ndescription: When to refund, café\nmetadata:\n  a: 1\n---\n\n# Refunds\nBe fair.\n"


@pytest.mark.parametrize("fields", [("", "n", "c"), ("k", " ", "c"), ("k", "n", "")])
def test_key_name_and_content_are_needed(fields):
    with pytest.raises(ConfigurationError, match="needs some text"):
        Skill(*fields)


def test_key_and_name_come_from_the_files_name(tmp_path):
    (path := tmp_path / "refund_policy.md").write_text("Be fair.")
    assert Skill.from_file(path) == Skill("refund_policy", "Refund Policy", "Be fair.")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_front_matter_is_read_however_it_was_saved(tmp_path, encoding, newline):
    (folder := tmp_path / "refunds").mkdir()
    (folder / "SKILL.md").write_text(TEXT, encoding, newline=newline)
    assert Skill.from_file(folder) == Skill("refunds", "Refund Rules", "# Refunds\nBe fair.", "When to refund, café")


def test_front_matter_as_people_type_it_or_a_clear_error(tmp_path):
    (path := tmp_path / "a.md").write_text("\n--- \nname: Our VAT rules\ndescription: Use when: asked\n---\nText")
    assert Skill.from_file(path) == Skill("a", "Our VAT rules", "Text", "Use when: asked")
    path.write_text("---\nname: [\n---\nText")
    with pytest.raises(ConfigurationError, match="not valid YAML"):
        Skill.from_file(path)
    with pytest.raises(ConfigurationError, match="can't be read"):
        Skill.from_file(tmp_path / "missing.md")


def test_a_skill_is_inlined_or_loaded_on_demand_with_its_tools(agent, model, chat):
    always = Skill("tone", "Tone", "Be warm.", tools=[tool(lambda: 1, name="smile")])
    later = Skill("tax", "Tax", "VAT is 20%.", "About tax.", on_demand=True, tools=[tool(lambda: 20, name="vat")])
    agent(skills=[always, later])
    model.will(call("vat"), call("load_skill", key="tax"), call("vat"))
    turn = agentkit.run(chat, "hi")
    first = model.prompts[0]
    last = model.prompts[-1]
    assert "Be warm." in first.system
    assert "tax: Tax. About tax." in first.system
    assert "VAT" not in first.system
    assert first.tools == ["smile", "load_skill"]
    assert last.tools == ["smile", "load_skill", "vat"]
    assert statuses(turn) == ["failed", "completed", "completed"]
    assert last.results[1:] == ["VAT is 20%.", "20"]
    agentkit.run(chat, "again")
    assert model.prompts[-1].tools == last.tools


def test_a_skill_can_be_loaded_straight_after_a_recovery(agent, model, chat):
    """The turn is then written both before and after its new snapshot, in one transaction."""
    agent(
        skills=[Skill("a", "A", "Text.", description="About a.", on_demand=True, tools=[tool(lambda: "B", name="b")])]
    )
    model.works_through(call("load_skill", key="a"), "Done.")
    turn = agentkit.send(chat, "hi")
    with at_commit(3, "crash-after"):
        drain()
    recover()
    assert fresh(turn).status == "completed"
    assert "b" not in model.prompts[0].tools
    assert "b" in model.prompts[-1].tools
