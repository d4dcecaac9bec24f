"""The command line on a large CSV file, timed as a whole process beside a script that checks nothing."""

import atexit
import functools
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
lazy import polars as pl

import fastgd

from .. import datasets
from ..workload import Workload

POLARS_FIT = """
import numpy as np, polars as pl
table = pl.read_csv("data.csv").select(pl.exclude("y"), pl.lit(1.0), "y").to_numpy()
products = table.T @ table
print(np.linalg.solve(products[:-1, :-1], products[:-1, -1]).tolist())
"""
POLARS_PREDICT = """
import json, polars as pl
*coef, intercept = json.load(open("parameters.json"))
prediction = pl.sum_horizontal(pl.nth(j) * value for j, value in enumerate(coef)) + intercept
pl.read_csv("data.csv").select(prediction=prediction).write_csv("predictions.csv")
"""


@functools.cache
def csv_file():
    """2M x 12 with six decimals, 228 MB; in a folder with the model that fits it."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    X, y = datasets.correlated(2_000_000, 11)
    X = pl.DataFrame(X.round(6), [f"x{j}" for j in range(X.shape[1])])
    y = y.round(6)
    X.with_columns(y=y).write_csv(folder / "data.csv", float_precision=6)
    model = fastgd.fit(X, y)
    model.save(folder / "model.json")
    (folder / "parameters.json").write_text(json.dumps([*model.coef, model.intercept]))
    return folder, X.to_numpy(), y


def python(folder, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=folder, check=True, stdout=subprocess.PIPE).stdout


def command_fit(folder, X, y):
    def run():
        report = json.loads(python(folder, "-m", "fastgd", "fit", "data.csv", "--json"))
        return [*report["coef"].values(), report["intercept"]]

    return run


def script_fit(folder, X, y):
    return lambda: json.loads(python(folder, "-c", POLARS_FIT))


def command_predict(folder, X, y):
    def run():
        python(folder, "-m", "fastgd", "predict", "model.json", "data.csv", "-o", "fastgd.csv")
        return folder / "fastgd.csv"

    return run


def script_predict(folder, X, y):
    def run():
        python(folder, "-c", POLARS_PREDICT)
        return folder / "predictions.csv"

    return run


def error_of_parameters(parameters, folder, X, y):
    return np.mean((X @ parameters[:-1] + parameters[-1] - y) ** 2) / 2


def error_of_predictions(path, folder, X, y):
    return np.mean((pl.read_csv(path)["prediction"].to_numpy() - y) ** 2) / 2


WORKLOADS = {
    "fastgd fit, CSV of 2M x 12": Workload(
        csv_file, command_fit, {"polars script": script_fit}, objective=error_of_parameters
    ),
    "fastgd predict, CSV of 2M x 12": Workload(
        csv_file, command_predict, {"polars script": script_predict}, objective=error_of_predictions
    ),
}
