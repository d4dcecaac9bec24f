"""Random small problems, over losses, penalties, solvers, layouts, weights, scales and interfaces.

Each fit is checked against the optimality conditions, worked out here from an explicit matrix of indicators and
the reference's derivatives. A new option belongs in `Case`.
"""

from dataclasses import dataclass, replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import fastgd
from fastgd.reference.losses import loss_curvatures, loss_slopes, loss_values

PARAMETERS = {"huber": {"huber_delta": 0.7}, "tweedie": {"power": 1.3}, "negative_binomial": {"theta": 2.5}}
PARAMETERS |= {"quantile": {"quantile": 0.7}}
SMOOTH = ["squared_error", "huber", "poisson", "gamma", "tweedie", "negative_binomial", "binomial", "log_loss"]
KINKED = ["quantile", "hinge"]
PENALTIES = [
    {},
    {"alpha": 0.05},
    {"alpha": 0.02, "l1_ratio": 1.0},
    {"alpha": 0.05, "l1_ratio": 0.5, "standardize": True},
    {"alpha": 0.1, "penalty_factor": [0, 1, 3]},
    {"alpha": 0.03, "l1_ratio": 1.0, "penalty_factor": [2, 0, 1], "standardize": True},
    {"bounds": ([0, -np.inf, -0.1], [np.inf, 0.2, np.inf])},
]
LEVELS = np.array(["north", "east 2", "east 10", "west"])


@dataclass(frozen=True)
class Case:
    seed: int
    loss: str
    n_classes: int
    penalty: dict
    solver: str
    layout: str  # a frame's last column is a category
    interface: str
    is_weighted: bool
    has_offset: bool
    has_intercept: bool
    scales: tuple
    means: tuple

    @property
    def is_frame(self):
        return self.layout in ("pandas", "polars")

    @property
    def takes_labels(self):
        return self.loss in ("log_loss", "hinge", "squared_hinge")

    @property
    def options(self):
        options = {"loss": self.loss, "solver": self.solver, "fit_intercept": self.has_intercept, "random_state": 0}
        return options | PARAMETERS.get(self.loss, {}) | {"alpha": 0.0} | self.penalty


@st.composite
def cases(draw, losses=SMOOTH, solvers=("auto", "auto", "newton", "lbfgs", "gd", "sgd")):
    solver, layout = draw(st.sampled_from(solvers)), draw(st.sampled_from(["dense", "sparse", "pandas", "polars"]))
    interfaces = ["fit", "estimator", "groups"] + ["stream"] * (solver != "sgd")
    interfaces += ["dask"] * (solver == "auto" and layout == "pandas" and losses is SMOOTH)
    has_intercept = draw(st.sampled_from([True, True, False]))
    case = Case(
        seed=draw(st.integers(0, 10**6)),
        loss=draw(st.sampled_from(losses)),
        n_classes=draw(st.sampled_from([2, 3])),
        penalty=draw(st.sampled_from(PENALTIES)),
        solver=solver,
        layout=layout,
        interface=draw(st.sampled_from(interfaces)),
        is_weighted=draw(st.booleans()),
        has_offset=draw(st.booleans()),
        has_intercept=has_intercept,
        scales=draw(st.sampled_from([(1, 1, 1), (1e-3, 1e4, 1), (30, 1, 1e-2)])),
        means=draw(st.sampled_from([(0, 0, 0), (2, 0, 1000 if has_intercept else 1)])),
    )
    return replace(case, has_offset=False) if case.takes_labels and case.n_classes > 2 else case


def draw_table(case, n=160):
    """Columns a, b and c, then y, and the weights w and the offset o."""
    rng = np.random.default_rng(case.seed)
    X = rng.standard_normal((n, 3)) * (rng.random((n, 3)) < 0.7)
    X[:, 1] += 0.5 * X[:, 0]
    codes, offset = np.arange(n) % 4, 0.3 * rng.standard_normal(n) * case.has_offset
    z = X[:, :2] @ [0.5, -0.4] + (0.3 * (codes - 1) if case.is_frame else 0.3 * X[:, 2]) + offset
    noisy = z + 1.5 * rng.standard_normal(n)
    targets = {
        "poisson": rng.poisson(np.exp(z)),
        "negative_binomial": rng.poisson(rng.gamma(2, np.exp(z) / 2)),
        "gamma": rng.gamma(2, np.exp(z) / 2),
        "tweedie": rng.gamma(2, np.exp(z)) * (rng.random(n) < 0.7),
        "binomial": rng.binomial(4, 1 / (1 + np.exp(-z))) / 4,
    }
    table = pd.DataFrame((X + case.means) * case.scales, columns=list("abc"))
    table["c"] = LEVELS[codes] if case.is_frame else table["c"]
    table["y"] = (
        np.digitize(noisy, [-0.7, 0.7][: case.n_classes - 1]) if case.takes_labels else targets.get(case.loss, noisy)
    )
    return table.assign(w=rng.choice([0, 0.5, 1, 4], n) if case.is_weighted else 1.0, o=offset)


