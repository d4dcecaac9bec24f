"""What the process finds around it: an upgrade under way, a main thread that has ended, a container's limits."""

import shutil
from pathlib import Path

import joblib
from support import run_python

import fastgd
from fastgd import limits
from fastgd.kernels import threads


def test_code_loaded_before_an_upgrade_is_not_cached_as_the_new_code(tmp_path):
    shutil.copytree(Path(fastgd.__file__).parent, tmp_path / "fastgd", ignore=shutil.ignore_patterns("__pycache__"))
    code = """
import numpy as np, pathlib
from fastgd.kernels import normal_equations
source = pathlib.Path(normal_equations.__file__)
source.write_text(source.read_text().replace("return dot(values", "return -dot(values"))
print(normal_equations.sum_of_squares(np.array([3.0])))
"""
    assert [run_python(code, cwd=tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache") for _ in range(2)] == ["9.0", "-9.0"]


def test_a_thread_that_outlives_the_main_script():
    code = """
import threading, numpy as np, fastgd
def late():
    threading.main_thread().join()
    X = np.random.default_rng(0).random((200_000, 10))
    print(fastgd.fit(X, 3 * X[:, 0], n_jobs=2).coef[0].round(6))
threading.Thread(target=late).start()
"""
    assert run_python(code) == "3.0"


def test_a_containers_memory_limit(tmp_path, monkeypatch):
    (tmp_path / "unlimited").write_text("max\n")
    (tmp_path / "limited").write_text("123456789\n")
    monkeypatch.setattr(limits, "CGROUP_LIMITS", [tmp_path / name for name in ("unlimited", "limited", "absent")])
    assert limits.memory_limit() == 123_456_789


def test_a_containers_processor_quota(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
    monkeypatch.setattr(threads, "_cpu_quota", threads._cpu_quota.__wrapped__)
    assert threads.thread_count(None) == 1
