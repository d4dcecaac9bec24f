"""What `fit`, `predict` and `demo` take and give."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from support import BAKERY_FIT, BAKERY_X, BAKERY_Y, run_python

import fastgd


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "profit"], "no column 'profit'"),
        (["--exclude", "profit"], "no column 'profit'"),
        (["--exclude", "area", "--features", "area"], "--exclude and in another flag"),
        (["--exclude", "area", "distance"], "no column besides the target"),
        (["--features", "turnover"], "both the target and a feature"),
        (["--learning-rate", "1"], "or --learning-rate auto"),
        (["--save", "data.csv"], "overwritten"),
        (["--save", "nowhere/model.json"], "a folder that exists"),
    ],
)
def test_bad_flags(cli, bakery, flags, message):
    assert message in cli.error(bakery, *flags)


def test_choosing_columns(cli, bakery):
    for flags, features, target in (
        (["--exclude", "DISTANCE"], ["area"], "turnover"),
        (["--exclude", "3"], ["area"], "distance"),
        (["--target", "area"], ["distance", "turnover"], "area"),
        (["--features", "2", "--features", "1"], ["distance", "area"], "turnover"),
    ):
        report = cli.report(bakery, *flags)
        assert (list(report["coef"]), report["target"]) == (features, target)


def test_json_carries_the_summary(cli, bakery, mode):
    report = cli.report(bakery, *mode)
    expected = sm.OLS(BAKERY_Y, sm.add_constant(BAKERY_X, prepend=False)).fit()
    low, high = expected.conf_int().T
    columns = {"std_err": expected.bse, "t": expected.tvalues, "p_value": expected.pvalues}
    for name, values in (columns | {"ci_low": low, "ci_high": high}).items():
        assert report[name] == pytest.approx(dict(zip(["area", "distance", "intercept"], values)))
    assert report["r_squared"] == pytest.approx(expected.rsquared)


def test_options_and_a_plot(cli, bakery, mode):
    assert cli.fit(bakery, "--plot", "fit.png", *mode) == pytest.approx(BAKERY_FIT)
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")
    expected = fastgd.fit(BAKERY_X[:, 0], BAKERY_Y, alpha=2, fit_intercept=False, sample_weight=BAKERY_X[:, 1])
    flags = ["--weights", "distance", "--alpha", 2, "--no-fit-intercept"]
    assert cli.fit(bakery, *flags, *mode) == pytest.approx([*expected.coef, 0])


def test_a_file_too_large_for_memory_is_streamed(cli, bakery, monkeypatch):
    for share_of_memory, is_streamed in (1 / 20, False), (1 / 10, True):
        monkeypatch.setattr("fastgd.cli.files.table.memory_limit", lambda share=share_of_memory: len(bakery) / share)
        assert cli.fit(bakery, "--progress") == pytest.approx(BAKERY_FIT)
        assert ("pass 1" in cli.stderr) == is_streamed


@pytest.mark.parametrize("flags", [[], ["--chunk-rows", 30]])
def test_classify_save_and_predict(cli, rng, flags):
    frame = pd.DataFrame({"x": rng.random(100), "kind": np.sort(rng.choice(["None", "b", "c"], 100))})
    frame["label"] = np.where(frame["x"] + 0.3 * rng.standard_normal(100) > 0.5, "=1+1", "plain")
    printed = cli.output("fit", "data.csv", "--save", "model.json", *flags, text=frame.to_csv(index=False))
    assert "log-odds(label is plain)" in printed
    command = ["predict", "model.json", "data.csv", "-o", "out.csv", *flags]
    cli.output(*command, text=frame[["kind", "x"]].to_csv().replace("kind", "KIND"))
    written = pd.read_csv("out.csv")
    expected = fastgd.fit(frame[["x", "kind"]], frame["label"], loss="log_loss").predict_proba(frame)
    assert written.iloc[:, 1:].to_numpy() == pytest.approx(expected)
    assert written["prediction"].tolist() == np.where(expected[:, 0] > 0.5, "'=1+1", "plain").tolist()
    assert cli(*command, text=frame.to_csv() + "100,oops,b,plain\n")[0] == 1
    assert pd.read_csv("out.csv").equals(written)


@pytest.mark.parametrize("flags", [["--loss", "log_loss"], ["--categories", "y"]])
def test_a_class_named_minus_one_is_a_number(cli, flags):
    cli.fit("x,y\n0,-1\n1,-1\n2,1\n3,-1\n4,1\n5,1\n", "--save", "model.json", *flags)
    written = cli.predict("x\n0\n5\n")
    assert list(written) == ["prediction", "probability_-1", "probability_1"]
    assert written["prediction"] == ["-1", "1"]


def test_keep_copies_cells_as_text(cli, mode):
    cli.fit("x,y\n0,1\n1,3\n2,5\n", "--save", "model.json")
    text = "id;=note;x\n007;=SUM(A1);1,50\n008;-3,5;-2\n\n009;@home;NA\n010;-2+3;0\n"
    written = cli.predict(text, "--keep", "ID", "=note", "x", *mode)
    assert "missing" in cli.stderr
    predictions = written.pop("prediction")
    assert written == {
        "id": ["007", "008", "009", "010"],
        "'=note": ["'=SUM(A1)", "-3,5", "'@home", "'-2+3"],
        "x": ["1,50", "-2", "NA", "0"],
    }
    assert [float(cell or "nan") for cell in predictions] == pytest.approx([4, -3, np.nan, 1], nan_ok=True)
    assert "two columns" in cli.predict_error("prediction,x\n1,2\n", "--keep", "prediction")


def test_predict_with_a_model_fitted_to_an_array(cli):
    fastgd.fit(BAKERY_X, BAKERY_Y).save("model.json")
    expected = [np.dot(BAKERY_FIT, [10, 110, 1])]
    assert cli.predicted("10,110\n") == pytest.approx(expected)
    assert cli.predicted("shop,a,b\nIsebashi,10,110\n", "--keep", "shop") == pytest.approx(expected)


def test_output_is_utf8_whatever_the_console(cli):
    cli.fit("x,y\n0,猫\n1,猫\n2,é\n3,猫\n4,é\n5,é\n", "--save", "model.json")
    environment = os.environ | {"PYTHONIOENCODING": "ascii", "PYTHONPATH": str(Path(fastgd.__file__).parents[1])}
    for arguments, expected in (["fit", "--help"], "²"), (["predict", "model.json", "-"], "\n猫,"):
        command = [sys.executable, "-m", "fastgd", *arguments]
        done = subprocess.run(command, input=b"x\n0\n", capture_output=True, env=environment, check=True)
        assert expected in done.stdout.decode()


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
def test_real_files(cli, outside, name, flags, expected):
    assert cli.fit(None, *flags, file=outside / "csv" / name) == pytest.approx(expected, rel=1e-9)


@pytest.mark.filterwarnings("default::fastgd.ConvergenceWarning")
def test_iris_without_a_header(cli, outside):
    report = cli.report(None, file=outside / "csv/iris.data")
    assert (report["n_rows"], len(report["classes"]), len(report["coef"])) == (150, 3, 4)


def test_demo(cli):
    printed = cli.output("demo", "--plot", "pictures")
    for text in "141 of 150", "146 of 150", "45.0738", "41.5135", "5.368e-05", "( 0.6000, -0.4000)":
        assert text in printed
    assert len(list(Path("pictures").glob("*.png"))) == 6


def test_a_missing_extra_is_one_line(tmp_path):
    code = (
        "import sys; sys.modules['matplotlib'] = None; sys.stderr = sys.stdout; from fastgd.cli import main; "
        "main(['demo', '--plot', 'x'])"
    )
    assert (
        run_python(code, cwd=tmp_path)
        == "fastgd: error: this needs matplotlib: run 'pip install matplotlib', or install fastgd's [plot] extra"
    )


def test_a_streams_warnings_are_cut_short(cli):
    cli.fit("x,y\n0,1\n1,3\n2,5\n", "--save", "model.json")
    assert len(cli.predict("x\n" + "1\nNA\n" * 8, "--chunk-rows", 2)["prediction"]) == 16
    first, *_, last = lines = cli.stderr.splitlines()
    assert len(lines) == 6
    assert "lines 2 to 3: " in first
    assert "3 more warnings" in last


def test_compile_leaves_a_new_process_nothing_to_compile(cli):
    assert cli.output("compile", "--loss", "squared_error", "--layout", "array").startswith("squared_error, array: ")
    code = """
import numpy as np, fastgd
from numba.core import event
X = np.random.default_rng(0).random((30_000, 7))
with event.install_recorder("numba:compile") as compiled:
    for rows in X, X[:50]:
        for penalty in {}, {"alpha": 1e-3, "l1_ratio": 0.5}:
            fastgd.fit(rows, rows.sum(axis=1) ** 2, **penalty).predict(rows)
print(*(event.data["dispatcher"].__name__ for _, event in compiled.buffer if event.is_start))
"""
    assert run_python(code) == ""
