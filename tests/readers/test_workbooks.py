"""Workbooks as XlsxWriter makes them."""

import pytest
import xlsxwriter


def workbook(project):
    return xlsxwriter.Workbook(project.root / "in/book.xlsx")


def sheet(book, *rows, name=None):
    made = book.add_worksheet(name)
    for at, row in enumerate(rows):
        made.write_row(at, 0, row)
    return made


def test_a_number_keeps_its_digits_and_a_code_its_zeros(project):
    with workbook(project) as book:
        made = sheet(
            book, ["id", "text", "code", "share"], [1234567890123456, 1234567890123456, 0, 0.1 + 0.7]
        )
        made.write(1, 2, 501, book.add_format({"num_format": "00000"}))
    project.define({"id": "bigint", "text": "string", "code": "string", "share": "decimal(3,2)"})
    project.run("apply")
    expected = (1234567890123456, "1234567890123456", "00501", "0.80")
    assert project.delta_rs("id, text, code, CAST(share AS VARCHAR)") == [expected]


def test_merged_cells_fill_their_range_and_a_totals_row_is_no_row(project):
    with workbook(project) as book:
        made = sheet(book, ["region", "n"], [None, 1], [None, 2])
        made.merge_range("A2:A3", "North")
    project.define({"region": "string", "n": "int"}, "overwrite")
    project.run("apply")
    assert project.delta_rs("region, n") == [("North", 1), ("North", 2)]
    with workbook(project) as book:
        columns = [{"header": "region", "total_string": "Total"}, {"header": "n", "total_function": "sum"}]
        sheet(book).add_table("A1:B3", {"data": [["South", 4]], "columns": columns, "total_row": True})
    project.run("apply")
    assert project.delta_rs("region, n") == [("South", 4)]


def test_a_formula_without_its_result_is_invalid(project):
    with workbook(project) as book:
        sheet(book, ["k", "n"], [1, "=1+1"]).write_row(2, 0, [2, 0])
    project.define({"k": "int", "n": "int"}, on_invalid_row="QUARANTINE")
    assert project.run("apply")["tables"][0]["rows"]["quarantined"] == 1
    assert project.delta_rs("k, n") == [(2, 0)]


@pytest.mark.parametrize("chosen", ["2024-*", ["2024-01", "2024-02"]])
def test_each_of_several_sheets_is_a_file(project, chosen):
    project.define({"k": "int"}, source={"sheet": chosen})
    with workbook(project) as book:
        for name, k in [("2024-01", 1), ("Notes", 9), ("2024-02", 2)]:
            sheet(book, ["k"], [k], name=name)
    project.run("apply")
    assert project.delta_rs("k, _source_file") == [(1, "in/book.xlsx#2024-01"), (2, "in/book.xlsx#2024-02")]
    assert project.run("apply")["tables"][0]["status"] == "unchanged"


def test_a_sheet_that_is_added_loads_alone(project):
    project.define({"k": "int"}, source={"sheet": "m*"})
    for months in (1, 2):
        with workbook(project) as book:
            for k in range(months):
                sheet(book, ["k"], [k], name=f"m{k}")
        assert project.run("apply")["tables"][0]["rows"]["read"] == 1
    assert project.delta_rs("k") == [(0,), (1,)]


def test_sheets_load_once_through_a_new_list_and_a_move(project, tmp_path_factory):
    landing = tmp_path_factory.mktemp("landing")
    with xlsxwriter.Workbook(landing / "a.xlsx") as book:
        for k, name in enumerate(["Jan", "Feb"]):
            sheet(book, ["k"], [k], name=name)
    project.define({"k": "int"}, source={"path": str(landing), "sheet": "Jan"})
    project.run("apply")
    project.define({"k": "int"}, source={"path": str(landing), "sheet": ["Jan", "Feb"]})
    assert "--rebuild --migrate" in project.run("apply", exits=1)["diagnostics"][0]["help"]
    project.run("apply", "--rebuild", "--migrate")
    (landing / "a.xlsx").rename(landing / "b.xlsx")
    assert len(project.run("apply")["tables"][0]["moved"]) == 2
    assert project.delta_rs("k") == [(0,), (1,)]


@pytest.mark.parametrize("skipped", [0, 1])
def test_a_header_and_a_trailer_may_be_merged(project, skipped):
    with workbook(project) as book:
        made = sheet(book, [], [None, None, "q1", "q2"], [1, "a", 3, 4])
        for cells, text in [("A1:A2", "id"), ("B1:B2", "name"), ("C1:D1", "sales"), ("A4:D4", "1 row")]:
            made.merge_range(cells, text)
    source = {"skip_rows": skipped, "trailer": {"match": "^([0-9]+) row$", "rows": 1}}
    project.define({"id": "int", "name": "string"}, source=source)
    project.run("apply")
    assert project.delta_rs("id, name") == [(1, "a")]
