import pytest

import agentkit
from agentkit import Skill, tool
from agentkit.exceptions import ConfigurationError
from tests.support.provider import call

LONG = "Be fair. " * 8000 + "The end."


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "settings.py").write_text("SECRET")
    folder = tmp_path / ".skills" / "tax"
    (folder / "references").mkdir(parents=True)
    (folder / "SKILL.md").write_text("See references/rates.md.")
    (folder / "references" / "rates.md").write_text(LONG)
    return folder


def read(agent, model, skill, *paths):
    model.will([call("read_skill_file", key=skill.key, path=str(path)) for path in paths])
    agentkit.run(agent(skills=[skill]), "hi")
    return model.prompts[-1].results


def test_a_long_skill_is_loaded_whole_and_stays_whole_in_later_turns(agent, model, chat):
    agent(tool(lambda: LONG, name="other"), skills=[Skill("tax", "Tax", LONG, on_demand=True)])
    model.will([call("load_skill", key="tax"), call("other")])

    agentkit.run(chat, "hi")
    agentkit.run(chat, "again")

    for prompt in model.prompts[1:]:
        skill, other = (each["content"] for each in prompt.body["messages"] if each["role"] == "tool")
        assert skill == LONG
        assert "This result was cut" in other


def test_one_too_long_to_be_loaded_whole_is_refused():
    with pytest.raises(ConfigurationError, match="Move parts of it to files"):
        Skill("tax", "Tax", "x" * 900_001, on_demand=True)


@pytest.mark.parametrize("on_demand", [False, True])
def test_the_model_learns_of_the_files_and_reads_them_whole(agent, model, folder, on_demand):
    (folder / "rates.md").symlink_to(folder / "references" / "rates.md")
    paths = ["references/rates.md", "./references\\rates.md", "rates.md"]
    model.will([call("load_skill", key="tax"), *(call("read_skill_file", key="tax", path=path) for path in paths)])

    agentkit.run(agent(skills=[Skill.from_file(folder, on_demand=on_demand)]), "hi")

    loaded, *files = model.prompts[1].results
    assert (loaded if on_demand else model.prompts[0].system).endswith('"tax":\n- rates.md\n- references/rates.md')
    assert files == [LONG] * 3


def test_nothing_outside_the_folder_or_hidden_is_listed_or_read(agent, model, folder, tmp_path):
    (sibling := folder.with_name("tax-private")).mkdir()
    (folder / ".git").mkdir()
    for path in (folder / ".env", folder / ".git" / "config", sibling / "notes.md"):
        path.write_text("SECRET")
    links = {"out.md": tmp_path / "settings.py", "up": tmp_path, "env.md": folder / ".env", "loop": folder / "loop"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    paths = [
        *(
            "../../settings.py",
            "..\\..\\settings.py",
            "references/../../tax-private/notes.md",
            tmp_path / "settings.py",
        ),
        *(".env", ".git/config", "out.md", "up/settings.py", "env.md", "loop", "", "references", "x" * 5000, "a\0b"),
    ]

    results = read(agent, model, Skill.from_file(folder / "SKILL.md"), *paths)

    assert [result.startswith("Error: The skill has no file") for result in results] == [True] * len(paths)
    assert model.prompts[0].system.endswith('"tax":\n- references/rates.md')


def test_a_lone_file_has_no_folder(agent, model, folder, tmp_path):
    (tmp_path / "tone.md").write_text("Be warm.")
    lone = Skill.from_file(tmp_path / "tone.md")
    model.will("ok", call("read_skill_file", key="tone", path="settings.py"))

    agentkit.run(agent(skills=[lone]), "hi")
    agentkit.run(agent(skills=[lone, Skill.from_file(folder)]), "hi")

    assert model.prompts[0].tools == []
    assert "no skill 'tone' that has files" in model.prompts[-1].results[0]


def test_a_guessed_code_page_is_never_silent(agent, model, folder, caplog):
    (folder / "SKILL.md").write_text("A kettle costs £12.", "cp1252")
    (folder / "prices.csv").write_text("Чайник;450", "cp1251")

    (result,) = read(agent, model, Skill.from_file(folder), "prices.csv")

    assert "was read as cp1252, which is a guess" in caplog.text
    assert "cp1251 was assumed" in result
    assert result.splitlines()[-1] == "Чайник;450"


def test_a_binary_or_huge_file_is_refused_and_a_long_list_is_cut(agent, model, folder):
    (folder / "logo.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\x08\x02\0\0\0")
    (folder / "dump.csv").write_bytes(b"x" * 900_001)
    for number in range(200):
        (folder / f"{number}.md").touch()

    binary, huge, unlisted = read(agent, model, Skill.from_file(folder), "logo.png", "dump.csv", "references/rates.md")

    assert "not text" in binary
    assert "the limit is 900000" in huge
    assert unlisted == LONG
    assert model.prompts[0].system.endswith("- (and more)")


@pytest.mark.parametrize("line", ["argument-hint: [model] [fault]", 'title: "Open', "tags: [a, b", 'a: "b" c'])
def test_front_matter_that_is_not_yaml_gives_the_line_and_says_to_quote(tmp_path, line):
    (path := tmp_path / "a.md").write_text(f"\n---\nname: a\n{line}\ndescription: b\n---\nText")

    with pytest.raises(ConfigurationError, match="Quote the value") as caught:
        Skill.from_file(path)

    assert f"line 4: `{line}`" in str(caught.value)
