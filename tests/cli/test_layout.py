"""Finding the table in a text file."""

import csv
import io

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import BAKERY_FIT, BAKERY_X, BAKERY_Y

HEADER = "area,distance,turnover"
ROWS = [f"{area:g},{distance:g},{turnover:g}" for (area, distance), turnover in zip(BAKERY_X, BAKERY_Y)]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"
NUMBERED = [f"{k},{row}" for k, row in enumerate(ROWS, 1)]
FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "   ").replace("\n", " \n\t"),
    "padded": CLEAN.replace(",", " , "),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "quoted and padded": '"' + CLEAN.strip().replace(",", '", "').replace("\n", '"\n"') + '"',
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r", 3),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "closing separators": CLEAN.replace("\n", ",\n"),
    "closing separators below the header": "\n".join([HEADER, *(f"{row},," for row in ROWS)]),
    "title": "Bakeries, spring 2024\n\n" + CLEAN,
    "padded title": "Bakeries,,\n" + CLEAN,
    "export details": "# Exported: 2024-05-01\nSource,Head office,\nYear,2024,\n\n" + CLEAN,
    "group names": "Site,,Sales\n" + CLEAN,
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "fenced": f"```csv\n{CLEAN}```\n",
    "footnotes": CLEAN + "\nSource: head office,,\n(10 rows)\n",
    "other scripts": CLEAN.replace("area", "面積").replace("distance", '"Straße,\nm"'),
    "names like patterns": CLEAN.replace("area", "*").replace("distance", "^a.*$"),
    "years": CLEAN.replace("area,distance", "2023,2024"),
    "no header": "\n".join(ROWS),
    "title and no header": "\n".join(["A title", *ROWS]),
    "pandas index": "\n".join([f",{HEADER}", *NUMBERED]),
    "id": "\n".join([f"ID,{HEADER}", *NUMBERED]),
    "R row names": "\n".join([HEADER, *NUMBERED]),
    "counted and no header": "\n".join(NUMBERED),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(cli, form, mode):
    assert cli.fit(FORMS[form], *mode) == pytest.approx(BAKERY_FIT, rel=1e-10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        (CLEAN.replace("366", "3x6"), "line 3: column 'turnover' has '3x6'"),
        (CLEAN.replace("469", "4x9"), "line 2: column 'turnover' has '4x9'"),
        (CLEAN.replace("469", "#DIV/0!"), "line 2: column 'turnover' has '#DIV/0!'"),
        (FORMS["pandas index"].replace("469", "4x9"), "line 2: column 'turnover' has '4x9'"),
        (CLEAN.replace("366", ""), "line 3: column 'turnover' has a missing value; pass --missing"),
        (CLEAN.replace("366", "inf"), "line 3: column 'turnover' has an infinite value"),
        (CLEAN.replace(ROWS[0], "10,,"), "line 2: column 'distance' has a missing value"),
        (CLEAN + CLEAN, "line 12: column 'area' has 'area'"),
        (CLEAN.replace("8,0,", '8,"0,'), "line 3 has a quote that is not closed"),
        ("\n".join(ROWS).replace("469", "4x9"), "line 1 could be a header or data"),
        (CLEAN + "Total,1560,3318\n", "line 12 looks like a row of totals"),
        (CLEAN.replace("\n", "\nm2,m,yen\n", 1), "lines 1 and 2 both look like a header"),
        (CLEAN.replace("distance", "area"), "more than one column named 'area'"),
        (CLEAN.replace("area,", "a,b,area,"), "has 5 names, but the rows have 3 cells"),
        (b"\x7fELF\2\1\1\0\0\0\0", "is not text"),
    ],
)
def test_errors_name_the_place(cli, text, message, mode):
    assert message in cli.error(text, *mode)


@pytest.mark.parametrize("line", [2, 3, 4, 5, 11])
def test_a_row_too_long_is_refused_wherever_it_falls(cli, line, mode):
    lines = CLEAN.splitlines()
    lines[line - 1] += ",77"
    error = cli.error("\n".join(lines), "--features", "area", "--target", "distance", *mode)
    assert f"line {line} has 4 cells, but the table has 3 columns; '77'" in error


