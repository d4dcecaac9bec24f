import numpy as np
import pytest

import fastgd
from fastgd.api.fit import make_source
from fastgd.model.options import Options
from fastgd.solvers.small import solve_small


def takes_the_route(X, y):
    return solve_small(make_source(X, y, Options()), Options()) is not None


@pytest.mark.parametrize("shape", [(7, 1), (150, 4), (1024, 32), (1025, 32), (100, 33)])
@pytest.mark.parametrize("options", [{}, {"alpha": 0.3}, {"fit_intercept": False}, {"cov_type": "HC3"}])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_one_call_equals_the_general_route(shape, options, is_weighted, rng):
    X, Y = rng.normal(5, 2, shape), rng.normal(size=(shape[0], 2))
    options = options | {"sample_weight": np.arange(shape[0]) % 4 if is_weighted else None}
    if "cov_type" in options:
        Y = Y[:, 0]
    quick, general = fastgd.fit(X, Y, **options), fastgd.fit(X, Y, callback=lambda result: False, **options)
    assert takes_the_route(X, Y) == (shape not in [(1025, 32), (100, 33)])
    np.testing.assert_allclose(quick.summary(), general.summary(), rtol=1e-11, atol=1e-14)
    np.testing.assert_allclose(quick.history, general.history, rtol=1e-13)
    for name in ("solver", "converged", "rank", "n_rows", "n_steps", "checkpoint"):
        assert getattr(quick, name) == getattr(general, name)


@pytest.mark.parametrize("trouble", [lambda x: x, lambda x: 0 * x, lambda x: x + 1e-7 * x**2, lambda x: x * np.nan])
def test_columns_that_need_care_are_left_to_the_general_route(trouble, rng):
    x = rng.normal(size=50)
    assert not takes_the_route(np.column_stack([x, trouble(x)]), rng.normal(size=50))
