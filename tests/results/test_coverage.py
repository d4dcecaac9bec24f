"""In seeded simulations, 95% intervals cover the truth about 95% of the time, where the textbook's do not."""

import numpy as np
import pytest
from scipy import stats

import fastgd
from fastgd.results.report.table import tabulate

RUNS = 400  # a share near 0.95 is then known to about 0.011
SLOPE = 0.5


def unequal_variances(rng):
    x = rng.standard_normal(300)
    return x, SLOPE * x + np.abs(x) * rng.standard_normal(300), {}


def clusters(rng):
    keys = np.arange(50).repeat(8)
    x, noise = rng.standard_normal((2, 50))[:, keys] + rng.standard_normal((2, 400)) / 2
    return x, SLOPE * x + noise, {"cluster": keys}


def overdispersed(rng):
    x = rng.standard_normal(300)
    return x, rng.negative_binomial(np.exp(1 + SLOPE * x) / 3, 0.25), {"loss": "poisson"}


def heavy_tails(rng):
    x = rng.standard_normal(300)
    return x, SLOPE * x + (0.5 + np.abs(x)) * rng.standard_t(2, 300), {"loss": "huber", "huber_delta": 1.5}


def upper_quartile(rng):
    x = rng.uniform(0, 4, 400)
    y = SLOPE * x + (1 + x) * (rng.standard_normal(400) - stats.norm.ppf(0.75))
    return x, y, {"loss": "quantile", "quantile": 0.75}


def coverage(draw, **changes):
    rng, hits = np.random.default_rng(0), 0
    for _ in range(RUNS):
        x, y, options = draw(rng)
        columns = tabulate(fastgd.fit(x, y, **options | changes)).columns
        hits += columns["ci_low"][0] < SLOPE < columns["ci_high"][0]
    return hits / RUNS


@pytest.mark.parametrize(
    ("draw", "honest", "textbook"),
    [
        (unequal_variances, {"cov_type": "HC3"}, {}),
        (clusters, {}, {"cluster": None}),
        (overdispersed, {}, {"dispersion": 1}),
        (heavy_tails, {}, None),
        (upper_quartile, {}, None),
    ],
)
def test_intervals_cover(draw, honest, textbook):
    assert 0.92 <= coverage(draw, **honest) <= 0.98
    if textbook is not None:
        assert coverage(draw, **textbook) < 0.85
