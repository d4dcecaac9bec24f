"""Models that each release must go on opening. Run under a release, this writes their fixtures: `released.py FOLDER`.

The data is whole numbers in 32 rows, so that its moments, which a checkpoint is tied to, are the same on any processor.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import fastgd

_ROW = np.arange(32)
X = np.column_stack([_ROW % 5, (_ROW * 7) % 11, (_ROW * _ROW) % 13]).astype(float)
Y = X @ [1, -2, 0.5] + (_ROW * 5) % 7
COUNTS = (_ROW * 3) % 4 + X[:, 0]
BINARY = (_ROW * 11) % 7 + X[:, 0] > 4
FRAME = pd.DataFrame({"x": X[:, 1], "kind": np.array(["b", "a", "c 10", "c 9"])[(_ROW // 3) % 4], "on": X[:, 0] > 1})
FRAME["size"] = pd.Categorical(np.array([3, 1])[_ROW % 2], [3, 2, 1])
WIDE = np.sin(np.outer(_ROW + 1, np.arange(1, 201)) ** 1.1).round(1) * 10
_CUT_SHORT = {"loss": "log_loss", "alpha": 0.01, "tol": None, "max_iter": 2, "random_state": 0, "record_path": True}
_MID_EPOCH = _CUT_SHORT | {"max_iter": None, "max_steps": 45}
_RULE = {"learning_rate": 0.01, "momentum": 0.5, "decay": 0.2, "average": True}

FITS = {
    "least_squares": (X, Y, {}),
    "weighted": (X, Y, {"sample_weight": 1 + _ROW % 3, "fit_intercept": False}),
    "aliased": (X[:, [0, 1, 0]], Y, {}),
    "targets": (X, pd.DataFrame({"u": Y, "v": COUNTS}), {"loss": "huber"}),
    "frame": (FRAME.assign(x=FRAME["x"].mask(_ROW == 3)), pd.Series(Y, name="price"), {"missing": "drop"}),
    "frame_ridge": (FRAME, Y, {"alpha": 0.5}),
    "frame_no_intercept": (FRAME, Y, {"fit_intercept": False}),
    "poisson": (X, COUNTS, {"loss": "poisson"}),
    "logistic": (FRAME, np.where(BINARY, "yes", "no"), {"loss": "log_loss"}),
    "softmax": (X, _ROW % 3, {"loss": "log_loss", "alpha": 0.01, "l1_ratio": 0.5}),
    "direct": (X, Y, {"solver": "newton", "tol": None, "max_iter": 2}),
    "newton": (X, BINARY, _CUT_SHORT | {"solver": "newton"}),
    "lbfgs": (X, BINARY, _CUT_SHORT | {"solver": "lbfgs"}),
    "conjugate_gradient": (X, BINARY, _CUT_SHORT | {"solver": "gd"}),
    "steepest_descent": (X, BINARY, _CUT_SHORT | {"learning_rate": "line_search"}),
    "gradient_descent": (X, BINARY, _CUT_SHORT | _RULE),
    "sgd": (X, BINARY, _MID_EPOCH | _RULE | {"solver": "sgd"}),
    "svrg": (X, BINARY, _CUT_SHORT | {"solver": "sgd"}),
    "svrg_mid_epoch": (X, BINARY, _MID_EPOCH | {"solver": "sgd"}),
    "working_set": (WIDE, Y, {"alpha": 2.0, "l1_ratio": 1.0, "tol": None, "max_iter": 1}),
}
_DAYS = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(_ROW % 2, "D"))
GROUPS = {
    "groups": (X, Y, [pd.Series(_ROW % 2, name="shop"), pd.Series(_ROW < 30, name="early")], {}),
    "groups_logistic": (X, BINARY, np.array(["a", "b"])[_ROW % 2], {"loss": "log_loss", "alpha": 0.1}),
    "groups_by_tuple": (X, Y, pd.Series([("a", k % 2) for k in range(32)]), {}),
    "groups_by_interval": (X, Y, pd.cut(_DAYS, 2), {}),
}


def learnt_online():
    return fastgd.GDRegressor(loss="huber").partial_fit(X, Y).result_


def observed(name, model):
    """All that a user can see of a model, as JSON values."""
    if name in GROUPS:
        rows, _, keys, _ = GROUPS[name]
        summary = model.summary().astype({"rank": float})
        seen = {"predictions": model.predict(rows, keys), "coef": model.coef, "status": summary.pop("status")}
        seen |= {"summary": summary}
    else:
        rows, targets, options = FITS.get(name, (X, Y, {}))
        summary = model.summary()
        seen = {"predictions": model.predict(rows), "summary": summary, "names": summary.index.tolist()}
        seen |= {"history": model.history, "path": model.path, "huber_delta": model.huber_delta}
        seen |= {name: summary.attrs.get(name) for name in ("r_squared", "residual_sd", "n_rows")}
        if "tol" in options:
            resumed = fastgd.fit(rows, targets, resume=model, max_steps=40 if "max_steps" in options else 3)
            seen |= {"resumed": resumed.coef, "resumed_history": resumed.history, "resumed_path": resumed.path}
    return {name: np.asarray(values).tolist() for name, values in seen.items()}


def write_fixtures(folder):
    warnings.simplefilter("ignore")
    models = {name: fastgd.fit(rows, targets, **options) for name, (rows, targets, options) in FITS.items()}
    models |= {name: fastgd.fit_groups(*data, **options) for name, (*data, options) in GROUPS.items()}
    models["online"] = learnt_online()
    for name, model in models.items():
        model.save(folder / f"{name}.json")
    expected = {name: observed(name, model) for name, model in models.items()}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]))
