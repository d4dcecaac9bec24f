import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from support import BAKERY_FIT, BAKERY_X, BAKERY_Y, run_python

import fastgd
from fastgd.cli import main

ROWS = [f"{area:g},{distance:g},{turnover:g}" for (area, distance), turnover in zip(BAKERY_X, BAKERY_Y)]
CLEAN = "\n".join(["area,distance,turnover", *ROWS]) + "\n"
NUMBERED = [f"{k},{row}" for k, row in enumerate(ROWS, 1)]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, text=None, encoding="utf-8"):
        if text is not None:
            (tmp_path / "data.csv").write_bytes(text.encode(encoding))
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run


def fitted(outcome):
    assert outcome[0] == 0, outcome[2]
    report = json.loads(outcome[1])
    return [*report["coef"].values(), report["intercept"]]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        "Bakeries, spring 2024\n\n" + CLEAN,
        "Bakeries,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("area", "面積").replace("distance", '"Straße, m"'),
        CLEAN.replace("area,distance", "2023,2024"),
        "\n".join(ROWS),
        "\n".join(["A title", *ROWS]),
        "\n".join([",area,distance,turnover", *NUMBERED]),
        "\n".join(["ID,area,distance,turnover", *NUMBERED]),
        "\n".join(["area,distance,turnover", *NUMBERED]),
    ],
)
@pytest.mark.parametrize("flags", [[], ["--chunk-rows", 7]])
def test_files_as_people_save_them(run, text, flags):
    assert fitted(run("fit", "data.csv", "--json", *flags, text=text)) == pytest.approx(BAKERY_FIT, rel=1e-10)


@pytest.mark.parametrize(
    ("text", "encoding", "flags"),
    [
        (CLEAN.replace(",", ",0;"), "utf-8", ["--decimal", ","]),
        (CLEAN.replace("area", "área"), "cp1252", ["--encoding", "cp1252"]),
        (CLEAN, "utf-16", ["--encoding", "utf-16"]),
        (CLEAN + "?,1,2\n", "utf-8", ["--missing", "drop"]),
    ],
)
def test_an_error_names_the_flag_that_reads_the_file(run, text, encoding, flags):
    code, _, error = run("fit", "data.csv", text=text, encoding=encoding)
    assert (code, error.count("\n")) == (1, 1)
    assert flags[0] in error
    assert fitted(run("fit", "data.csv", "--json", *flags)) == pytest.approx(BAKERY_FIT)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", [], "no rows"),
        ("a,b\n", [], "no rows"),
        (CLEAN + "1,2,3,4\n", [], "line 12"),
        (CLEAN.replace("366", "3x6"), [], "'3x6'"),
        (CLEAN.replace("469", "4x9"), [], "'4x9'"),
        ("\n".join(ROWS).replace("469", "4x9"), [], "--header"),
        (CLEAN + "Total,1560,3318\n", [], "totals"),
        (CLEAN.replace("distance", "area"), [], "more than one column"),
        (CLEAN, ["--target", "profit"], "no column 'profit'"),
        (CLEAN, ["--learning-rate", "1"], "largest stable rate"),
        (CLEAN, ["--save", "data.csv"], "overwritten"),
    ],
)
def test_errors_are_one_line(run, text, flags, message):
    code, out, error = run("fit", "data.csv", *flags, text=text)
    assert (code, out, error.count("\n")) == (1, "", 1)
    assert message in error


def test_parquet_options_and_a_plot(run, tmp_path):
    pd.read_csv(io.StringIO(CLEAN)).set_axis(list("abcdefghij")).to_parquet(tmp_path / "data.parquet")
    assert fitted(run("fit", "data.parquet", "--json", "--target", "TURNOVER", "--plot", "fit.png")) == pytest.approx(
        BAKERY_FIT
    )
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
    expected = fastgd.fit(BAKERY_X[:, 0], BAKERY_Y, alpha=2, fit_intercept=False, sample_weight=BAKERY_X[:, 1])
    flags = "--features area --weights distance --alpha 2 --no-fit-intercept --json"
    assert fitted(run("fit", "data.parquet", *flags.split())) == pytest.approx([*expected.coef, 0])


