import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any

from agentkit.definitions.context import ToolContext
from agentkit.definitions.toolkit import Toolkit
from agentkit.definitions.tools import Tool, tool
from agentkit.exceptions import ConfigurationError, ToolError, suggest
from agentkit.text import decode

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    """Know-how for an agent. With `on_demand`, only its description is in the prompt until the model loads it."""

    key: str
    name: str
    content: str
    description: str = ""
    _: KW_ONLY
    on_demand: bool = False
    tools: Sequence[Tool[..., Any]] = ()

    def __post_init__(self) -> None:
        for field in ("key", "name", "content"):
            if not (isinstance(value := getattr(self, field), str) and value.strip()):
                raise ConfigurationError(f"Skill {self.key!r} needs some text as its {field}, not {value!r}.")

    @classmethod
    def from_file(cls, path: str | Path, **overrides: Any) -> "Skill":
        """Read Markdown. The key and name come from its front matter, or else from the name of the file."""
        path = Path(path) / "SKILL.md" if Path(path).is_dir() else Path(path)
        try:
            text = decode(path.read_bytes())
        except OSError as error:
            raise ConfigurationError(f"The skill at {path} can't be read: {error.strerror}.") from error
        if text is None:
            raise ConfigurationError(f"The skill at {path} is not a text file.")
        header, content = _split(re.sub(r"\r\n?", "\n", text), path)
        stem = path.resolve().parent.name if path.name.lower() == "skill.md" else path.stem
        name = header.get("name") or stem
        is_slug = not re.search(r"[A-Z ]", name) or "name" not in header
        title = " ".join(word[:1].upper() + word[1:] for word in re.split(r"[-_\s]+", name)) if is_slug else name
        found = {"key": header.get("key") or stem, "name": title.strip(), "description": header.get("description", "")}
        return cls(**{**found, "content": content.strip(), **overrides})


def _split(text: str, path: Path) -> tuple[dict[str, str], str]:
    if not (match := _FRONT_MATTER.match(text)):
        return {}, text
    import yaml  # slow to import, and needed only here

    try:
        header = yaml.load(match[1], yaml.BaseLoader) or {}  # this loader makes only strings, lists and dictionaries
    except yaml.YAMLError as error:
        # People write "description: Use when: ...", which YAML forbids but which has only one reading.
        pairs = [
            re.fullmatch(r"([\w-]+):[ \t]*+([^\"'\[{|>].*)", line) for line in match[1].splitlines() if line.strip()
        ]
        if not all(pairs):
            raise ConfigurationError(f"The front matter of {path} is not valid YAML: {error}") from error
        header = {pair[1]: pair[2] for pair in pairs if pair}
    if not isinstance(header, dict):  # only a pair of horizontal rules
        return {}, text
    return {key: value.strip() for key, value in header.items() if isinstance(value, str)}, text[match.end() :]


class Skills(Toolkit):
    def __init__(self, skills: Sequence[Skill]) -> None:
        self.inline = [skill for skill in skills if not skill.on_demand]
        self.on_demand = {skill.key: skill for skill in skills if skill.on_demand}
        # Skills may share a tool. It is offered as soon as any of them is.
        always = {id(each) for skill in self.inline for each in skill.tools}
        brought = {id(each): each for skill in skills for each in skill.tools}
        self.tools = [each if key in always else replace(each, locked=True) for key, each in brought.items()]
        if self.on_demand:
            self.tools.append(replace(tool(self.load_skill, effect="read", private=True), unlocks=self._tools_of))

    def load_skill(self, key: str) -> str:
        """Read one of the listed skills, and get the tools that it brings."""
        if key not in self.on_demand:
            raise ToolError(f"There is no skill {key!r}. {suggest(key, self.on_demand)}")
        return self.on_demand[key].content

    def _tools_of(self, arguments: dict[str, Any]) -> list[str]:
        skill = self.on_demand.get(arguments["key"])
        return [each.name for each in skill.tools] if skill else []

    def instructions(self, context: ToolContext) -> str:
        parts = [f"## {skill.name}\n\n{skill.content}" for skill in self.inline]
        if self.on_demand:
            listed = "\n".join(f"- {s.key}: {s.name}. {s.description}".strip() for s in self.on_demand.values())
            parts.append(f"## More skills\n\nWhen one applies, read it first with load_skill.\n{listed}")
        return "\n\n".join(parts)