@pytest.mark.parametrize(("row", "message"), [("1,2,3,77", "line 2002 has 4 cells"), ("1,x,3", "line 2002: column")])
def test_faults_far_down_the_file(cli, row, message):
    assert message in cli.error("\n".join([HEADER, *ROWS * 200, row, *ROWS]))


def test_a_short_row_has_missing_values_and_a_note(cli):
    assert cli.fit("\n".join([HEADER, *ROWS * 40, "8,20", *ROWS]), "--missing", "drop") == pytest.approx(BAKERY_FIT)
    assert "line 402 has 2 cells" in cli.stderr


def test_lines_are_counted_through_blank_rows_and_cells_of_several_lines(cli, mode):
    text = 'Title\n\nx,note,y\n1,"a\nb\nc",2\n\n2,5" pipe,4\n3,c,6\n4,d,oops\n5,e,10\n'
    assert "line 10: column 'y' has 'oops'" in cli.error(text, "--exclude", "note", *mode)


def test_spaces_that_begin_far_down_the_file(cli):
    late = CLEAN + "\n".join(ROWS * 200) + "\n 8, 100 , 350\n 7, NA, 300\n  \n"
    assert cli.fit(late, "--missing", "drop") == cli.fit(late.replace(" ", ""), "--missing", "drop")


def test_a_column_that_begins_with_gaps_is_still_numbers(cli):
    text = "\n".join([HEADER, *["8,,300"] * 400, *ROWS])
    assert cli.fit(text, "--missing", "drop") == pytest.approx(BAKERY_FIT)


COUNTRIES = "Chad,1,3\nPeru,2,5\nFiji,3,7\nMali,5,11\n"


@pytest.mark.parametrize("above", ["", "Exports\nUnit,tonnes,\n"])
def test_years_are_names_above_other_numbers(cli, above):
    report = cli.report(f"{above}country,2019,2020\n{COUNTRIES}", "--features", "2", "--target", "3")
    assert (report["n_rows"], report["target"], report["coef"]) == (4, "2020", {"2019": pytest.approx(2)})


@pytest.mark.parametrize(
    "text",
    [
        "country,2019\nChad,1\nPeru,2\nChad,4\n",
        "country,2019,2020\nChad,1900,2003\nPeru,2050,1985\nChad,1999,2100\n",
        "2019,2020\n1,3\n2,5\n3,8\n",
        "dose,10,20,30\na,4,2,7\nb,1,5,3\na,2,2,9\n",
    ],
)
def test_numbers_that_could_be_names_are_asked_about(cli, text):
    assert "line 1 could be a header or data" in cli.error(text)
    n_lines = text.count("\n")
    assert cli.report(text, "--header", "--features", "1")["n_rows"] == n_lines - 1
    assert cli.report(text, "--no-header", "--features", "1")["n_rows"] == n_lines


def test_a_column_of_years_needs_no_header(cli):
    assert cli.fit("2019,1\n2020,3\n2021,5\n2022,7\n") == pytest.approx([2, -4037])


def test_flags_override_what_is_found(cli):
    text = "a:b:c\n1:1:1\n" + CLEAN.replace(",", ":")
    assert cli.fit(text, "--sep", ":", "--skip-rows", 2) == pytest.approx(BAKERY_FIT)


@settings(max_examples=15, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    notes=st.lists(st.text('ab ,;"\n\t|é', max_size=6).map("a{}b".format), min_size=6, max_size=6),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_whatever_the_csv_module_writes_is_read_back(cli, mode, notes, separator, quoting):
    file = io.StringIO()
    rows = [[x, note, 2 * x + 1] for x, note in enumerate(notes)]
    csv.writer(file, delimiter=separator, quoting=quoting).writerows([["x", "note", "y"], *rows])
    cli.fit(file.getvalue(), "--exclude", "note", "--save", "model.json", *mode)
    written = cli.predict(None, "--keep", "note", *mode)
    assert written["note"] == notes
    assert np.array(written["prediction"], float) == pytest.approx(2 * np.arange(6) + 1)


def test_total_can_be_a_level(cli):
    text = "cover,y\nPartial,1\nPartial,3\nTotal,7\n"
    assert "--categories" in cli.error(text)
    assert cli.fit(text, "--categories", "cover") == pytest.approx([5, 2])
