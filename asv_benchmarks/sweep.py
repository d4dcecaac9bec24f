"""Time every interface beside scikit-learn or statsmodels on many shapes: `python -m asv_benchmarks.sweep [WORD ...]`.

Rows come worst ratio first. Peers run at their defaults. One that is quicker but ends above fastgd's objective is
timed again, with as many iterations as it needs to match it.
"""

import contextlib
import io
import sys
import tempfile
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import clone
from sklearn import linear_model as sk
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastgd
from fastgd.cli import main as command_line

from .benchmarks.datasets import correlated, flights_frame, grouped, skewed_sparse
from .benchmarks.timing import best_seconds
from .benchmarks.workload import Pair, objective_of
from .compare import NEAR_ENOUGH, duration
from .sweep_jobs import job_cases

SHAPES = [(20, 1), (20, 3), (300, 7), (3000, 2), (3000, 33), (30_000, 17), (30_000, 130), (300_000, 1), (300_000, 33)]
SHAPES += [(6000, 600), (6000, 3000), (1_000_000, 3), (10_000_000, 3), (200, 3000), (1500, 6000)]
VARIED = (100_000, 33)
CLOSE = 1.3  # a ratio under which a busy moment could decide it, so both sides are timed again in turn
PATIENCE = 3  # times fastgd's time, after which a peer is given up on


def models(n):
    """For each: the kind of target, fastgd's options, and the peer."""
    return {
        "least squares": ("linear", {}, sk.LinearRegression()),
        "ridge": ("linear", {"alpha": 0.01}, sk.Ridge(0.01 * n)),
        "lasso": ("linear", {"alpha": 0.03, "l1_ratio": 1}, sk.Lasso(0.03)),
        "logistic": ("binary", {"loss": "log_loss", "alpha": 1e-3}, sk.LogisticRegression(alpha=1e-3 * n)),
        "poisson": ("counts", {"loss": "poisson", "alpha": 1e-3}, sk.PoissonRegressor(alpha=1e-3)),
        "huber": ("linear", {"loss": "huber", "alpha": 1e-3}, sk.HuberRegressor()),
        "sgd": ("linear", {"solver": "sgd", "alpha": 1e-4, "random_state": 0}, sk.SGDRegressor(random_state=0)),
    }


def pair(model, X, y, **weights):
    _, options, peer = models(X.shape[0])[model]
    is_shared = model != "huber" and y.ndim == 1  # HuberRegressor minimises something else
    objective = (
        partial(objective_of, X=X.to_numpy() if hasattr(X, "to_numpy") else X, y=y, **options, **weights)
        if is_shared
        else None
    )
    return Pair(partial(fastgd.fit, X, y, **options, **weights), partial(peer.fit, X, y, **weights), objective)


def fit_cases():
    for n, p in SHAPES:
        for model, (target, _, _) in models(n).items():
            if n * p * (min(n, p) if model == "least squares" else 1) < (
                1e10 if model == "least squares" else 5e6 if model == "huber" else 1e9
            ):
                yield f"{model}, {n} x {p}", lambda a=(n, p, target), m=model: pair(m, *correlated(*a))
    forms = {
        "float32": lambda X: X.astype(np.float32),
        "F order": np.asfortranarray,
        "frame": pd.DataFrame,
        "integers": lambda X: (100 * X).astype(int),
        "ill-conditioned": lambda X: X[:, :1] + 1e-5 * X,
        "duplicate column": lambda X: np.column_stack([X, X[:, 0]]),
        "sparse": lambda X: sparse.csr_array(X * (X > 1)),
    }
    for model in ("least squares", "ridge", "logistic", "sgd"):
        data = partial(correlated, *VARIED, models(1)[model][0])
        for name, form in forms.items():
            yield f"{model}, {name}", lambda m=model, d=data, f=form: pair(m, f(d()[0]), d()[1])
        yield f"{model}, weights", lambda m=model, d=data: pair(m, *d(), sample_weight=np.linspace(0.1, 2, VARIED[0]))
    yield "ridge, 8 targets", lambda: pair("ridge", correlated(*VARIED)[0], correlated(VARIED[0], 8, seed=1)[0])
    for k, shape in (3, (150, 4)), (3, VARIED), (20, (2000, 64)), (20, VARIED), (20, (6000, 600)):
        yield (
            f"softmax, {k} classes, {shape}",
            lambda k=k, s=shape: pair("logistic", *correlated(*s, "classes", classes=k)),
        )
    for model in ("ridge", "lasso", "logistic"):
        yield f"{model}, sparse 50000 x 20000", partial(sparse_case, model)


def sparse_case(model):
    X, y = skewed_sparse(50_000, 20_000)
    return pair(model, X, y > 0 if model == "logistic" else 10 * y)


def estimators(method, n, p, form=np.asarray, target="linear"):
    X, y = correlated(n, p, target)
    X, is_linear = form(X), target == "linear"
    both = (
        (fastgd.GDRegressor(), sk.SGDRegressor())
        if is_linear
        else (fastgd.GDClassifier(), sk.SGDClassifier("log_loss"))
    )
    if method == "partial_fit":
        return Pair(*(partial(model.partial_fit, X, y, **({} if is_linear else {"classes": [0, 1]})) for model in both))
    if method == "fit":
        objective = partial(objective_of, X=np.asarray(X), y=y, loss=both[0].loss, alpha=both[0].alpha)
        return Pair(*(partial(model.fit, X, y) for model in both), objective)
    training = correlated(200, p, target)
    return Pair(*(partial(getattr(model.fit(form(training[0]), training[1]), method), X) for model in both))