def columns_of(case, table, named=""):
    part = table[list("abc" + named)]
    if case.layout == "polars":
        return pl.DataFrame({name: part[name].tolist() for name in part})
    return part if case.is_frame else (sparse.csr_array if case.layout == "sparse" else np.array)(part.to_numpy())


def fit_case(case, table, **more):
    """The feature names, the parameters (k, p + 1), and the predictions: means, probabilities or else labels."""
    options, X, y = case.options | more, columns_of(case, table), table["y"].to_numpy()
    weights, offset = (
        table["w"].to_numpy() if case.is_weighted else None,
        table["o"].to_numpy() if case.has_offset else None,
    )
    where = {"offset": offset}
    if case.interface == "groups":
        where["groups"] = np.zeros(len(y), int)
        model = fastgd.fit_groups(X, y, sample_weight=weights, **where, **options)
    elif case.interface == "estimator":
        kind = fastgd.GDClassifier if case.takes_labels else fastgd.GDRegressor
        model = kind(**options).fit(X, y, weights, offset=offset).result_
    elif case.interface == "fit":
        model = fastgd.fit(X, y, sample_weight=weights, offset=offset, **options)
    else:
        named = "o" * case.has_offset
        options |= {"offset": "o"} if named else {}
        if case.interface == "dask":
            parts = dd.from_pandas(table.reset_index(drop=True), npartitions=3)
            model = fastgd.fit(parts[list("abcw" + named)], parts["y"], sample_weight="w", **options)
        else:
            chunks = table[:2], table[2:70], table[70:]
            model = fastgd.fit_stream(
                [(columns_of(case, c, named), c["y"].to_numpy(), c["w"].to_numpy()) for c in chunks], **options
            )
    predict = model.predict_proba if case.loss == "log_loss" else model.predict
    return model.feature_names, model.parameters.reshape(model.parameters.shape[-2:]), predict(X, **where)


class Conditions:
    """The objective of a case, spelt out for the features that a model names."""

    def __init__(self, case, table, names):
        self.case, self.share, self.offset = case, table["w"].to_numpy() / table["w"].sum(), table[["o"]].to_numpy()
        sources = [int(name[1]) if name[0] == "x" else "abc".index(name[0]) for name in names]
        is_level = np.array(["[" in name for name in names])
        columns = [table["c"] == name[2:-1] if "[" in name else table.iloc[:, j] for name, j in zip(names, sources)]
        self.A = np.column_stack([*columns, np.ones(len(table))]).astype(float)
        y, self.parameter = table[["y"]].to_numpy(float), next(iter(PARAMETERS.get(case.loss, {}).values()), 0.0)
        self.Y = (y == np.arange(3)).astype(float) if case.takes_labels and case.n_classes > 2 else y
        given = case.options
        deviations = np.sqrt(self.share @ (self.A - self.share @ self.A) ** 2)[:-1]
        unit = np.where(is_level | (not given.get("standardize")), 1.0, deviations)
        strength = given["alpha"] * np.array(given.get("penalty_factor", [1, 1, 1]))[sources]
        self.l1 = np.append(strength * given.get("l1_ratio", 0) * unit, 0)
        self.l2 = np.append(strength * (1 - given.get("l1_ratio", 0)) * unit**2, 0)
        reach = np.inf if case.has_intercept else 0.0
        lower, upper = np.broadcast_to(np.reshape(given.get("bounds", (-np.inf, np.inf)), (2, -1)), (2, 3))
        self.lower, self.upper = np.append(lower[sources], -reach), np.append(upper[sources], reach)
        if case.is_frame:
            has_all = self.l1[-2] or self.l2[-2] or "bounds" in given or not case.has_intercept
            assert is_level.sum() == len(LEVELS) - (not has_all)

    def scores(self, theta):
        return self.A @ theta.T + self.offset

    def objective(self, theta):
        losses = loss_values(self.case.loss, self.Y, self.scores(theta), self.parameter).sum(axis=1)
        return self.share @ losses + (self.l1 * np.abs(theta) + self.l2 / 2 * theta**2).sum()

    def relative_gap(self, theta):
        """What moving one coefficient at a time could gain, with the intercept making up for its column's mean."""
        arguments = self.case.loss, self.Y, self.scores(theta), self.parameter
        A = self.A - np.append(self.share @ self.A[:, :-1], 0) * self.case.has_intercept
        gradient = (self.share[:, None] * loss_slopes(*arguments)).T @ A + self.l2 * theta
        curvature = np.einsum("n,naa,nj->aj", self.share, loss_curvatures(*arguments), A**2) + self.l2
        left = np.where(theta <= self.lower, -np.inf, gradient + np.where(theta > 0, self.l1, -self.l1))
        right = np.where(theta >= self.upper, np.inf, gradient + np.where(theta < 0, -self.l1, self.l1))
        return (np.clip(0, left, right) ** 2 / np.maximum(curvature, 1e-300)).sum() / 2 / self.objective(theta)

    def least_value_without_ridge(self):
        """Of a loss with a kink, as a linear programme in the coefficients' and the residuals' two signs."""
        total, n, scale = 0.0, len(self.A), np.abs(self.A).max(axis=0)
        for y in self.Y.T:
            above, below = (y, 1 - y) if self.case.takes_labels else (self.parameter, 1 - self.parameter)
            target = (2 * y - 1 if self.case.takes_labels else y) - self.offset[:, 0]
            costs = np.concatenate([self.l1 / scale, self.l1 / scale, self.share * above, self.share * below])
            most = np.concatenate([self.upper * scale, -self.lower * scale, np.full(2 * n, np.inf)])
            equations = np.hstack([self.A / scale, -self.A / scale, np.eye(n), -np.eye(n)])
            total += optimize.linprog(costs, A_eq=equations, b_eq=target, bounds=[(0, top) for top in most]).fun
        return total

    def assert_predicts(self, theta, predicted):
        z = self.scores(theta)
        if self.case.loss == "log_loss":
            z = np.column_stack([0 * z, z]) if len(theta) == 1 else z
            expected = np.exp(z - np.logaddexp.reduce(z, axis=1, keepdims=True))
        elif self.case.takes_labels:
            is_clear = np.abs(np.diff(np.sort(np.column_stack([z, 0 * z]) if len(theta) == 1 else z))[:, -1]) > 1e-9
            expected = np.where(is_clear, z.argmax(axis=1) if len(theta) > 1 else z[:, 0] > 0, predicted)
        elif self.case.loss == "binomial":
            expected = 1 / (1 + np.exp(-z[:, 0]))
        else:
            expected = z[:, 0] if self.case.loss in ("squared_error", "huber", "quantile") else np.exp(z[:, 0])
        assert_allclose(predicted, expected, rtol=1e-9, atol=1e-9)


