"""How a run stores its scorers, so that a worker can find them: a function by its path, and a judge by its question."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from django.utils.module_loading import import_string

from agentkit.definitions.agents import is_plain_function
from agentkit.engine.verbs import inputs
from agentkit.evaluation.judging import Judge
from agentkit.evaluation.scorers import Scorer
from agentkit.exceptions import InvalidInput, shorten

MOST_SCORERS = 50


def by_name(scorers: Iterable[Scorer | str] | Mapping[str, Scorer | str]) -> dict[str, Scorer]:
    if isinstance(scorers, str) or not isinstance(scorers, Iterable):
        raise _refusal(f"The scorers must be a list or a dictionary, not {shorten(repr(scorers))}.")
    given = scorers.items() if isinstance(scorers, Mapping) else (("", each) for each in scorers)
    named: dict[str, Scorer] = {}
    for key, each in given:
        scorer = _imported(each) if isinstance(each, str) else each
        if not is_plain_function(scorer, of=2):
            raise _refusal(f"A scorer is a plain function of the original and the replay, not {shorten(repr(each))}.")
        name = inputs.text(key, "scorer's name", 100) or _name_of(scorer)
        if name in named:
            raise _refusal(f"Two scorers are named {name!r}. Give them in a dictionary, each under its own name.")
        named[name] = scorer
        if len(named) > MOST_SCORERS:
            raise _refusal(f"A replay takes at most {MOST_SCORERS} scorers.")
    return named


def stored(scorers: Mapping[str, Scorer], *, must_be_found: bool) -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = []
    for name, scorer in scorers.items():
        if isinstance(scorer, Judge):
            entries.append({"name": name, "judge": asdict(scorer)})
        elif (path := _path_of(scorer)) or not must_be_found:
            entries.append({"name": name, "path": path})
        else:
            raise _refusal(f"A worker can't import the scorer {name!r}. Define it with `def`, at the top of a module.")
    return entries


def found(entry: Mapping[str, Any]) -> Scorer:
    if "judge" in entry:
        return Judge(**entry["judge"])
    if not entry["path"]:
        raise LookupError("This scorer was known only to the process that began the replay, which has gone.")
    return _imported(entry["path"])


def _name_of(scorer: Any) -> str:
    if isinstance(scorer, Judge):
        return scorer.name
    function = scorer.func if isinstance(scorer, partial) else scorer
    return str(getattr(function, "__name__", type(function).__name__))


def _path_of(scorer: Any) -> str | None:
    path = f"{getattr(scorer, '__module__', '')}.{getattr(scorer, '__name__', '')}"
    with suppress(ImportError, ValueError):
        if not path.startswith("__main__.") and import_string(path) is scorer:
            return path
    return None


def _imported(path: str) -> Scorer:
    try:
        scorer: Scorer = import_string(path)
    except (ImportError, ValueError, TypeError) as error:
        raise _refusal(f"The scorer {shorten(path)!r} can't be imported: {error}") from error
    return scorer


def _refusal(message: str) -> InvalidInput:
    return InvalidInput(message, field="scorers")
