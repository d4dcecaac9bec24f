"""What a run has been through, and the checkpoints from which it goes on."""

import numpy as np

from ...solvers.base import Checkpoint
from ...solvers.driver import Trace
from .values import Document

_METHODS = {
    "Direct": "direct",
    "Newton": "newton",
    "LBFGS": "lbfgs",
    "WorkingSet": "working_set",
    "Conjugate": "conjugate_gradient",
    "Steepest": "steepest_descent",
    "GradientDescent": "gradient_descent",
    "StochasticDescent": "sgd",
    "VarianceReduced": "svrg",
}
_ENTRIES = {
    "theta": "point",
    "metric_theta": "curvature_point",
    "metric_order": "curvature_order",
    "metric_epoch": "curvature_epoch",
    "moves": "past_steps",
    "changes": "gradient_changes",
    "bends": "curvatures",
    "last_energy": "last_decrement",
    "key": "seed",
    "met": "running_loss",
    "boldness": "step_scale",
    "here": "inner_point",
    "levels": "inner_intercepts",
}


def write(trace: Trace) -> Document:
    columns = trace.columns()
    path = None if trace.path is None else np.array(trace.path)
    del columns["epoch"]
    return columns | {"path": path, "path_stride": trace.path_stride}


def read(saved: Document) -> Trace:
    trace = Trace(path=None if saved["path"] is None else list(saved["path"]), path_stride=saved["path_stride"])
    steps = saved["step"]
    lengths = np.diff(steps, prepend=0)
    cuts = np.flatnonzero(np.diff(lengths)) + 1  # an epoch that is under way is shorter, and so stands alone
    for epochs in np.split(np.arange(len(steps)), cuts) if len(steps) else ():
        validation = saved["validation"][epochs] if "validation" in saved else None
        trace.add(int(steps[epochs[-1]]), int(lengths[epochs[-1]]), saved["objective"][epochs], validation)
    return trace


def from_version_1(trace: Document) -> Document:
    steps = [last - each * np.arange(len(values))[::-1] for last, each, values in trace["bursts"]]
    return {
        "step": np.concatenate([np.empty(0, int), *steps]),
        "objective": np.concatenate([np.empty(0), *(values for _, _, values in trace["bursts"])]),
        "path": trace["path"] and np.array(trace["path"]),
        "path_stride": trace["path_stride"],
    }


def checkpoint_from_version_1(saved: Document) -> Checkpoint:
    entries = {_ENTRIES.get(name, name): value for name, value in saved.items() if name != "kind"}
    return {"method": _METHODS[saved["kind"]]} | entries
