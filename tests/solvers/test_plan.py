"""The routes, on both sides of each threshold in fastgd/tuning.py."""

import math

import pytest

from fastgd import tuning
from fastgd.data.matrices import DenseMatrix
from fastgd.data.sparse import SparseMatrix
from fastgd.data.tables import TableMatrix
from fastgd.linalg.costs import Shape, count_paired
from fastgd.model.options import parse_options
from fastgd.solvers.plan import Method, Plan, plan, refuse_oversize

N = 100_000
LOGISTIC = {"loss": "log_loss"}
LASSO = {"alpha": 0.1, "l1_ratio": 1.0}


def dense(p, n=N, **more):
    return Shape(n, p, n * p, 1, DenseMatrix)._replace(**more)


def sparse(p, n=N, **more):
    return Shape(n, p, n * 10, 1, SparseMatrix)._replace(**more)


def table(*levels, n=N, **more):
    return Shape(n, 3 + sum(levels), n * (3 + len(levels)), 1, TableMatrix, levels=levels)._replace(**more)


def options_of(given):
    return parse_options(given)[0]


ROUTES = {
    "least squares": (dense(1000), {}, True, Method.DIRECT),
    "ridge": (dense(1000), {"alpha": 1.0}, True, Method.DIRECT),
    "lbfgs, few columns": (dense(32), {"solver": "lbfgs"}, True, Method.LBFGS),
    "one step of gd, few columns": (dense(32), {"learning_rate": 0.1, "max_iter": 1}, True, Method.GRADIENT_DESCENT),
    "one step of gd, more columns": (dense(33), {"learning_rate": 0.1, "max_iter": 1}, False, Method.GRADIENT_DESCENT),
    "gd, covariance repaid": (dense(2926, 10_000), {"solver": "gd"}, True, Method.CONJUGATE_GRADIENT),
    "gd, covariance not repaid": (dense(2927, 10_000), {"solver": "gd"}, False, Method.CONJUGATE_GRADIENT),
    "line search": (
        dense(10),
        LOGISTIC | {"solver": "gd", "learning_rate": "line_search"},
        False,
        Method.STEEPEST_DESCENT,
    ),
    "wide, few columns": (dense(128, 50), {}, True, Method.DIRECT),
    "wide": (dense(129, 50), {}, False, Method.DIRECT),
    "sparse, few columns": (sparse(128), {}, True, Method.DIRECT),
    "sparse, more columns": (sparse(129), {}, True, Method.NEWTON),
    "sparse, covariance cheap": (sparse(1125), {}, True, Method.NEWTON),
    "sparse, covariance dear": (sparse(1126), {}, False, Method.LBFGS),
    "lasso, covariance cheap": (dense(947), LASSO, True, Method.NEWTON),
    "lasso, covariance dear": (dense(948), LASSO, False, Method.WORKING_SET),
    "logistic, Hessian cheap": (dense(39), LOGISTIC, True, Method.NEWTON),
    "logistic, Hessian dear": (dense(40), LOGISTIC, True, Method.LBFGS),
    "logistic, few columns": (dense(128), LOGISTIC, True, Method.LBFGS),
    "logistic, more columns": (dense(129), LOGISTIC, False, Method.LBFGS),
    "logistic lasso, Hessian cheap": (dense(147), LOGISTIC | LASSO, False, Method.NEWTON),
    "logistic lasso, Hessian dear": (dense(148), LOGISTIC | LASSO, False, Method.WORKING_SET),
    "sgd, covariance cheap": (dense(99), {"solver": "sgd"}, True, Method.SVRG),
    "sgd, covariance dear": (dense(100), {"solver": "sgd"}, False, Method.SVRG),
    "sgd with a rate": (dense(10), {"solver": "sgd", "learning_rate": 0.1}, False, Method.SGD),
    "table": (table(10, 100), {}, False, Method.DIRECT),
    "table, a million levels": (table(10, 5000, 10**6, n=10**7), {"alpha": 1.0}, False, Method.DIRECT),
    "table, lasso": (table(10, 100), LASSO, True, Method.NEWTON),
    "table, lasso on many levels": (table(10, 5000), LASSO, False, Method.WORKING_SET),
    "table, logistic": (table(10, 5000), LOGISTIC, False, Method.NEWTON),
    "table, Hessian cheap": (table(155, 2000, 5000), LOGISTIC, False, Method.NEWTON),
    "table, Hessian dear": (table(156, 2000, 5000), LOGISTIC, False, Method.LBFGS),
    "table, softmax": (table(10, 5000, n_scores=3), LOGISTIC, False, Method.LBFGS),
    "table in chunks": (table(10, 128, in_memory=False), {}, True, Method.DIRECT),
    "table in chunks, a large category": (table(10, 129, in_memory=False), {}, False, Method.DIRECT),
    "table in one pass": (table(10, 129, in_memory=False, repeatable=False), {}, True, Method.DIRECT),
    "stream": (dense(4096, in_memory=False), {}, True, Method.DIRECT),
    "stream, many columns": (dense(4097, in_memory=False), {}, False, Method.LBFGS),
    "stream of one pass": (dense(4097, in_memory=False, repeatable=False), {}, True, Method.DIRECT),
    "logistic stream": (dense(2047, in_memory=False), LOGISTIC, False, Method.NEWTON),
    "logistic stream, many columns": (dense(2048, in_memory=False), LOGISTIC, False, Method.LBFGS),
}


@pytest.mark.parametrize("name", ROUTES)
def test_route(name):
    shape, given, covariance, method = ROUTES[name]
    assert plan(shape, options_of(given)) == Plan(covariance, method)


@pytest.mark.parametrize(("limit", "p"), [(tuning.PILOT_NEWTON_COST, 243), (tuning.UNASKED_HESSIAN_COST, 1408)])
def test_hessians_that_solvers_take_unasked(limit, p):
    assert dense(p - 1).cost() <= limit < dense(p).cost()


@pytest.mark.parametrize(
    ("levels", "paired"),
    [
        ((10, 128), 2),
        ((10, 129), 1),
        ((1000, 1000, 5000), 2),
        ((1000, 1001, 5000), 1),
        ((819,) * 5 + (5000,), 5),
        ((820,) * 5 + (5000,), 4),
    ],
)
def test_categories_in_the_dense_block(levels, paired):
    assert count_paired(levels) == paired


def test_newton_takes_a_large_category():
    refuse_oversize(table(10**6), options_of(LOGISTIC | {"solver": "newton"}))
    with pytest.raises(ValueError, match="several passes"):
        refuse_oversize(table(10**6, in_memory=False, repeatable=False), options_of({}))


def test_largest_hessian():
    assert dense(4095).cost() < dense(4096).cost() == math.inf


@pytest.mark.parametrize("solver", ["newton", "lstsq"])
def test_a_matrix_that_cannot_fit_is_refused(solver):
    refuse_oversize(sparse(1000), options_of({"solver": solver}))
    with pytest.raises(ValueError, match="over half of the memory"):
        refuse_oversize(sparse(10**7), options_of({"solver": solver}))
