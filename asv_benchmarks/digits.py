"""Correct digits of the worst coefficient on the NIST sets: `python -m asv_benchmarks.digits FOLDER`."""

import json
import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import LinearRegression

import fastgd


def digits(values, certified):
    return np.clip(-np.log10(np.abs(values / np.array(certified) - 1).max() + 1e-15), 0, 15)


def main(folder):
    print("| Set | fastgd | `LinearRegression` | `numpy.linalg.lstsq` |\n|---|---|---|---|")
    for name, about in json.loads(Path(folder, "certified.json").read_text()).items():
        table, first = np.loadtxt(Path(folder, about["csv"]), delimiter=",", skiprows=1), int(not about["intercept"])
        X, y = table[:, 1:] ** (np.arange(about["degree"]) + 1), table[:, 0]
        ours, theirs = fastgd.fit(X, y, fit_intercept=not first), LinearRegression(fit_intercept=not first).fit(X, y)
        fits = [np.append(ours.intercept, ours.coef)[first:], np.append(theirs.intercept_, theirs.coef_)[first:]]
        fits.append(np.linalg.lstsq(np.column_stack([np.ones(len(y)), X])[:, first:], y)[0])
        print(f"| {name} |", *(f"{digits(fit, about['coefficients']):.1f} |" for fit in fits))


if __name__ == "__main__":
    main(sys.argv[1])
