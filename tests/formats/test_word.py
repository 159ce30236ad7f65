import pytest
from django.core.files.base import ContentFile

import agentkit
from tests.formats.office_files import docx_with, edited, new_document, saved

pytestmark = pytest.mark.slow


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def test_the_model_reads_a_document_and_the_download_is_the_document(api, chat, model):
    document = new_document()
    document.add_paragraph("Чайник & <kettle>")
    table = document.add_table(2, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "Item"
    for cell, text in [((0, 2), "Price"), ((1, 0), "Kettle\nblue"), ((1, 2), "£12")]:
        table.cell(*cell).text = text
    document.add_comment(document.add_paragraph().add_run("After"), "Is this right?")
    document.sections[0].header.paragraphs[0].text = "Draft"
    document.sections[0].footer.paragraphs[0].text = "Acme Ltd"
    data = saved(document)

    turn = agentkit.run(chat, "", files=[ContentFile(data, "offer.docx")])

    (text,) = model.prompts[0].texts("user")
    assert "Word document" in text
    assert "\nЧайник & <kettle>\n| Item | | Price |\n| Kettle blue |  | £12 |\nAfter[comment 0]\n" in text
    assert "[Header]\nDraft\n\n[Footer]\nAcme Ltd\n\n[Comments]\n[comment 0] Is this right?\n" in text
    (shown,) = api.get(f"/api/turns/{turn.pk}/").json()["attachments"]
    assert shown["size"] == len(data)
    download = api.get(f"/api/attachments/{shown['id']}/")
    assert download.getvalue() == data
    assert download["Content-Type"] == shown["media_type"]
    assert shown["media_type"].endswith("wordprocessingml.document")


BOX = f"<w:txbxContent><w:p>{run('Boxed')}</w:p></w:txbxContent>"
CHOICES = f'<mc:Choice Requires="wps">{BOX}</mc:Choice><mc:Fallback>{BOX}</mc:Fallback>'
FRACTION = "<m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den>"
FIELD = "<w:r><w:instrText>PAGE</w:instrText></w:r>"


@pytest.mark.parametrize(
    ("inside", "text"),
    [
        (f"<w:del><w:r><w:delText>30</w:delText></w:r></w:del><w:ins>{run('60')}</w:ins>", "60"),
        (f"<w:moveFrom>{run('a')}</w:moveFrom>{run('b')}<w:moveTo>{run('a')}</w:moveTo>", "ba"),
        (f"<w:r><mc:AlternateContent>{CHOICES}</mc:AlternateContent></w:r>", "[Text box: Boxed\n]"),
        (f"<w:sdt><w:sdtPr/><w:sdtContent>{run('Filled in')}</w:sdtContent></w:sdt>", "Filled in"),
        ("<w:pPr><w:tabs><w:tab/></w:tabs></w:pPr><w:r><w:t>a</w:t><w:tab/><w:t>b</w:t><w:br/></w:r>", "a\tb\n"),
        (run("10") + run("6", '<w:vertAlign w:val="superscript"/>'), "10^6"),
        (run("£12", "<w:strike/>") + run("£9", '<w:strike w:val="0"/>'), "~~£12~~£9"),
        (run("5", "<w:vanish/>") + run("10", '<w:vanish w:val="0"/>'), "[hidden: 5]10"),
        ('<w:r><w:sym w:font="Wingdings" w:char="F0FE"/><w:sym w:font="Webdings" w:char="F0FE"/></w:r>', "[x][symbol]"),
        (
            f'<w:r><w:instrText> HYPERLINK "https://example.com" </w:instrText></w:r>{run("Us")}',
            "(https://example.com) Us",
        ),
        (f"<m:oMath><m:f>{FRACTION}</m:f></m:oMath>", "(1)/(2)"),
        ('<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox><w:checkBox/>', "[x][ ]"),
        (f"{FIELD}{run('3')}<!-- a remark --><w:r><w:pict><v:imagedata/></w:pict></w:r>", "3[picture]"),
    ],
)
def test_a_paragraph_reads_as_word_shows_it(text_of, inside, text):
    assert text_of(docx_with(f"<w:p>{inside}</w:p>")) == f"{text}\n"


def test_footnotes_and_the_addresses_of_links_are_read(text_of):
    from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
    from docx.opc.packuri import PackURI
    from docx.opc.part import Part
    from docx.oxml.ns import nsdecls

    document = new_document()
    notes = (
        f'<w:footnotes {nsdecls("w")}><w:footnote w:type="separator" w:id="0"><w:p/></w:footnote>'
        f'<w:footnote w:id="1"><w:p>{run("Before tax.")}</w:p></w:footnote></w:footnotes>'
    )
    part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes.encode(), document.part.package)
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    link = document.part.relate_to("https://example.com/", RELATIONSHIP_TYPE.HYPERLINK, is_external=True)
    body = f'<w:p><w:hyperlink r:id="{link}">{run("Prices")}</w:hyperlink><w:footnoteReference w:id="1"/></w:p>'

    text = text_of(edited(saved(document), "word/document.xml", "<w:body>", f"<w:body>{body}"))

    assert text == "Prices (https://example.com/)[footnote 1]\n\n[Footnotes]\n[footnote 1] Before tax.\n"


def test_lists_made_by_styles_have_their_numbers_and_bullets(text_of):
    document = new_document()
    for text, style in [("One", "List Number"), ("Aside", "List Bullet"), ("Two", "List Number")]:
        document.add_paragraph(text, style)
    assert text_of(saved(document)) == "1. One\n- Aside\n2. Two\n"


def test_clauses_are_numbered_by_level_and_a_list_can_start_again(text_of):
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{style}"/><w:lvlText w:val="{pattern}"/></w:lvl>'
        for depth, (style, pattern) in enumerate([("upperRoman", "%1."), ("decimal", "%1.%2"), ("lowerLetter", "(%3)")])
    )
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="9"/></w:lvlOverride>'
    numbering = (
        f'<w:abstractNum w:abstractNumId="90">{levels}</w:abstractNum>'
        '<w:num w:numId="91"><w:abstractNumId w:val="90"/></w:num>'
        f'<w:num w:numId="92"><w:abstractNumId w:val="90"/>{restart}</w:num></w:numbering>'
    )
    body = "".join(
        f'<w:p><w:pPr><w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{list_id}"/></w:numPr></w:pPr></w:p>'
        for list_id, depth in [(91, 0), (91, 1), (91, 2), (91, 2), (91, 1), (91, 0), (91, 1), (92, 0), (92, 0)]
    )
    text = text_of(edited(docx_with(body), "word/numbering.xml", "</w:numbering>", numbering))
    assert text.split() == ["I.", "I.1", "(a)", "(b)", "I.2", "II.", "II.1", "IX.", "X."]


def test_a_deleted_clause_takes_no_number(text_of):
    document = new_document()
    for text in ("First", "GONE", "Second"):
        document.add_paragraph(text, style="List Number")
    gone = "</w:pPr><w:r><w:t>GONE</w:t></w:r>"
    deleted = "<w:rPr><w:del/></w:rPr></w:pPr><w:del><w:r><w:delText>GONE</w:delText></w:r></w:del>"

    assert text_of(edited(saved(document), "word/document.xml", gone, deleted)) == "1. First\n2. Second\n"
