"""Columns of text."""

import unicodedata

import pytest


def table(cells, values=None):
    """Each cell twice, with y a little above and below its value."""
    values = values or range(len(cells))
    return "g,y\n" + "".join(f'"{cell}",{y + noise}\n' for noise in (-0.5, 0.5) for cell, y in zip(cells, values))


@pytest.mark.parametrize(
    "cells",
    [
        ["10 kg", "20 kg", "30 kg"],
        ["10kg", "500g", "20kg"],
        ["$1,200", "$950", "$80"],
        ["45%", "12.5%", "3%"],
        ["1,000 km", "20 km", "300 km"],
        ["12 €", "3 €", "5 €"],
        ["USD 5", "USD 7", "USD 9"],
        ["2024-01-05", "2024-02-05", "2024-03-05"],
        ["9:30", "10:15", "11:00"],
    ],
)
@pytest.mark.parametrize("role", [[], ["--target", "g", "--alpha", 1]])
def test_amounts_and_dates_are_no_levels_unless_asked(cli, cells, role, mode):
    error = cli.error(table(cells), *role, *mode)
    assert f"line 2: column 'g' has {cells[0]!r}" in error
    assert "--categories" in error
    assert len(cli.report(table(cells), "--categories", "g", *mode)["coef"]) == 2


@pytest.mark.parametrize(
    "cells",
    [
        ["4th", "5th", "6th"],
        ["1 High", "2 Medium", "3 Low"],
        ["18-24", "25-34", "35+"],
        ["1A", "2A", "1B"],
        ["Web 2", "Web 3", "App"],
        ["4wd", "fwd", "None"],
    ],
)
def test_labels_with_digits_are_levels(cli, cells):
    assert len(cli.report(table(cells))["coef"]) == 2


def test_names_are_refused(cli, mode):
    text = "name,x,y\n" + "".join(f"person {k},{k},{2 * k}\n" for k in range(8))
    assert "like a name or an id; leave it out with --exclude" in cli.error(text, *mode)
    assert cli.fit(text, "--exclude", "name", *mode) == pytest.approx([2, 0], abs=1e-9)


def test_na_among_codes_is_asked_about(cli, mode):
    text = table(["EU", "NA", "AS"])
    error = cli.error(text, "--missing", "drop", *mode)
    assert all(words in error for words in ("line 3", "--na", "--categories"))
    assert cli.report(text, "--missing", "drop", "--na", "NA", *mode)["n_dropped"] == 2
    for flags in ["--categories", "g"], ["--na", "?"]:
        assert cli.report(text, *flags, "--save", "model.json", *mode)["coef"]["g[NA]"] == pytest.approx(-1)
        assert cli.predicted("g\nNA\n") == pytest.approx([1])


@pytest.mark.parametrize("cells", [["red", "NA", "blue"], ["M", "NA", "F"], ["YES", "NA", "NO"]])
def test_na_among_words_is_missing(cli, cells):
    assert cli.report(table(cells), "--missing", "drop")["n_dropped"] == 2


def test_spellings_of_a_level_are_one(cli, mode):
    composed = "Région sud"
    decomposed = unicodedata.normalize("NFD", composed)
    cells = ["north", "North", "North ", "NORTH", "North", composed, decomposed, "Région\xa0sud"]
    report = cli.report(table(cells, [1] * 5 + [4] * 3), "--save", "model.json", *mode)
    assert (report["coef"], report["intercept"]) == ({f"g[{composed}]": pytest.approx(3)}, pytest.approx(1))
    assert "note: in column 'g', read 'north' as 'North'" in cli.stderr
    assert cli.predicted(f"g,z\nNORTH ,0\n{decomposed.upper()},0\n", *mode) == pytest.approx([1, 4])
    assert "note: in column 'g', read 'NORTH ' as 'North'" in cli.stderr


def test_spellings_of_a_class_are_one(cli, mode):
    report = cli.report(table(["Spam", "ham", "spam", "Spam ", "ham", "Spam"]), "--target", "g", *mode)
    assert report["classes"] == ["Spam", "ham"]


@pytest.mark.parametrize("cells", [["AA", "Aa", "aa"], ["mOhm", "MOhm", "Ohm"]])
def test_other_differences_of_case_are_asked_about(cli, cells, mode):
    error = cli.error(table(cells), *mode)
    assert f"line 3: column 'g' has {cells[1]!r}" in error
    assert "--categories" in error
    cli.fit(table(cells), "--categories", "g", "--save", "model.json", *mode)
    assert cli.predicted("\n".join(["g", *cells]), *mode) == pytest.approx([0, 1, 2], abs=1e-9)


def test_predict_asks_about_other_differences_of_case(cli):
    cli.fit(table(["AA", "BB"]), "--save", "model.json")
    assert "line 2: column 'g' has 'Aa'" in cli.predict_error("g\nAa\n")
    cli.predict("g\nAa\n", "--categories", "g")
    assert "Aa" in cli.stderr


def test_categories_are_read_as_written(cli):
    cli.fit(table(["1.1", "1.10", "02", "3", "NA"]), "--categories", "g", "--save", "model.json")
    for level, expected in ("1.10", 1), ("02", 2), ("3.0", 3), ("NA", 4):
        assert cli.predicted(f"g\n{level}\n") == pytest.approx([expected])


def test_true_and_false_are_one_and_zero(cli, mode):
    text = table(["TRUE", "false", "True", "FALSE"], [5, 2, 5, 2])
    assert cli.report(text, "--save", "model.json", *mode)["coef"] == {"g": pytest.approx(3)}
    assert cli.predicted("g\ntrue\nFalse\n") == cli.predicted("g\n1\n0\n") == pytest.approx([5, 2])
    assert cli.report(table(["TRUE", "false", "True"]), "--target", "g", *mode)["classes"] == [False, True]
