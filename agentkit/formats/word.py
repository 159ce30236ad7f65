"""A Word document as text, with its tracked changes accepted.

python-docx opens the document. Its `Paragraph.text` leaves out insertions, text boxes and content controls, so the text
is taken from the elements.
"""

import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any

from docx.opc.part import Part, XmlPart
from docx.oxml.ns import qn
from docx.oxml.parser import parse_xml
from docx.package import Package

from agentkit.formats.word_lists import Lists

_BESIDE_THE_BODY = {
    "header": "Header",
    "footer": "Footer",
    "footnotes": "Footnotes",
    "endnotes": "Endnotes",
    "comments": "Comments",
}
_LEFT_OUT = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "tblPr", "trPr", "tcPr", "sectPr"}
_STANDS_FOR = {
    "tab": "\t",
    "ptab": "\t",
    "br": "\n",
    "cr": "\n",
    "noBreakHyphen": "-",
    "pic": "[picture]",
    "imagedata": "[picture]",
    "chart": "[chart]",
    "relIds": "[diagram]",
    "OLEObject": "[embedded file]",
    "altChunk": "[embedded file]",
    "ddList": "[drop-down list]",
}
_AROUND = {
    "txbxContent": ("[Text box: ", "]"),
    # The parts of an equation.
    "num": ("(", ")"),
    "den": ("/(", ")"),
    "sup": ("^(", ")"),
    "sub": ("_(", ")"),
    "rad": ("root(", ")"),
    "d": ("(", ")"),
}
# By font and code. Forms use the boxes, and a dose has its µ.
_SYMBOLS = {
    ("Wingdings", "6F"): "[ ]",
    ("Wingdings", "A8"): "[ ]",
    ("Wingdings", "78"): "[x]",
    ("Wingdings", "FD"): "[x]",
    ("Wingdings", "FE"): "[x]",
    ("Symbol", "6D"): "µ",
}
_LINK_FIELD = re.compile(r'\s*HYPERLINK\s+"([^"]+)"')
_ON = ("1", "true", "on")
_MAX_COLUMNS = 63  # Word's own limit


def read(archive: BytesIO) -> Iterator[str]:
    document = Package.open(archive).main_document_part
    lists = Lists(*(next(map(_root, _related(document, kind)), None) for kind in ("numbering", "styles")))
    yield from _Reader(document, lists).pieces(_root(document))
    for kind, title in _BESIDE_THE_BODY.items():
        for part in _related(document, kind):
            root = _root(part)
            if root.find(f".//{qn('w:t')}") is not None:
                yield f"\n[{title}]\n"
                yield from _Reader(part, lists).pieces(root)


def _related(document: Part, kind: str) -> list[Part]:
    links = [link for link in document.rels.values() if link.reltype.endswith(f"/{kind}") and not link.is_external]
    return list(dict.fromkeys(link.target_part for link in links))


def _root(part: Part) -> Any:
    return part.element if isinstance(part, XmlPart) else parse_xml(part.blob)


class _Reader:
    def __init__(self, part: Part, lists: Lists) -> None:
        self.part = part
        self.lists = lists

    def pieces(self, parent: Any) -> Iterator[str]:
        for element in parent.iterchildren("{*}*"):
            name = element.tag.rpartition("}")[2]
            if name == "t":
                yield element.text or ""
            elif name == "sym":
                yield _SYMBOLS.get((element.get(qn("w:font")), element.get(qn("w:char"), "")[-2:].upper()), "[symbol]")
            elif name == "instrText":
                yield _link_in(element.text)
            elif name in _STANDS_FOR:
                yield _STANDS_FOR[name]
            elif name not in _LEFT_OUT:
                yield from self._container(name, element)

    def _container(self, name: str, element: Any) -> Iterator[str]:
        inside = self.pieces(element)
        match name:
            case "p" if element.find(f"{qn('w:pPr')}/{qn('w:rPr')}/{qn('w:del')}") is not None:
                yield from inside  # its end was deleted, so it has no number, and what is left joins the next
            case "p":
                yield self.lists.label(element)
                yield from inside
                yield "\n"
            case "tr":
                yield "| " * _columns(element, "trPr", "gridBefore", 0)
                yield from inside
                yield "|\n"
            case "tc":
                yield "| "
                yield from (piece.replace("\n", " ") for piece in inside)
                yield "| " * (_columns(element, "tcPr", "gridSpan", 1) - 1)
            case "r":
                before, after = _marks(element)
                yield before
                yield from inside
                yield after
            case "AlternateContent":  # the same thing for newer and for older programs
                yield from self.pieces(element[0]) if len(element) else ()
            case "hyperlink":
                yield from inside
                if link := self.part.rels.get(element.get(qn("r:id"))):
                    yield f" ({link.target_ref})"
            case "fldSimple":
                yield _link_in(element.get(qn("w:instr")))
                yield from inside
            case "checkBox":
                yield "[x]" if _is_checked(element) else "[ ]"
            case "footnoteReference" | "endnoteReference" | "commentReference":
                yield f"[{name.removesuffix('Reference')} {element.get(qn('w:id'))}]"
            case "footnote" | "endnote" | "comment":
                if element.get(qn("w:type"), "normal") == "normal":  # the others are the rules above the notes
                    yield f"[{name} {element.get(qn('w:id'))}] "
                    yield from inside
            case _:
                before, after = _AROUND.get(name, ("", ""))
                yield before
                yield from inside
                yield after


def _link_in(instruction: str | None) -> str:
    """Older documents store a link as a field."""
    link = _LINK_FIELD.match(instruction or "")
    return f"({link[1]}) " if link else ""


def _marks(run: Any) -> tuple[str, str]:
    """What goes around a run whose formatting changes its meaning: 10 with a raised 6 is not 106."""
    for properties in run.iterchildren(qn("w:rPr")):
        is_hidden = any(each.get(qn("w:val"), "1") in _ON for each in properties.iterchildren(qn("w:vanish")))
        if is_hidden and run.find(qn("w:t")) is not None:
            return "[hidden: ", "]"
        for each in properties.iterchildren(qn("w:vertAlign"), qn("w:strike"), qn("w:dstrike")):
            if each.get(qn("w:val")) == "superscript" and run.find(qn("w:t")) is not None:
                return "^", ""
            if each.get(qn("w:val"), "1") in _ON:
                return "~~", "~~"
    return "", ""


def _columns(element: Any, properties: str, name: str, default: int) -> int:
    found = element.find(f"{qn(f'w:{properties}')}/{qn(f'w:{name}')}")
    return default if found is None else min(int(found.get(qn("w:val"))), _MAX_COLUMNS)


def _is_checked(box: Any) -> bool:
    states = box.findall(qn("w:checked")) or box.findall(qn("w:default"))
    return bool(states) and states[0].get(qn("w:val"), "1") in _ON
