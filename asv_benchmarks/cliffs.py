"""Look for cliffs between neighbouring sizes: `python -m asv_benchmarks.cliffs [WORD ...]`.

Each model climbs each of the ladders of shapes below. A step's *excess* is how much the time grew over how much the
work did: in proportion to the rows, and to the square of the columns.
"""

import itertools
import sys
from functools import partial

import numpy as np

import fastgd

from .benchmarks.datasets import correlated
from .compare import best_seconds, duration
from .sweep import models

COLUMNS = [1, 2, 3, 5, 7, 8, 12, 16, 17, 24, 32, 33, 48, 63, 64, 90, 128, 129, 180, 256, 330, 450, 600, 850, 1200]
LADDERS = {
    "rows": [(int(n), 17) for n in np.geomspace(40, 4e6, 16)],
    "columns": [(20_000, p) for p in COLUMNS],
    "tall to wide": [
        (1000, p) for p in (300, 420, 600, 800, 990, 1010, 1400, 2000, 2040, 2060, 2800, 3900, 4100, 5600)
    ],
    "wide to tall": [(n, 2500) for n in (60, 90, 125, 130, 200, 300, 450, 620, 630, 900, 1300, 1800, 2400, 2600, 3600)],
}


def climb(name, target, options, shapes):
    """Each step's excess, and a row of the table."""
    rungs = [
        (n, p, best_seconds(partial(fastgd.fit, *correlated(n, p, target), **options), 0.03)[0]) for n, p in shapes
    ]
    print(name, *(f"{n}x{p}: {duration(seconds)}" for n, p, seconds in rungs), sep=", ", file=sys.stderr, flush=True)
    for (n, p, before), (more_n, more_p, after) in itertools.pairwise(rungs):
        excess = after / before / (more_n / n * (more_p / p) ** 2)
        yield (
            excess,
            f"| {name} | {n} x {p} | {duration(before)} | {more_n} x {more_p} | {duration(after)} | {excess:.2f} |",
        )


def main(words):
    steps = []
    for (model, (target, options, _)), (ladder, shapes) in itertools.product(models(1).items(), LADDERS.items()):
        if not words or any(word in f"{model}, {ladder}" for word in words):
            steps += climb(f"{model}, {ladder}", target, options, shapes)
    print("| Ladder | From | Time | To | Time | Excess |", "|---" * 6 + "|", sep="\n")
    print(*(row for _, row in sorted(steps, reverse=True)[:15]), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