@pytest.mark.parametrize("flags", [[], ["--chunk-rows", 30]])
def test_classify_save_and_predict(run, rng, tmp_path, flags):
    frame = pd.DataFrame({"x": rng.random(100), "kind": np.sort(rng.choice(["None", "b", "c"], 100))})
    frame["label"] = np.where(frame["x"] + 0.3 * rng.standard_normal(100) > 0.5, "=1+1", "plain")
    assert (
        "log-odds(label is plain)"
        in run("fit", "data.csv", "--save", "model.json", *flags, text=frame.to_csv(index=False))[1]
    )
    assert (
        run(
            "predict",
            "model.json",
            "data.csv",
            "-o",
            "out.csv",
            *flags,
            text=frame[["kind", "x"]].to_csv().replace("kind", "KIND"),
        )[0]
        == 0
    )
    written = (tmp_path / "out.csv").read_text()
    expected = fastgd.fit(frame[["x", "kind"]], frame["label"], loss="log_loss").predict_proba(frame)
    assert pd.read_csv("out.csv").iloc[:, 1:].to_numpy() == pytest.approx(expected)
    assert {row[0] for row in csv.reader(io.StringIO(written))} == {"prediction", "'=1+1", "plain"}
    assert (
        run("predict", "model.json", "data.csv", "-o", "out.csv", *flags, text=frame.to_csv() + "100,oops,b,plain\n")[0]
        == 1
    )
    assert (tmp_path / "out.csv").read_text() == written


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        (
            "winequality-red.csv",
            ["--features", "alcohol", "volatile acidity"],
            [0.3138125157, -1.383635712, 3.095471273],
        ),
        ("Advertising.csv", [], [0.04576464546, 0.1885300169, -0.001037493042, 2.938889369]),
        (
            "Auto.csv",
            ["--target", "mpg", "--features", "horsepower", "--missing", "drop"],
            [-0.1578447334, 39.93586102],
        ),
    ],
)
def test_real_files(run, outside, name, flags, expected):
    assert fitted(run("fit", outside / "csv" / name, "--json", *flags)) == pytest.approx(expected, rel=1e-9)


@pytest.mark.filterwarnings("default::fastgd.ConvergenceWarning")
def test_iris_without_a_header(run, outside):
    report = json.loads(run("fit", outside / "csv/iris.data", "--json")[1])
    assert (report["n_rows"], len(report["classes"]), len(report["coef"])) == (150, 3, 4)


def test_demo(run, tmp_path):
    code, out, _ = run("demo", "--plot", "pictures")
    assert code == 0
    assert all(
        text in out for text in ("141 of 150", "146 of 150", "45.0738", "41.5135", "5.368e-05", "( 0.6000, -0.4000)")
    )
    assert len(list(tmp_path.glob("pictures/*.png"))) == 5


def test_a_missing_extra_is_one_line(tmp_path):
    code = (
        "import sys; sys.modules['matplotlib'] = None; sys.stderr = sys.stdout; from fastgd.cli import main; "
        "main(['demo', '--plot', 'x'])"
    )
    assert (
        run_python(code, cwd=tmp_path)
        == "fastgd: error: this needs matplotlib: run 'pip install matplotlib', or install fastgd's [plot] extra"
    )


def test_levels_are_read_as_text_whatever_the_other_rows_hold(run):
    training = "x,c,y\n" + "".join(
        f"{x},{level},{x + 10 * k}\n" for k, level in enumerate(["1.1", "1.10", "02", "3", "NA"]) for x in (1, 2)
    )
    assert run("fit", "data.csv", "--categories", "c", "--save", "model.json", text=training)[0] == 0
    for level, expected in ("1.10", 10), ("02", 20), ("3.0", 30), ("NA", 40):
        assert float(run("predict", "model.json", "data.csv", text=f"x,c\n0,{level}\n")[1].split()[1]) == pytest.approx(
            expected
        )


def test_spaces_that_begin_far_down_the_file(run):
    late = CLEAN + "\n".join(ROWS * 200) + "\n 8, 100, 350\n 7, NA, 300\n  \n"
    padded, plain = (
        fitted(run("fit", "data.csv", "--json", "--missing", "drop", text=text))
        for text in (late, late.replace(" ", ""))
    )
    assert padded == plain
