"""Sparse rows that leave most columns empty."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support import assert_same, problem

import fastgd

P = 50_000
COLUMNS = np.array([3, 700, 701, 20_000, P - 1])


def hashed(X, p=P):
    compact = sparse.csr_array(X)
    return sparse.csr_array((compact.data, COLUMNS[compact.indices], compact.indptr), (len(X), p))


def spread(values, fill=0.0):
    out = np.full(P, fill)
    out[COLUMNS] = values
    return out


@pytest.mark.parametrize(
    "method",
    [{}, {"solver": "lbfgs"}, {"solver": "sgd"}, {"learning_rate": 0.01, "batch_size": 4, "momentum": 0.5}],
)
def test_the_fit_is_that_of_the_occupied_columns_and_resumes(method):
    X, y, loss = problem(100, 5, "binary")
    options = method | loss | {"alpha": 0.01, "tol": None, "random_state": 0}
    factors = np.arange(5.0)
    compact = fastgd.fit(
        sparse.csr_array(X), y, max_iter=4, penalty_factor=factors, validation=(X[:9], y[:9]), **options
    )
    seen = []
    more = {"max_iter": 2, "validation": (hashed(X[:9]), y[:9]), "callback": seen.append}
    first = fastgd.fit(hashed(X), y, penalty_factor=spread(factors, 1.0), **more, **options)
    result = fastgd.fit(hashed(X), y, resume=first, **more)
    assert_allclose(result.coef, spread(compact.coef), atol=1e-12)
    assert_allclose(result.history, compact.history)
    assert_allclose(result.predict_proba(hashed(X)), compact.predict_proba(X))
    assert [so_far.coef.shape for so_far in seen] == [(P,)] * 4


def test_an_empty_column_still_obeys_its_start_and_bounds():
    X, y, _ = problem(100, 5)
    start, lower = np.zeros(P), np.full(P, -np.inf)
    start[10], lower[11] = 1.0, 0.5
    options = {
        "alpha": 0.5,
        "learning_rate": 0.1,
        "max_iter": 2,
        "tol": None,
        "coef_init": start,
        "bounds": (lower, None),
    }
    result = fastgd.fit(hashed(X), y, **options)
    assert_allclose(result.coef[10:12], [0.95**2, 0.5])
    assert_same(result, fastgd.fit(hashed(X), y, record_path=True, **options))  # a path covers every column


def test_messages_name_the_users_columns():
    X, y, _ = problem(100, 5)
    with pytest.raises(fastgd.DivergenceError) as caught:
        fastgd.fit(hashed(X), y, learning_rate=50.0)
    assert caught.value.result.coef.shape == (P,)
    X[7, 3] = np.nan
    with pytest.raises(ValueError, match=r"column 20000 .* row 7"):
        fastgd.fit(hashed(X), y)


@pytest.mark.parametrize("learn", ["fit", "partial_fit"])
def test_memory_follows_the_stored_values(learn):
    X, y, _ = problem(100, 5, "binary")
    p, classes = 1 << 22, {"classes": [0, 1]} if learn == "partial_fit" else {}
    getattr(fastgd.GDClassifier(), learn)(hashed(X), y, **classes)  # compiles
    tracemalloc.start()
    model = getattr(fastgd.GDClassifier(), learn)(hashed(X, p), y, **classes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.flatnonzero(model.coef_).tolist() == COLUMNS.tolist()
    assert peak < 20 * p
