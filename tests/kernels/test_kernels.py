import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from support import KINDS, problem, run_python

from fastgd.data.inputs import prepare
from fastgd.kernels import elementary, sampling
from fastgd.kernels.passes import HESSIAN
from fastgd.model.options import Options
from fastgd.objectives.glm import LinearObjective
from fastgd.solvers.prepare import prepare_problem


def test_exp_and_log_are_accurate():
    exp, log = elementary.exp, elementary.log
    both = numba.njit(lambda x, u: (exp(x), log(u)))
    points = np.concatenate([np.linspace(-399, 700, 3000), np.linspace(-1, 1, 1001)])
    exps, logs = np.array([both(x, u) for x, u in zip(points, np.exp(points))]).T
    assert_allclose(exps, np.exp(points), rtol=5e-16)
    assert_allclose(logs, np.log(np.exp(points)), rtol=5e-16)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_derivatives_match_finite_differences(kind, form, rng):
    X, y, loss = problem(90, 3, kind)
    options = Options(alpha=0.1, **loss)
    rows = prepare(form(X), y, rng.random(90), options)[0]
    objective = LinearObjective(prepare_problem(rows, options))
    at = 0.3 * rng.standard_normal(len(objective.free))
    direction = rng.standard_normal(objective.shape)
    direction = (direction - (direction.mean(axis=0) if kind == "softmax" else 0)).ravel()
    point, above, below = (objective.evaluate(at + step * direction, HESSIAN) for step in (0, 1e-6, -1e-6))
    assert point.gradient @ direction == pytest.approx((above.value - below.value) / 2e-6, rel=1e-6)
    bent = objective.hessian(point) @ direction
    assert_allclose(bent, (above.gradient - below.gradient) / 2e-6, atol=2e-3 if kind == "huber" else 1e-7)


def test_shuffles_are_uniform_permutations():
    order, seen = np.empty(4, np.uint32), {}
    for epoch in range(4800):
        sampling.draw_order(sampling.SHUFFLE, 7, epoch, np.empty(0, np.uint32), order)
        seen[tuple(order)] = seen.get(tuple(order), 0) + 1
    assert len(seen) == 24
    assert all(sorted(key) == [0, 1, 2, 3] for key in seen)
    assert stats.chisquare(list(seen.values())).pvalue > 0.001


@pytest.mark.parametrize(("name", "features"), [("generic", ""), ("haswell", "+avx,+avx2,+fma")])
def test_other_processors(name, features):
    if features and "+avx2" not in numba.core.codegen.get_host_cpu_features():
        pytest.skip("this processor has no AVX2")
    code = """
import numpy as np, fastgd
rng = np.random.default_rng(0)
sgd = dict(learning_rate=1e-3, sampling="cyclic", max_iter=1, tol=None)
for n, p in (13, 1), (67, 5), (300, 18):
    X, y = rng.random((n, p)), rng.poisson(2, n)
    for options in {}, dict(loss="poisson", tol=1e-11), dict(loss="poisson", **sgd):
        fast, plain = fastgd.fit(X, y, **options), fastgd.reference.fit(X, y, **options)
        np.testing.assert_allclose(fast.coef, plain.coef, atol=1e-9)
X, y = rng.random((700, 67)), rng.random(700)
for X, y in (X[:, [*range(67), 0]], y), (X.T, y[:67]):
    np.testing.assert_allclose(fastgd.fit(X, y).coef, np.linalg.lstsq(X - X.mean(0), y, rcond=1e-10)[0], atol=1e-9)
print(fastgd.kernels.simd.LANES)
"""
    assert run_python(code, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features) == ("4" if features else "2")
