"""The loss and the coefficients, which every kind of model has."""

import numpy as np

from ...kernels.simd import Array
from ...model.families import FAMILIES, Family
from .values import Document


def write(families: list[Family], parameters: Array) -> Document:
    return {
        "loss": families[0].name,
        "loss_parameters": [family.parameters for family in families],
        "coef": parameters[..., :-1],
        "intercept": parameters[..., -1],
    }


def read(saved: Document) -> tuple[list[Family], Array]:
    families = [FAMILIES[saved["loss"]](**parameters) for parameters in saved["loss_parameters"]]
    return families, np.concatenate([saved["coef"], saved["intercept"][..., None]], axis=-1)


def from_version_1(model: Document) -> Document:
    deltas, parameters = model.get("huber_delta"), model["parameters"]
    each = (
        [{}] * model["about"]["n_targets"] if deltas is None else [{"huber_delta": float(d)} for d in np.ravel(deltas)]
    )
    return {
        "loss": model["loss"],
        "loss_parameters": each,
        "coef": parameters[..., :-1],
        "intercept": parameters[..., -1],
    }