def solved(case):
    assume(case.is_frame or not (case.has_offset and case.interface == "stream"))  # only a frame can carry an offset
    table = draw_table(case)
    names, theta, predicted = fit_case(case, table)
    conditions = Conditions(case, table, names)
    assert ((conditions.lower <= theta) & (theta <= conditions.upper)).all()
    conditions.assert_predicts(theta, predicted)
    return conditions, theta


@settings(max_examples=250)
@given(cases([*SMOOTH, "squared_hinge"]) | cases())
def test_a_smooth_fit_meets_the_optimality_conditions(case):
    conditions, theta = solved(case)
    assert conditions.relative_gap(theta) < (1e-3 if case.solver == "sgd" else 1e-10)


@settings(max_examples=30)
@given(cases(KINKED, ["auto"]))
def test_a_fit_with_a_kink_matches_the_linear_programme(case):
    conditions, theta = solved(replace(case, penalty=case.penalty | {"l1_ratio": 1.0}))
    assert conditions.objective(theta) == pytest.approx(conditions.least_value_without_ridge(), rel=2e-6)


@settings(max_examples=40)
@given(cases(solvers=["auto", "lbfgs"]))
def test_what_must_not_matter(case):
    """Row order, the spelling of levels, column order, units, a callback and the number of threads."""
    case = replace(case, interface="fit")
    assume(case.loss != "huber" or "l1_ratio" not in case.penalty)  # straight pieces can leave the fit itself open
    table = draw_table(case)
    expected = fit_case(case, table)[2]

    def assert_unchanged(predicted):
        assert_allclose(predicted, expected, rtol=2e-5, atol=2e-5)

    assert_unchanged(fit_case(case, table[::-1])[2][::-1])
    assert (fit_case(case, table, callback=lambda so_far: False, n_jobs=1)[2] == expected).all()
    if case.is_frame:
        assert_unchanged(fit_case(case, table.assign(c=table["c"].str[::-1]))[2])
    if not {"penalty_factor", "bounds"} & case.penalty.keys():
        assert_unchanged(fit_case(case, table.assign(a=table["b"], b=table["a"]))[2])
    if not case.penalty or case.penalty.get("standardize"):
        assert_unchanged(fit_case(case, table.assign(a=1e6 * table["a"], b=1e-5 * table["b"]))[2])
