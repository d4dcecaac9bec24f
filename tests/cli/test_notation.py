"""Numbers and missing values, as files write them."""

import pytest

GERMAN = "x;y\n1.200;3,5\n2.400;5,5\n3.600;7,5\n"


def column(cells, separator=";"):
    """A file in which y is 0, 1, 2, ... beside these cells."""
    return f"x{separator}y\n" + "".join(f"{cell}{separator}{y}\n" for y, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "separator", "flags", "first", "step"),
    [
        (["3,5", "4", "4,5"], ";", [], 3.5, 0.5),
        (["3,5", "4", "4,5"], "\t", [], 3.5, 0.5),
        (['"3,5"', "4", '"4,5"'], ",", [], 3.5, 0.5),
        (["0,125", "1,125", "2,125"], ";", [], 0.125, 1),
        (["0.125", "1.125", "2.125"], ";", [], 0.125, 1),
        (["1.125", "2.125", "3.125"], ",", [], 1.125, 1),
        (["1.125", "2.125", "3.125"], ";", ["--decimal", "."], 1.125, 1),
        (["1.125", "2.125", "3.125"], ";", ["--thousands", "."], 1125, 1000),
        (["1,125", "2,125", "3,125"], ";", ["--decimal", ","], 1.125, 1),
        (["1,125", "2,125", "3,125"], ";", ["--thousands", ","], 1125, 1000),
        (["999,5", "1.000", "1.000,5"], ";", [], 999.5, 0.5),
        (["999.5", '"1,000"', '"1,000.5"'], ",", [], 999.5, 0.5),
        (["999,5", "1\xa0000", "1 000,5"], ";", [], 999.5, 0.5),
        (["999", "1'000", "1’001"], ";", [], 999, 1),
        (["99,999", "1,00,000", "1,00,001"], ";", [], 99999, 1),
        (["−1", "０．０", "+1e0"], ",", [], -1, 1),
    ],
)
def test_numbers_are_read_as_they_were_meant(cli, cells, separator, flags, first, step):
    assert cli.fit(column(cells, separator), *flags) == pytest.approx([1 / step, -first / step])


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (column(["16.885", "1.200", "950"]), [], "line 2: column 'x' has '16.885', in which '.' could mark"),
        (GERMAN, [], "pass --decimal . or --thousands ."),
        (GERMAN, ["--decimal", ","], "--thousands ."),
        (column(["950", '"1,200"', '"16,885"'], ","), [], "line 3: column 'x' has '1,200', in which ','"),
        (column(["1,200", "27,3", "5"]), ["--thousands", ","], "line 3: column 'x' has '27,3'"),
        (column(["1.200", "27.3", "5"]), ["--thousands", "."], "three digits"),
        (column(["1,5", "2,5", "3.5"]), [], "line 4: column 'x' has '3.5'"),
        (column(["1,5", "2,5", "3"]), ["--decimal", "."], "line 2: column 'x' has '1,5'"),
        (column(["1", "2", "3"]), ["--decimal", ",", "--thousands", ","], "cannot both"),
    ],
)
def test_doubtful_numbers_are_refused(cli, text, flags, message, mode):
    assert message in cli.error(text, *flags, *mode)


def test_a_mark_first_met_far_down_the_file(cli):
    whole_numbers = "x;y\n" + "".join(f"{x};{2 * x}\n" for x in range(400))
    assert cli.fit(whole_numbers + "0,5;1\n") == pytest.approx([2, 0], abs=1e-9)
    assert "line 402: column 'y' has '1.200'" in cli.error(whole_numbers + "600;1.200\n")


def test_a_model_remembers_how_its_numbers_were_written(cli, mode):
    cli.fit(GERMAN, "--decimal", ",", "--thousands", ".", "--save", "model.json", *mode)
    assert cli.predicted("x\n1.200\n", *mode) == pytest.approx([3.5])
    assert cli.predicted("x\n0,6\n1,2\n", *mode) == pytest.approx([1.501, 1.502])
    assert cli.predicted("x\n1.200\n", "--decimal", ".", *mode) == pytest.approx([1.502])
    assert cli.predicted("x\n1.200\n0.6\n", *mode) == pytest.approx([1.502, 1.501])  # 0.6 shows another notation


def test_a_model_of_plain_numbers_reads_other_notations(cli):
    cli.fit("x,y\n0.5,1\n1.5,3\n2,4\n", "--save", "model.json")
    assert cli.predicted("id;x\n1;3,5\n") == pytest.approx([7])
    assert "could mark decimals or thousands" in cli.predict_error("id;x\n1;1,200\n")


@pytest.mark.parametrize("mark", ["", "?", "NA", "n/a", "NaN", "NULL", "-", ".", "None", " NA "])
def test_marks_for_a_missing_number(cli, mark, mode):
    report = cli.report(column(["0", "1", mark, "3"], ","), "--missing", "drop", *mode)
    assert (report["n_rows"], report["n_dropped"], report["coef"]["x"]) == (3, 1, pytest.approx(1))


def test_na_replaces_the_defaults_and_is_remembered(cli, mode):
    text = column(["0", "-999", "2", "-999.0", "unknown", "5", ""], ",")
    flags = ["--missing", "drop", "--na", "-999", "unknown", *mode]
    assert cli.fit(text, "--save", "model.json", *flags) == pytest.approx([1, 0], abs=1e-9)
    assert "has 'NA'" in cli.error(text + "NA,7\n", *flags)
    assert cli.predict("x\n-999\n")["prediction"] == [""]
    assert "missing" in cli.stderr
    assert cli.predicted("x\n-999\n", "--na", "NA") == pytest.approx([-999])
