import csv
import io
import json
from pathlib import Path

import pytest
from support import BAKERY_X, BAKERY_Y

from fastgd.cli import main


class Command:
    """`fastgd`, run in an empty folder. A `text` is first written to data.csv."""

    def __init__(self, capsys):
        self._capsys = capsys
        self.stderr = ""

    def __call__(self, *arguments, text=None):
        if text is not None:
            Path("data.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        code = main([str(argument) for argument in arguments])
        out, self.stderr = self._capsys.readouterr()
        return code, out

    def output(self, *arguments, text=None):
        code, out = self(*arguments, text=text)
        assert code == 0, self.stderr
        return out

    def report(self, text, *flags, file="data.csv"):
        return json.loads(self.output("fit", file, "--json", *flags, text=text))

    def fit(self, text, *flags, file="data.csv"):
        """The coefficients, then the intercept."""
        report = self.report(text, *flags, file=file)
        return [*report["coef"].values(), report["intercept"]]

    def predict(self, text, *flags, file="data.csv"):
        """What model.json gives: each column's cells, by name."""
        rows = csv.reader(io.StringIO(self.output("predict", "model.json", file, *flags, text=text)))
        return {name: cells for name, *cells in zip(*rows)}

    def predicted(self, text, *flags, file="data.csv"):
        return [float(cell) for cell in self.predict(text, *flags, file=file)["prediction"]]

    def error(self, text, *flags, command=("fit", "data.csv")):
        code, out = self(*command, *flags, text=text)
        assert (code, out) == (1, "")
        *notes, error = self.stderr.splitlines()
        assert all(line.startswith("fastgd: note: ") for line in notes)
        assert error.startswith("fastgd: error: ")
        return error

    def predict_error(self, text, *flags):
        return self.error(text, *flags, command=("predict", "model.json", "data.csv"))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture
def bakery():
    rows = (f"{area:g},{distance:g},{turnover:g}\n" for (area, distance), turnover in zip(BAKERY_X, BAKERY_Y))
    return "area,distance,turnover\n" + "".join(rows)


@pytest.fixture(params=["whole", "streamed"])
def mode(request, monkeypatch):
    """Flags for each way of reading. Streamed blocks are a line or two, so that every row is near an edge."""
    if request.param == "whole":
        return []
    monkeypatch.setattr("fastgd.cli.files.delimited.BLOCK_BYTES", 20)
    return ["--chunk-rows", 2]
