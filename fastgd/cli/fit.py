"""`fastgd fit`."""

import importlib
import os
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import polars as pl

from ..model.options import FIELDS, check_option
from .columns import choose_roles
from .files.opening import open_table
from .output import check_outputs
from .training import COLUMN_OPTIONS, TrainingData
lazy from .. import FitResult, fit, fit_stream, plot
lazy from ..errors import import_extra
lazy from ..results.storage import replacing
lazy from .report import as_json, as_text


def run(flags: Namespace) -> None:
    given = {name: value for name, value in vars(flags).items() if name in FIELDS}
    for name in given.keys() - COLUMN_OPTIONS:
        check_option(name, given[name])
    check_outputs([flags.file], [flags.save, flags.plot])
    if flags.plot:
        import_extra("matplotlib", "plot").use("Agg")
    wanted = [*filter(None, [flags.target]), *flags.features, *flags.exclude, *flags.categories]
    with open_table(flags, wanted) as table:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(_import_library)
            roles = choose_roles(table, flags)
            table.refuse_totals(roles.categories)
            data = TrainingData(table, roles, given)
        with data.naming_lines():
            if table.chunk_rows:
                result = fit_stream(data.chunks, **data.options | {"progress": False})  # the table shows its own
            else:
                X, y, weights = next(data.chunks())
                result = fit(X, y, sample_weight=weights, **data.options)
        result = replace(result, file_format=table.notation.to_remember() | {"categories": roles.categories})
        report = as_json(result) if flags.json else as_text(result)
        if flags.plot:
            _draw(result, *next(data.chunks())[:2], flags.plot)
    if flags.save:
        result.save(flags.save)
    print(report)


def _import_library() -> None:
    """This takes as long as reading a hundred megabytes, and polars leaves Python free meanwhile."""
    for module in "..api.fit", ".report", "scipy.special":
        importlib.import_module(module, __package__)


def _draw(result: FitResult, X: pl.DataFrame, y: pl.Series, path: str) -> None:
    if len(result.description.output_names) > 1:
        axes = plot.loss(result)
    elif result.description.p <= 2:
        axes = plot.surface(result, X, y)
    else:
        axes = plot.residuals(result, X, y)
    with replacing(path) as draft:
        axes.figure.savefig(draft, format=os.path.splitext(path)[1][1:] or "png", dpi=130)
