import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastgd

# Moré, Garbow and Hillstrom (1981): residuals, start, minimum.
PROBLEMS = {
    "rosenbrock": (lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0]], [-1.2, 1], [1, 1]),
    "beale": (lambda x: [c - x[0] * (1 - x[1] ** i) for i, c in enumerate([1.5, 2.25, 2.625], 1)], [1, 1], [3, 0.5]),
    "brown": (lambda x: [x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2], [1, 1], [1e6, 2e-6]),
    "powell": (
        lambda x: [x[0] + 10 * x[1], 5**0.5 * (x[2] - x[3]), (x[1] - 2 * x[2]) ** 2, 10**0.5 * (x[0] - x[3]) ** 2],
        [3, -1, 0, 1],
        [0, 0, 0, 0],
    ),
}


def bowl(x):
    return x[0] ** 2 / 3 + x[1] ** 2 / 2


@pytest.mark.parametrize("grad", [None, lambda x: x * [2 / 3, 1]])
def test_steepest_descent_zigzags_as_the_textbook_says(grad):
    result = fastgd.minimize(bowl, [3, 2], grad=grad, learning_rate="line_search", record_path=True)
    assert result.converged
    assert_allclose(result.path[:6], [np.array([3, 2 * (-1) ** k]) / 5**k for k in range(6)], rtol=1e-7)
    assert result.history["objective"][0] == pytest.approx(0.2)
    assert pickle.loads(pickle.dumps(result)).n_iter == result.n_iter


def test_newton_takes_one_step_and_a_fixed_rate_is_the_textbook_one():
    assert fastgd.minimize(bowl, [3, 2], grad=lambda x: x * [2 / 3, 1], hess=lambda x: np.diag([2 / 3, 1])).n_iter == 1
    assert_allclose(fastgd.minimize(bowl, [3, 2], learning_rate=0.3, max_iter=2, tol=None).x, [3 * 0.8**2, 2 * 0.7**2])
    stopped = fastgd.minimize(bowl, [0, 2], learning_rate=0.5, tol=0.01)
    assert (stopped.converged, stopped.n_iter) == (True, 8)


@pytest.mark.parametrize("solver", ["auto", "newton", "gd"])
@pytest.mark.parametrize("has_gradient", [False, True])
@pytest.mark.parametrize("name", PROBLEMS)
def test_more_garbow_hillstrom(name, has_gradient, solver):
    residuals, start, minimum = PROBLEMS[name]

    def f(x):
        return sum(r * r for r in residuals(x))

    def complex_step(x):
        return [f(x + 1e-30j * unit).imag / 1e-30 for unit in np.eye(len(x))]

    result = fastgd.minimize(f, start, grad=complex_step if has_gradient else None, solver=solver)
    assert result.converged
    assert result.objective < 1e-10
    assert_allclose(result.x, minimum, rtol=1e-5, atol=3e-3 if name == "powell" else 0)


@pytest.mark.parametrize("solver", ["lbfgs", "newton", "gd"])
@pytest.mark.parametrize(
    ("f", "status"),
    [
        (lambda x: x[0], "no minimum"),
        (lambda x: -x @ x, "no minimum"),
        (lambda x: np.exp(-x[0]), "no minimum"),
        (lambda x: np.nan, "NaN"),
        (lambda x: x[0] if x[0] > 0 else np.nan, "NaN"),
    ],
)
def test_a_hopeless_function_ends_with_a_clear_status(f, status, solver):
    with pytest.warns(fastgd.ConvergenceWarning, match=status):
        result = fastgd.minimize(f, [1.0], solver=solver)
    assert not result.converged
    assert status in result.status


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_units_and_domains(unit):
    assert fastgd.minimize(lambda x: unit * (x[0] - 0.1 * np.log(x[0])), [5.0]).x == pytest.approx([0.1], rel=1e-5)


def test_a_rate_that_blows_up():
    with pytest.raises(fastgd.DivergenceError, match="learning_rate"):
        fastgd.minimize(bowl, [3, 2], learning_rate=3.0)


@pytest.mark.parametrize("solver", ["lbfgs", "newton", "gd"])
def test_a_saddle_is_no_minimum(solver):
    with pytest.warns(fastgd.ConvergenceWarning, match="saddle"):
        assert not fastgd.minimize(lambda x: x[0] ** 2 - x[1] ** 2, [1, 0], solver=solver).converged


def offset_bowl(x):
    return (x[0] - 3) ** 2 + (x[1] + 1) ** 2


def uneven_bowl(x):
    return (x[0] / 1e9 - 3) ** 2 + (1e3 * x[1] - 1) ** 2


def uneven_slopes(x):
    return [2e-9 * (x[0] / 1e9 - 3), 2e3 * (1e3 * x[1] - 1)]


@pytest.mark.parametrize("solver", ["lbfgs", "newton", "gd"])
def test_neither_a_tiny_start_nor_large_units_hide_a_variable(solver):
    assert_allclose(fastgd.minimize(offset_bowl, [1e-12, 1], solver=solver).x, [3, -1], rtol=1e-6)
    for grad in None, uneven_slopes:
        assert_allclose(fastgd.minimize(uneven_bowl, [1, 1], grad=grad, solver=solver).x, [3e9, 1e-3], rtol=1e-6)


def test_large_units_among_more_variables_than_are_probed():
    units = np.append(np.ones(299), 1e10)
    found = fastgd.minimize(
        lambda x: ((x / units - 3) ** 2).sum(), np.ones(300), grad=lambda x: 2 * (x / units - 3) / units
    )
    assert_allclose(found.x, 3 * units, rtol=1e-6)


def test_a_fixed_rate_does_not_claim_a_variable_that_it_never_moved():
    with pytest.warns(fastgd.ConvergenceWarning, match=r"still falls along x\[0\]"):
        fastgd.minimize(uneven_bowl, [1, 1], grad=uneven_slopes, learning_rate=5e-7)


@pytest.mark.filterwarnings("ignore::fastgd.ConvergenceWarning")
@pytest.mark.parametrize("solver", ["lbfgs", "newton", "gd"])
@pytest.mark.parametrize(
    "blur", [lambda v: v + 1e3, lambda v: v + 1e9, lambda v: v + 1e17, np.float32, lambda v: float(np.float32(v + 50))]
)
def test_coarse_values_give_the_minimum_or_no_claim_to_it(blur, solver):
    def valley(x):
        return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2

    for f, start, minimum in (
        (offset_bowl, [1e-12, 1], [3, -1]),
        (uneven_bowl, [1, 1], [3e9, 1e-3]),
        (valley, [-1.2, 1], [1, 1]),
    ):
        found = fastgd.minimize(lambda x, f=f: blur(f(x)), start, solver=solver)
        assert not found.converged or found.x == pytest.approx(minimum, rel=2e-3)
        assert found.converged or blur(0.0) != 1e3
