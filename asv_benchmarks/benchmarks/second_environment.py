"""Peers that have no build for our Python, timed in the one that FASTGD_PEER_PYTHON names."""

import inspect
import os
import pickle
import subprocess
import tempfile
from pathlib import Path

from . import timing

_MAIN = """
import pickle, sys, warnings
warnings.simplefilter("ignore")
with open(sys.argv[1], "rb") as file:
    data, settings = pickle.load(file)
outcome = best_seconds({name}(*data, **settings))
with open(sys.argv[1], "wb") as file:
    pickle.dump(outcome, file)
"""


class Elsewhere:
    """A contender whose source runs there: it must import what it uses, and its call must return plain data.

    `settings` gives its keyword arguments from the data.
    """

    def __init__(self, contender, settings=lambda *data: {}):
        self.contender = contender
        self.settings = settings

    def best_seconds(self, *data):
        if not (python := os.environ.get("FASTGD_PEER_PYTHON")):
            raise ImportError("FASTGD_PEER_PYTHON is not set")
        code = (
            inspect.getsource(timing) + inspect.getsource(self.contender) + _MAIN.format(name=self.contender.__name__)
        )
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "data")
            path.write_bytes(pickle.dumps((data, self.settings(*data))))
            subprocess.run([python, "-I", "-c", code, path], check=True)
            return pickle.loads(path.read_bytes())


def _estimator(X, y, path, options):
    import importlib
    from types import SimpleNamespace

    module, _, name = path.rpartition(".")
    estimator = getattr(importlib.import_module(module), name)

    def fit():
        model = estimator(**options).fit(X, y)
        return SimpleNamespace(coef=model.coef_, intercept=model.intercept_)

    return fit


def estimator_elsewhere(path, options=lambda n: {}, **fixed):
    """As `contenders.peer`."""
    return Elsewhere(_estimator, lambda X, y: {"path": path, "options": fixed | options(X.shape[0])})
