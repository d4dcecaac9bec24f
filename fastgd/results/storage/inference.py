"""What a summary needs."""

import dataclasses

import numpy as np

from ...model.families import FAMILIES
from ...model.options.inference import CLASSICAL
from ..inference.record import Covariance, Inference, Weights
from .values import Document

MOST_COVERED = 1024  # parameters whose whole covariance is written: about 12 MB

_AS_THEY_ARE = (
    "total_weight",
    "n",
    "deviances",
    "null_deviances",
    "log_likelihoods",
    "withheld",
    "cov_type",
    "dispersion",
    "pearson",
    "optimum",
)
_OF_COVARIANCE = ("rank", "n", "root", "covered", "null", "is_rank_exact")


def write(inference: Inference) -> Document:
    return {name: getattr(inference, name) for name in _AS_THEY_ARE} | {
        "weights": inference.weights.value,
        "n_clusters": list(inference.n_clusters),
        "covariances": [_write_covariance(covariance) for covariance in inference.covariances],
    }


def _write_covariance(covariance: Covariance) -> Document:
    """Errors that were not worked out are left out: a category may have millions."""
    if len(covariance.positions) > MOST_COVERED:
        covariance = dataclasses.replace(covariance, root=None, null=None)
    errors, aliased = covariance.errors, covariance.aliased
    return {name: getattr(covariance, name) for name in _OF_COVARIANCE} | {
        "size": len(errors),
        "errors": None if np.isnan(errors).all() else errors[covariance.positions],
        "aliased": None if aliased is None else np.flatnonzero(aliased),
    }


def read(saved: Document) -> Inference:
    return Inference(
        **{name: saved[name] for name in _AS_THEY_ARE},
        weights=Weights(saved["weights"]),
        n_clusters=tuple(saved["n_clusters"]),
        pending=[_read_covariance(covariance) for covariance in saved["covariances"]],
    )


def _read_covariance(saved: Document) -> Covariance:
    covariance = Covariance(np.full(saved["size"], np.nan), **{name: saved[name] for name in _OF_COVARIANCE})
    if saved["errors"] is not None:
        covariance.errors[covariance.positions] = saved["errors"]
    if saved["aliased"] is not None:
        covariance.aliased = np.zeros(saved["size"], bool)
        covariance.aliased[saved["aliased"]] = True
    return covariance


def from_version_1(model: Document) -> Document:
    """Its weights were frequencies, its dispersion was one but for least squares, and it kept no covariances."""
    old, settings = model["evidence"], model["settings"]
    total, is_linear = old["total_weight"], FAMILIES[model["loss"]].is_quadratic
    coef, ratio = model["parameters"][:, :-1], settings.get("l1_ratio", 0.0)
    penalties = settings.get("alpha", 0.0) * (2 * ratio * np.abs(coef) + (1 - ratio) * coef**2).sum(axis=1)
    penalties = penalties.reshape(len(old["objectives"]), -1).sum(axis=1)
    inference = Inference(
        total_weight=total,
        n=total,
        deviances=(total * np.maximum(2 * np.array(old["objectives"]) - penalties, 0.0)).tolist(),
        null_deviances=[total * spread for spread in old["target_spreads"]] if is_linear else None,
        weights=Weights.NONE if total == model["n_rows"] else Weights.FREQUENCY,
        withheld=old["withheld"],
    )
    if not inference.withheld:
        inference.cov_type = CLASSICAL
        inference.dispersion = None if is_linear else 1.0
        inference.pending = [Covariance(errors) for errors in old["unit_errors"]]
    return write(inference)