def text_columns(method, n):
    X, y = (part[:n] for part in flights_frame())
    encoder = make_column_transformer(
        (OneHotEncoder(drop="first"), ["carrier", "origin"]), remainder="passthrough", sparse_threshold=0
    )
    both = fastgd.GDRegressor(), make_pipeline(encoder, sk.LinearRegression())
    return Pair(*(partial(getattr(model.fit(X, y), method), *((X, y) if method == "fit" else (X,))) for model in both))


def groups(n_groups):
    """The peer's time is that of a hundred groups, repeated."""
    X, y, keys = grouped(n_groups=n_groups)
    parts = [(X[keys == key], y[keys == key]) for key in np.unique(keys)[:100]]
    return Pair(
        partial(fastgd.fit_groups, X, y, keys),
        lambda: [sk.LinearRegression().fit(*part) for part in parts],
        repeats=len(np.unique(keys)) / len(parts),
    )


def stream(rows):
    X, y = correlated(200_000, 17)
    chunks = [(X[i : i + rows], y[i : i + rows]) for i in range(0, len(y), rows)]
    return Pair(
        partial(fastgd.fit_stream, chunks),
        lambda: [model.partial_fit(*chunk) for model in [sk.SGDRegressor()] for chunk in chunks],
    )


def from_file(folder):
    X, y = flights_frame()
    X.select_dtypes("number").assign(y=y).to_csv(path := f"{folder}/flights.csv", index=False)

    def ours():
        with contextlib.redirect_stdout(io.StringIO()):
            command_line(["fit", path])

    return Pair(ours, lambda: sk.LinearRegression().fit((table := pd.read_csv(path)).iloc[:, :-1], table["y"]))


def interface_cases(folder):
    for n, p in (1, 7), (300, 7), (30_000, 17), (300_000, 33), (3000, 3000):
        for name, form in ("array", np.asarray), ("frame", pd.DataFrame):
            for target, methods in (
                ("linear", ("fit", "predict", "partial_fit")),
                ("binary", ("fit", "predict_proba", "partial_fit")),
            ):
                for method in methods[n == 1 :] if p < 3000 or name == "array" else ():
                    yield (
                        f"estimator {method}, {target}, {name} {n} x {p}",
                        partial(estimators, method, n, p, form, target),
                    )
    for n in 500, 300_000:
        for method in "fit", "predict":
            yield f"text columns {method}, {n} rows", partial(text_columns, method, n)
    yield from ((f"{count} groups of 1M rows", partial(groups, count)) for count in (10, 1000, 100_000, 1_000_000))
    yield from ((f"stream, chunks of {rows}", partial(stream, rows)) for rows in (100, 20_000))
    yield "command line, flights", partial(from_file, folder)


def ratio_at_same_objective(pair, goal, seconds):
    """With the peer's stopping test off, and a quarter more iterations each time."""
    fit = pair.theirs
    peer, iterations = clone(fit.func.__self__), int(np.max(fit.func.__self__.n_iter_))
    peer.set_params(tol=None if type(peer).__name__.startswith("SGD") else 0.0)
    while True:
        iterations += 1 + iterations // 4
        taken, fitted = best_seconds(partial(peer.set_params(max_iter=iterations).fit, *fit.args, **fit.keywords), 0.05)
        if pair.objective(fitted) <= goal:
            return f"{taken / seconds:.2f}"
        if taken > PATIENCE * seconds or np.max(fitted.n_iter_) < iterations:
            return f"over {taken / seconds:.1f}"


def measure(name, pair):
    """The ratio, and a row of the table."""
    (seconds, ours), (peer, theirs) = best_seconds(pair.ours, 0.05), best_seconds(pair.theirs, 0.05)
    for _ in range(2 if peer * pair.repeats < CLOSE * seconds and seconds < 0.3 else 0):
        seconds, peer = min(seconds, best_seconds(pair.ours, 0.2)[0]), min(peer, best_seconds(pair.theirs, 0.2)[0])
    ratio, objectives = peer * pair.repeats / seconds, ["", "", ""]
    if pair.objective:
        reached, theirs = pair.objective(ours), pair.objective(theirs)
        goal = reached * (1 + NEAR_ENOUGH)
        can_go_on = hasattr(getattr(getattr(pair.theirs, "func", None), "__self__", None), "n_iter_")
        matched = ratio_at_same_objective(pair, goal, seconds) if ratio < 1 and theirs > goal and can_go_on else ""
        objectives = [f"{reached:.6g}", f"{theirs:.6g}", matched]
    cells = name, duration(seconds), objectives[0], duration(peer * pair.repeats), objectives[1], f"{ratio:.2f}"
    return ratio, f"| {' | '.join([*cells, objectives[2]])} |"


def main(words):
    warnings.simplefilter("ignore")  # a peer that stops short shows in its objective
    warnings.simplefilter("always", fastgd.ConvergenceWarning)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, build in (*fit_cases(), *interface_cases(folder), *job_cases()):
            if not words or any(word in name for word in words):
                rows.append(measure(name, build()))
                print(rows[-1][1], file=sys.stderr, flush=True)
    print(
        "| Call | fastgd | Objective | Peer | Objective | Ratio | At the same objective |",
        "|---" * 7 + "|",
        sep="\n",
    )
    print(*(row for _, row in sorted(rows)), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
