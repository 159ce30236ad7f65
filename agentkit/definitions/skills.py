import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any

from django.utils.functional import Promise

from agentkit.definitions import skill_files
from agentkit.definitions.context import ToolContext
from agentkit.definitions.lazy_text import Text
from agentkit.definitions.toolkit import Toolkit
from agentkit.definitions.tools import Tool, tool
from agentkit.exceptions import ConfigurationError, ToolError, shorten, suggest
from agentkit.formats import code_pages
from agentkit.logs import logger
from agentkit.text import dumps

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    """Know-how for an agent. With `on_demand`, only its description is in the prompt until the model loads it."""

    key: str
    name: Text
    content: Text
    description: Text = ""
    _: KW_ONLY
    on_demand: bool = False
    tools: Sequence[Tool[..., Any]] = ()
    folder: str | Path | None = field(default=None, compare=False)  # whose files the model may read

    def __post_init__(self) -> None:
        for name in ("key", "name", "content"):
            value = getattr(self, name)
            is_lazy = isinstance(value, Promise) and name != "key"
            if not (is_lazy or (isinstance(value, str) and value.strip())):
                raise ConfigurationError(f"Skill {self.key!r} needs some text as its {name}, not {value!r}.")
        if self.on_demand and isinstance(self.content, str) and len(self.content) > skill_files.LONGEST:
            raise ConfigurationError(
                f"Skill {self.key!r} has {len(self.content)} characters, and one that is loaded on demand may have "
                f"{skill_files.LONGEST}. Move parts of it to files in its folder."
            )
        if self.folder is not None:
            if not Path(self.folder).is_dir():
                raise ConfigurationError(f"Skill {self.key!r} needs a directory as its folder, not {self.folder!r}.")
            object.__setattr__(self, "folder", Path(self.folder).resolve())

    @classmethod
    def from_file(cls, path: str | Path, **overrides: Any) -> "Skill":
        """Read Markdown. The key and name come from its front matter, or else from the name of the file."""
        path = Path(path) / "SKILL.md" if Path(path).is_dir() else Path(path)
        try:
            decoded = code_pages.decode(path.read_bytes())
        except OSError as error:
            raise ConfigurationError(f"The skill at {path} can't be read: {error.strerror}.") from error
        if decoded is None:
            raise ConfigurationError(f"The skill at {path} is not a text file.")
        if encoding := decoded.assumed_encoding:
            logger.warning("The skill at %s was read as %s, which is a guess. Save it as UTF-8.", path, encoding)
        header, content = _split(re.sub(r"\r\n?", "\n", decoded.text), path)
        has_own_folder = path.name.lower() == "skill.md"  # any other file may stand beside a project's settings
        stem = path.resolve().parent.name if has_own_folder else path.stem
        name = header.get("name") or stem
        is_slug = not re.search(r"[A-Z ]", name) or "name" not in header
        title = " ".join(word[:1].upper() + word[1:] for word in re.split(r"[-_\s]+", name)) if is_slug else name
        found = {"key": header.get("key") or stem, "name": title.strip(), "description": header.get("description", "")}
        folder = path.parent if has_own_folder else None
        return cls(**{**found, "content": content.strip(), "folder": folder, **overrides})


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
            position = match.start(1) + _position_of(error)
            number = text.count("\n", 0, min(position, match.end(1) - 1)) + 1
            line = shorten(text.split("\n")[number - 1].strip(), 200)
            raise ConfigurationError(
                f"The front matter of {path} is not valid YAML at line {number}: `{line}`. Quote the value, as in "
                """`hint: "[a] [b]"`, and check the line's indentation."""
            ) from error
        header = {pair[1]: pair[2] for pair in pairs if pair}
    if not isinstance(header, dict):  # only a pair of horizontal rules
        return {}, text
    return {key: value.strip() for key, value in header.items() if isinstance(value, str)}, text[match.end() :]


def _position_of(error: Any) -> int:
    """Where the faulty value is. A bracket or a quote that is left open is noticed only some lines later."""
    is_left_open = getattr(error, "context_mark", None) and "block" not in error.context
    mark = error.context_mark if is_left_open else getattr(error, "problem_mark", None)
    return int(mark.index if mark else getattr(error, "position", 0))


class Skills(Toolkit):
    def __init__(self, skills: Sequence[Skill]) -> None:
        self.inline = [skill for skill in skills if not skill.on_demand]
        self.on_demand = {skill.key: skill for skill in skills if skill.on_demand}
        # Skills may share a tool. It is offered as soon as any of them is.
        always = {id(each) for skill in self.inline for each in skill.tools}
        brought = {id(each): each for skill in skills for each in skill.tools}
        # What is no tool is left as it is, for the agent to refuse.
        self.tools = [
            replace(each, locked=True) if key not in always and isinstance(each, Tool) else each
            for key, each in brought.items()
        ]
        self._listings = {skill.key: _listing(skill) for skill in skills}
        self._folders = {
            skill.key: Path(skill.folder) for skill in skills if skill.folder and self._listings[skill.key]
        }
        if self.on_demand:
            self.tools.append(replace(_reading_tool(self.load_skill), unlocks=self._tools_of))
        if self._folders:
            self.tools.append(_reading_tool(self.read_skill_file))

    def load_skill(self, key: str) -> str:
        """Read one of the listed skills, and get the tools that it brings."""
        if key not in self.on_demand:
            raise ToolError(f"There is no skill {key!r}. {suggest(key, self.on_demand)}")
        return self._text_of(self.on_demand[key])

    def read_skill_file(self, key: str, path: str) -> str:
        """Read one of the text files that come with a skill.

        Args:
            key: The skill's key.
            path: From the skill's folder, as in "references/forms.md".
        """
        if key not in self._folders:
            raise ToolError(f"There is no skill {key!r} that has files. {suggest(key, self._folders)}")
        return skill_files.read(self._folders[key], path)

    def _text_of(self, skill: Skill) -> str:
        return f"{skill.content}{self._listings[skill.key]}"

    def _tools_of(self, arguments: dict[str, Any]) -> list[str]:
        skill = self.on_demand.get(arguments["key"])
        return [each.name for each in skill.tools] if skill else []

    def instructions(self, context: ToolContext) -> str:
        parts = [f"## {skill.name}\n\n{self._text_of(skill)}" for skill in self.inline]
        if self.on_demand:
            listed = "\n".join(f"- {s.key}: {s.name}. {s.description}".strip() for s in self.on_demand.values())
            parts.append(f"## More skills\n\nWhen one applies, read it first with load_skill.\n{listed}")
        return "\n\n".join(parts)


def _reading_tool(method: Callable[..., str]) -> Tool[..., str]:
    return replace(tool(method, effect="read", private=True), is_read_whole=True)


def _listing(skill: Skill) -> str:
    """What follows a skill's content, if it has files."""
    if not (skill.folder and (paths := skill_files.listed(Path(skill.folder)))):
        return ""
    heading = f"This skill's files, which read_skill_file gives with the key {dumps(skill.key)}:"
    return "\n".join(["\n", heading, *(f"- {path}" for path in paths)])
