"""One pass of `partial_fit` beside other online learners: `python -m asv_benchmarks.progressive [WORD ...]`.

Each learner is at its defaults, with log loss. A batch of 100 is scored before it is learnt from; the *progressive*
loss and accuracy are the means of those scores, and the time covers both.
"""

import sys
import sysconfig
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import StandardScaler

import fastgd

from .benchmarks import datasets
from .benchmarks.second_environment import Elsewhere
from .compare import duration

BATCH = 100
PACKAGES = (
    "asyncio collections concurrent ctypes email html http importlib json logging multiprocessing unittest urllib xml"
)


def shuffled(X, y, most):
    order = np.random.default_rng(0).permutation(len(y))[:most]
    return X[order], y[order].astype(int)


def library_text():
    """Passages of eight lines from Python's standard library as TF-IDF, labelled by package."""
    passages, labels = [], []
    for label, package in enumerate(PACKAGES.split()):
        for path in sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py")):
            lines = [line for line in path.read_text().splitlines() if line.strip()]
            passages += [" ".join(lines[start : start + 8]) for start in range(0, len(lines), 8)]
            labels += [label] * (len(passages) - len(labels))
    return sparse.csr_array(TfidfVectorizer().fit_transform(passages)), np.array(labels)


def text_of_two_classes():
    X, labels = library_text()
    return X, labels % 2


STREAMS = {
    "flights": lambda: shuffled(*datasets.flights(late=True), 30_000),
    "dense, 400 columns": lambda: shuffled(*datasets.correlated(20_000, 400, "binary"), 20_000),
    "text, 2 classes": lambda: shuffled(*text_of_two_classes(), 20_000),
    "text, 14 classes": lambda: shuffled(*library_text(), 20_000),
}


def by_batches(model, X, y, scaler=None):
    """Each row's probabilities, from before its batch."""
    classes = np.unique(y)
    out = np.full((len(y), len(classes)), 1 / len(classes))
    for start in range(0, len(y), BATCH):
        part = slice(start, start + BATCH)
        rows = scaler.partial_fit(X[part]).transform(X[part]) if scaler else X[part]
        if start:
            out[part] = model.predict_proba(rows)
        model.partial_fit(rows, y[part], classes=classes)
    return out


def by_river(X, y):
    """Its mini-batch interface takes dense frames of two classes."""
    import pandas as pd
    from river import linear_model, preprocessing

    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    out = np.full((len(y), 2), 0.5)
    for start in range(0, len(y), BATCH):
        part = slice(start, start + BATCH)
        rows = pd.DataFrame(X[part])
        if start:
            out[part] = model.predict_proba_many(rows).sort_index(axis=1)
        model.learn_many(rows, pd.Series(y[part] == 1))
    return out


def vowpal_wabbit(values, columns, starts, y, batch):
    """Writing the rows as text is not timed."""
    import numpy as np
    from vowpalwabbit import Workspace

    k = int(y.max()) + 1
    rows = [
        "| " + " ".join(f"{j}:{x:.7g}" for j, x in zip(columns[first:last].tolist(), values[first:last].tolist()))
        for first, last in zip(starts[:-1], starts[1:])
    ]
    labels = (2 * y - 1 if k == 2 else y + 1).tolist()

    def run():
        kind = "--link logistic" if k == 2 else f"--oaa {k} --probabilities"
        model = Workspace(f"--quiet --loss_function logistic -b 22 {kind}")
        out = []
        for start in range(0, len(rows), batch):
            out += map(model.predict, rows[start : start + batch])
            for label, row in zip(labels[start : start + batch], rows[start : start + batch]):
                model.learn(f"{label} {row}")
        return [[1 - share, share] for share in out] if k == 2 else np.array(out).tolist()

    return run


def timed(function, *arguments):
    began = time.perf_counter()
    out = function(*arguments)
    return time.perf_counter() - began, out


def contenders(X, y):
    is_dense = not sparse.issparse(X)
    by_batches(fastgd.GDClassifier(), X[:2100], y[:2100])  # loads the kernels
    yield "fastgd", timed(by_batches, fastgd.GDClassifier(), X, y)
    theirs = SGDClassifier("log_loss", random_state=0)
    yield (
        "scaler + " * is_dense + "SGDClassifier",
        timed(by_batches, theirs, X, y, StandardScaler() if is_dense else None),
    )
    rows = sparse.csr_array(X)
    try:
        yield "Vowpal Wabbit", Elsewhere(vowpal_wabbit).best_seconds(rows.data, rows.indices, rows.indptr, y, BATCH)
        if is_dense:
            yield "scaler + river", timed(by_river, X, y)
    except ImportError as error:
        print(error, file=sys.stderr)


def main(words):
    warnings.simplefilter("ignore")
    print("| Stream | Learner | Progressive loss | Accuracy | Time |", "|---" * 5 + "|", sep="\n")
    for name, make in STREAMS.items():
        if words and not any(word in name for word in words):
            continue
        X, y = make()
        for learner, (seconds, shares) in contenders(X, y):
            shares = np.asarray(shares)
            loss = -np.log(shares[np.arange(len(y)), y].clip(1e-15)).mean()
            accuracy = (shares.argmax(axis=1) == y).mean()
            print(f"| {name} | {learner} | {loss:.4f} | {accuracy:.3f} | {duration(seconds)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
