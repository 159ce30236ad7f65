import struct
import sys
from zipfile import ZIP_BZIP2

import pytest

from agentkit.exceptions import InvalidInput
from tests.engine.counting import memory
from tests.formats.office_files import docx_with, parts_of, xlsx_with, zipped


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500), "such as .doc or .xls, or has a password"),
        (zipped({"ppt/presentation.xml": ""}), "PowerPoint"),
        (zipped({"mimetype": "", "content.xml": ""}), "OpenDocument"),
        (zipped({"xl/workbook.bin": ""}), ".xlsb"),
        (zipped({"notes.txt": "text"}), "is not a PNG"),
    ],
    ids=["doc", "pptx", "odt", "xlsb", "zip"],
)
def test_another_kind_of_file_is_refused_by_name(attach, data, why):
    with pytest.raises(InvalidInput, match=f"'report'.*{why}"):
        attach(data, "report")


@pytest.mark.parametrize(("part", "module"), [("word/document.xml", "word"), ("xl/workbook.xml", "excel")])
def test_without_the_extra_the_refusal_names_the_file_and_the_extra(attach, monkeypatch, part, module):
    monkeypatch.delitem(sys.modules, f"agentkit.formats.{module}", raising=False)
    for library in ("docx.opc.part", "openpyxl"):
        monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InvalidInput, match=r"'report'.*django-agentkit\[documents\]"):
        attach(zipped({part: ""}), "report")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: docx_with("<w:p>"), "damaged"),
        (lambda: xlsx_with('<row><c t="s"><v>99</v></c></row>'), "damaged"),
        (lambda: zipped({"word/document.xml": ""}), "damaged"),
        (lambda: zipped(parts_of(docx_with("")), ZIP_BZIP2), "damaged"),
        (lambda: docx_with("<w:p/>"), "no text"),
        (lambda: docx_with("<w:p><w:r><w:t>words</w:t></w:r></w:p>" * 200), "MAX_INPUT_CHARS"),
        (lambda: xlsx_with("<row><c><v>12345</v></c></row>" * 200), "MAX_INPUT_CHARS"),
        (lambda: docx_with("<w:p/>" * 2_000_000), "2000000 XML tags"),
        (lambda: zipped({f"word/{number}": "" for number in range(10_001)}), "10000 files"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(attach, configure, make, why):
    configure(MAX_INPUT_CHARS=1000)
    with pytest.raises(InvalidInput, match=f"'report'.*{why}"):
        attach(make(), "report")


@pytest.mark.slow
@pytest.mark.parametrize(("declared", "why"), [(60_000_000, "MAX_EXPANDED_BYTES"), (100, "damaged")])
def test_an_archive_that_expands_too_far_is_refused_without_being_expanded(attach, declared, why):
    import agentkit.formats.word  # noqa: F401 (so that its import is not measured)

    data = zipped({"word/document.xml": bytes(60_000_000)})
    data = data.replace(struct.pack("<I", 60_000_000), struct.pack("<I", declared))
    with memory() as used, pytest.raises(InvalidInput, match=why):
        attach(data)
    assert used.peak < 5_000_000
