from datetime import date, datetime, time

import pytest

from agentkit.exceptions import InvalidInput
from tests.formats.office_files import edited, new_workbook, saved, xlsx_with

pytestmark = pytest.mark.slow


def test_every_sheet_is_read_with_its_values_as_excel_shows_them(attach):
    workbook = new_workbook()
    workbook.active.append(["Чайник", 'a "b", c\nd', None, 450, 0.1 + 0.2, True, 0, "007"])
    workbook.active.append([date(2024, 2, 1), datetime(2024, 2, 1, 9, 30), time(17, 5)])
    costs = workbook.create_sheet("Costs")
    costs.sheet_state = "hidden"
    costs["B1"] = 12
    data = saved(workbook)

    file = attach(data)

    assert file.read().decode() == (
        '# Sheet: Sheet\nЧайник,"a ""b"", c\nd",,450,0.3,TRUE,0,007\n2024-02-01,2024-02-01 09:30:00,17:05:00\n\n'
        "# Sheet: Costs (hidden)\n,12\n\n"
    )
    assert "Excel workbook" in file.block()["note"]
    assert file.download().getvalue() == data


def test_a_formula_gives_its_saved_result_or_else_itself(text_of):
    cells = [
        "<c><f>1+1</f><v>2</v></c>",
        '<c t="str"><f>""</f><v></v></c>',
        '<c t="e"><f>1/0</f><v>#DIV/0!</v></c>',
        "<c><f>A1*3</f></c>",
        '<c><f t="array" ref="E3">SUM(A1:A2)</f></c>',
    ]
    rows = f'<row r="1"><c><v>7</v></c></row><row r="3">{"".join(cells)}</row>'
    assert text_of(xlsx_with(rows)) == "# Sheet: Sheet\n7\n\n2,,#DIV/0!,=A1*3,=SUM(A1:A2)\n\n"


@pytest.mark.parametrize("declared", ["A1:A1", "A1:XFD1048576"])
def test_a_sparse_sheet_is_read_whatever_size_it_declares(text_of, declared):
    data = xlsx_with('<row r="1"><c r="A1"><v>1</v></c></row><row r="90000"><c r="C90000"><v>2</v></c></row>')
    data = edited(data, "xl/worksheets/sheet1.xml", "A1:A1", declared)
    assert text_of(data) == "# Sheet: Sheet\n1\n\n,,2\n\n"


def test_a_feature_that_the_library_warns_of_is_no_obstacle(text_of):
    extension = '<extLst><ext uri="{78C0D931-6437-407d-A8EE-F0AAD7539E65}"/></extLst></worksheet>'
    data = edited(xlsx_with("<row><c><v>1</v></c></row>"), "xl/worksheets/sheet1.xml", "</worksheet>", extension)
    assert text_of(data) == "# Sheet: Sheet\n1\n\n"


def test_rows_that_span_too_many_empty_cells_are_refused(attach):
    rows = "".join(f'<row r="{row}"><c r="XFD{row}"/></row>' for row in range(1, 20_000))
    with pytest.raises(InvalidInput, match="more than 10000000 cells"):
        attach(xlsx_with(rows))


def test_a_postcode_keeps_the_zeros_of_its_format(text_of):
    workbook = new_workbook()
    workbook.active.append([2134, 2134])
    workbook.active["A1"].number_format = "00000"
    assert "\n02134,2134\n" in text_of(saved(workbook))


def test_a_workbook_that_is_cut_short_is_called_so(attach):
    with pytest.raises(InvalidInput, match="cut short"):
        attach(saved(new_workbook())[:-200])
