"""The bullets and numbers of a Word document's paragraphs. Word doesn't store them: it counts as it draws the page."""

import re
from typing import Any

from docx.oxml.ns import nsmap, qn

_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_LEVELS = 9


class Lists:
    def __init__(self, numbering: Any, styles: Any) -> None:
        self.lists = _by(numbering, "w:num", "w:numId")
        self.designs = _by(numbering, "w:abstractNum", "w:abstractNumId")
        self.styles = _by(styles, "w:style", "w:styleId")
        self.counts: dict[str, dict[int, int]] = {}  # by design, since lists of one design count on from each other
        self.begun: set[tuple[str, int]] = set()

    def label(self, paragraph: Any) -> str:
        """Such as "2.1 ", or "" outside a list. Ask once for each paragraph, in order."""
        list_id = self._setting(paragraph, "w:numId")
        if list_id not in self.lists:
            return ""
        depth = min(int(self._setting(paragraph, "w:ilvl") or 0), _LEVELS - 1)
        counts = self.counts.setdefault(_value(self.lists[list_id], "w:abstractNumId"), {})
        restart = _value(self.lists[list_id], f"w:lvlOverride[@w:ilvl='{depth}']/w:startOverride")
        if restart and (list_id, depth) not in self.begun:
            counts[depth] = int(restart)
        else:
            counts[depth] = counts[depth] + 1 if depth in counts else self._start(list_id, depth)
        self.begun.add((list_id, depth))
        for deeper in range(depth + 1, _LEVELS):
            counts.pop(deeper, None)

        def number(placeholder: re.Match[str]) -> str:
            level = int(placeholder[1]) - 1
            count = counts.setdefault(level, self._start(list_id, level))
            return _written(count, self._format(list_id, level, "w:numFmt"))

        is_numbered = self._format(list_id, depth, "w:numFmt") not in ("bullet", "")
        pattern = self._format(list_id, depth, "w:lvlText")[:200] if is_numbered else "-"
        return "  " * depth + re.sub(r"%([1-9])", number, pattern) + " "

    def _setting(self, paragraph: Any, name: str) -> str:
        """From the paragraph, or else its style, or else the styles that this is based on."""
        if not len(paragraph):
            return ""
        source = paragraph
        style = _value(paragraph, "w:pPr/w:pStyle")
        for _ in range(10):  # styles can form a circle
            if (value := _value(source, f"w:pPr/w:numPr/{name}")) or style not in self.styles:
                return value
            source = self.styles[style]
            style = _value(source, "w:basedOn")
        return ""

    def _start(self, list_id: str, level: int) -> int:
        return int(self._format(list_id, level, "w:start") or 0)

    def _format(self, list_id: str, level: int, name: str) -> str:
        path = f"w:lvl[@w:ilvl='{level}']/{name}"
        design = self.designs.get(_value(self.lists[list_id], "w:abstractNumId"))
        return _value(self.lists[list_id], f"w:lvlOverride/{path}") or _value(design, path)


def _by(root: Any, tag: str, key: str) -> dict[str, Any]:
    return {} if root is None else {element.get(qn(key)): element for element in root.iterchildren(qn(tag))}


def _value(element: Any, path: str) -> str:
    found = None if element is None else element.find(path, {"w": nsmap["w"]})
    return "" if found is None else str(found.get(qn("w:val"), ""))


def _written(count: int, style: str) -> str:
    if not 0 < count < 4000:
        return str(count)
    text = ""
    if style.endswith("Letter"):
        repeats, letter = divmod(count - 1, 26)
        text = chr(ord("a") + letter) * (repeats + 1)
    elif style.endswith("Roman"):
        for numeral, worth in _ROMAN.items():
            repeats, count = divmod(count, worth)
            text += numeral * repeats
    else:
        text = f"{count:02}" if style == "decimalZero" else str(count)
    return text.upper() if style.startswith("upper") else text
