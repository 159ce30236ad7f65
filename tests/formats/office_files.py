"""Builds office files. The libraries are imported late, so that `make test` doesn't wait for them."""

from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile


def saved(document):
    document.save(file := BytesIO())
    return file.getvalue()


def zipped(parts, compression=ZIP_DEFLATED):
    with ZipFile(file := BytesIO(), "w", compression, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def parts_of(data):
    with ZipFile(BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def edited(data, name, old, new):
    parts = parts_of(data)
    assert old.encode() in parts[name]
    return zipped(parts | {name: parts[name].replace(old.encode(), new.encode(), 1)})


def new_document():
    from docx import Document

    return Document()


def new_workbook():
    from openpyxl import Workbook

    return Workbook()


def docx_with(body):
    return edited(saved(new_document()), "word/document.xml", "<w:body>", f"<w:body>{body}")


def xlsx_with(rows):
    """It declares that it has only the cell A1."""
    return edited(saved(new_workbook()), "xl/worksheets/sheet1.xml", "<sheetData>", f"<sheetData>{rows}")
