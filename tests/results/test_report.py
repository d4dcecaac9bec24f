"""What `print` and a notebook show."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support import BAKERY_X, BAKERY_Y, problem, run_python

import fastgd
from fastgd.results.report.layout import p_value, to_precision


def test_the_bakerys_report():
    result = fastgd.fit(pd.DataFrame(BAKERY_X, columns=["area", "distance"]), pd.Series(BAKERY_Y, name="turnover"))
    assert str(result).splitlines()[0] == "turnover = 65.3239 + 41.5135*area - 0.340883*distance"
    assert str(result.summary()).splitlines()[:6] == [
        "               coef  std_err      t  p_value    ci_low   ci_high",
        "area         41.513    6.256   6.64  2.9e-04    26.720    56.307",
        "distance   -0.34088  0.07814  -4.36   0.0033  -0.52566  -0.15611",
        "intercept     65.32    55.74   1.17   0.2795    -66.48    197.12",
        "",
        "10 rows; R² 0.9452; adjusted R² 0.9296; residual SD 24.42",
    ]


def test_digits_follow_the_error():
    cases = [(123456.7, 4321.0), (1.23456789012, 1e-12), (3.21e-9, 1e-9), (-1e-9, 0.5), (4.2e15, 1e14), (0.25, np.nan)]
    assert [to_precision(*case) for case in cases] == [
        "123457",
        "1.2345679",
        "3.210e-09",
        "0.0000",
        "4.2000e+15",
        "0.25",
    ]
    assert [p_value(value) for value in (0.0, 2e-16, 0.0009, 0.04999)] == ["<1e-16", "2.0e-16", "9.0e-04", "0.0500"]


def test_names_stay_text_in_a_notebook():
    X, y, _ = problem(40, 1)
    page = fastgd.fit(pd.DataFrame({"<b>": X[:, 0], "g": ["<i>", "x"] * 20}), y).summary()._repr_html_()
    assert "<b>" not in page and "<i>" not in page
    assert "&lt;b&gt;" in page and "Reference level: g[&lt;i&gt;]" in page


def test_a_changed_summary_shows_its_changes():
    summary = fastgd.fit(BAKERY_X, BAKERY_Y).summary()
    summary["coef"] *= 100
    assert "4151.348" in str(summary)
    summary["mine"] = 1
    assert "mine" in str(summary) and "mine" in summary._repr_html_()
    again = pickle.loads(pickle.dumps(summary))
    assert again.equals(summary) and again.attrs == summary.attrs


@pytest.mark.parametrize(("p", "targets"), [(500, 1), (2, 500)])
def test_a_large_model_prints_briefly(p, targets, rng):
    result = fastgd.fit(rng.standard_normal((600, p)), rng.standard_normal((600, targets)))
    assert result.summary().shape == (targets * (p + 1), 6)
    for text in str(result), str(result.summary()):
        assert len(text.splitlines()) < 55
        assert "more" in text


def test_a_report_needs_no_pandas():
    code = """
import sys, numpy as np, fastgd
from fastgd.results.report.table import tabulate
result = fastgd.fit(np.arange(9.0), np.arange(9.0) ** 2)
assert "std_err" in f"{result}{tabulate(result)}"
print("pandas" in sys.modules)
"""
    assert run_python(code) == "False"
