"""The asv benchmarks: fastgd beside the numpy reference and the triple loop."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc

from . import contenders
from .workload import OWN_BASELINES
from .workloads import WORKLOADS

_SMALL_DATA = "import numpy as np; X = np.random.default_rng(0).random((150, 4)); y = X.sum(axis=1); "
FIRST_FIT = _SMALL_DATA + "import fastgd; fastgd.fit(X, y)"
PEER_FIRST_FIT = _SMALL_DATA + "from sklearn.linear_model import LinearRegression; LinearRegression().fit(X, y)"


class _Runs:
    timeout = 600
    param_names = ["workload"]

    def setup(self, name):
        name, _, baseline = name.partition(" by ")
        self.workload = WORKLOADS[name]
        self.data = self.workload.data()
        self.call = (self.workload.baselines[baseline] if baseline else self.workload.fastgd)(*self.data)
        self.fitted = self.call()  # compiles

    def teardown(self, name):
        contenders.close_cluster()

    def time_fit(self, name):
        self.call()

    def track_peak_memory(self, name):
        """Beyond the data's own, which asv's peakmem would count."""
        tracemalloc.start()
        self.call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    def track_distance_from_optimum(self, name):
        return max(float(self.workload.gaps([self.fitted], *self.data)[0]), 1e-16)

    track_peak_memory.unit = "bytes"
    track_distance_from_optimum.unit = "relative objective"


class Fastgd(_Runs):
    params = [list(WORKLOADS)]


class Baselines(_Runs):
    params = [
        [
            f"{name} by {own}"
            for name, workload in WORKLOADS.items()
            for own in OWN_BASELINES
            if own in workload.baselines
        ]
    ]


def process_seconds(code, cache=None):
    began = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {}), check=True
    )
    return time.perf_counter() - began


def first_fit_seconds(is_cached):
    with tempfile.TemporaryDirectory() as cache:
        cold = process_seconds(FIRST_FIT, cache)
        return min(process_seconds(FIRST_FIT, cache) for _ in range(3)) if is_cached else cold


class StartUp:
    params = [["cached", "empty"]]
    param_names = ["kernel cache"]
    unit = "seconds"

    def track_new_process_to_first_fit(self, cache):
        return first_fit_seconds(cache == "cached")
