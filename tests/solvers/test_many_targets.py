import tracemalloc

import numpy as np
import pandas as pd
import pytest

import fastgd


@pytest.mark.parametrize("n_targets", [256, 257, 600])
@pytest.mark.parametrize("options", [{}, {"alpha": 0.1}, {"fit_intercept": False}, {"alpha": 0.1, "l1_ratio": 1}])
@pytest.mark.parametrize("kind", ["tall", "aliased", "table"])
def test_each_target_gets_the_fit_that_it_would_alone(kind, options, n_targets, rng):
    X, Y = rng.standard_normal((60, 3)), rng.standard_normal((60, n_targets))
    if kind == "aliased":
        X[:, 2] = X[:, 0]
    if kind == "table":
        X = pd.DataFrame({"x": X[:, 0], "shop": rng.choice(list("abc"), 60)})
    result = fastgd.fit(X, Y, **options)
    for target in (0, 255, n_targets - 1):
        alone = fastgd.fit(X, Y[:, target], **options)
        np.testing.assert_allclose(result.predict(X)[:, target], alone.predict(X), atol=1e-7)
    if not options and kind == "tall":
        errors = result.summary()["std_err"].to_numpy()
        np.testing.assert_allclose(errors[-4:], alone.summary()["std_err"])


def test_memory_grows_with_the_targets_not_their_square(rng):
    X, Y = rng.standard_normal((100, 3)), rng.standard_normal((100, 20_000))
    fastgd.fit(X, Y[:, :300])
    tracemalloc.start()
    result = fastgd.fit(X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * Y.nbytes
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(100)]), Y)[0].T
    np.testing.assert_allclose(result.coef, expected[:, :3], atol=1e-12)
