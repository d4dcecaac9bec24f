"""Threads, forks, the kernel cache, Ctrl-C and imports."""

import ast
import graphlib
import os
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import pytest
from support import output_of, problem, run_python, start_python, theta

import fastgd
from fastgd.kernels.threads import thread_count

PACKAGE = Path(fastgd.__file__).parent
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")
# One small kernel, whose callee is in another file; and how many of its calls missed the cache.
ONE_KERNEL = """
import numpy as np
from fastgd.kernels.lasso import sweep_coordinates as sweep
w, gradient = np.zeros(2), np.array([-3.0, -3.0])
sweep(np.array([[1, 0.5], [0.5, 1]]), np.ones(2), np.full(2, -9.0), np.full(2, 9.0), w, gradient, 1, 0.0)
print(w[1], len(sweep.stats.cache_misses))
"""


@pytest.mark.parametrize(
    ("kind", "solver"), [("squared_error", "auto"), ("squared_error", "sgd"), ("softmax", "auto"), ("huber", "gd")]
)
def test_any_number_of_threads_gives_the_same_bits(kind, solver):
    X, y, loss = problem(60_000, 12, kind)
    results = [fastgd.fit(X, y, solver=solver, random_state=0, n_jobs=n_jobs, **loss) for n_jobs in (1, 2, 7, -1)]
    assert len({(theta(result).tobytes(), result.objective) for result in results}) == 1


def test_thread_limits_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3)) == (1, 3)


def test_fits_from_several_threads_and_under_joblib():
    X, y, _ = problem(60_000, 12)
    expected = [theta(fastgd.fit(X, y + k)).tolist() for k in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert [theta(result).tolist() for result in pool.map(lambda k: fastgd.fit(X, y + k), range(8))] == expected
    assert [
        theta(result).tolist() for result in joblib.Parallel(2)(joblib.delayed(fastgd.fit)(X, y + k) for k in range(8))
    ] == expected


@posix_only
def test_a_forked_child_after_a_threaded_fit():
    code = """
import os, threading, numpy as np, fastgd
X = np.random.default_rng(0).random((200_000, 10))
before = fastgd.fit(X, X[:, 0] ** 2, n_jobs=2).coef
if not (child := os.fork()):
    is_same = (fastgd.fit(X, X[:, 0] ** 2, n_jobs=2).coef == before).all()
    os._exit(0 if is_same and threading.active_count() == 2 else 1)
print(os.waitpid(child, 0)[1])
"""
    assert run_python(code) == "0"


def test_several_processes_on_an_empty_cache(tmp_path):
    code = """
import numpy as np, fastgd
X = np.random.default_rng(0).random((20_000, 3)).astype({!r})
print(fastgd.fit(X, X[:, 0] + np.sin(99.0 * X[:, 1])).coef[0].round(1))
"""
    running = [start_python(code.format(dtype), NUMBA_CACHE_DIR=tmp_path) for dtype in ("f4", "f8", "f4")]
    assert [output_of(process) for process in running] == ["1.0"] * 3
    assert [run_python(code.format(dtype), NUMBA_CACHE_DIR=tmp_path) for dtype in ("f8", "f4")] == ["1.0"] * 2


def test_a_damaged_cache_file_is_replaced(tmp_path):
    assert run_python(ONE_KERNEL, NUMBA_CACHE_DIR=tmp_path) == "1.0 1"
    assert run_python(ONE_KERNEL, NUMBA_CACHE_DIR=tmp_path) == "1.0 0"
    (entry,) = tmp_path.rglob("*.nbc")
    whole = entry.read_bytes()
    for damaged in whole[:40], whole[:2000] + bytes(100) + whole[2100:]:
        entry.write_bytes(damaged)
        assert run_python(ONE_KERNEL, NUMBA_CACHE_DIR=tmp_path) == "1.0 1"


def test_a_change_to_a_callee_in_another_file_is_noticed(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "fastgd", ignore=shutil.ignore_patterns("__pycache__"))
    assert run_python(ONE_KERNEL, cwd=tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache") == "1.0 1"
    callee = tmp_path / "fastgd/kernels/normal_equations.py"
    callee.write_text(callee.read_text().replace("multiply_add(factor, element", "multiply_add(0 * factor, element"))
    assert run_python(ONE_KERNEL, cwd=tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache") == "2.0 1"


def test_an_install_and_a_home_that_cannot_be_written_to(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "fastgd", ignore=shutil.ignore_patterns("__pycache__"))
    blocked = tmp_path / "fastgd/kernels/__pycache__"
    blocked.touch()  # a file in a folder's place stops even root
    assert (
        run_python(ONE_KERNEL, cwd=tmp_path, HOME=blocked, XDG_CACHE_HOME=blocked, NUMBA_CACHE_DIR=blocked) == "1.0 1"
    )
    assert not list(tmp_path.rglob("*.nbc"))


@posix_only
@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (10, "learning_rate=1e-9"),
        (300_000, "learning_rate=1e-9, solver='sgd'"),
        (300_000, "learning_rate=1e-9, loss='poisson'"),
    ],
)
def test_ctrl_c_is_heard_promptly(rows, options):
    code = f"""
import signal, numpy as np, fastgd
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).random(({rows}, 10))
fastgd.fit(X, X[:, 0], max_iter=2, tol=None, {options})
try:
    print("started", flush=True)
    fastgd.fit(X, X[:, 0], max_iter=10**9, tol=None, {options})
except KeyboardInterrupt:
    print("interrupted", flush=True)
"""
    process = start_python(code)
    assert process.stdout.readline() == "started\n"
    time.sleep(0.2)
    os.kill(process.pid, signal.SIGINT)
    sent = time.perf_counter()
    assert process.stdout.readline() == "interrupted\n"
    assert time.perf_counter() - sent < 0.5
    output_of(process)


def test_importing_and_fitting_load_nothing_heavy():
    code = """
import sys, fastgd
print("numba" in sys.modules)
fastgd.fit([[1.0], [2.0], [4.0]], [1.0, 2.0, 3.0])
print([name for name in ("sklearn", "pandas", "matplotlib", "dask", "tqdm") if name in sys.modules])
print([name for name in sys.modules if name.endswith('.sgd')])
"""
    assert run_python(code).splitlines() == ["False", "[]", "[]"]


def test_imports_run_one_way():
    layers = [
        ["errors", "limits", "tuning", "reference"],
        *([name] for name in ("kernels", "model", "data", "linalg", "objectives", "solvers", "results", "api")),
        ["estimators", "plot"],
        ["cli", "__main__"],
    ]
    height = {name: level for level, names in enumerate(layers) for name in names}
    graph = {}
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        module = path.relative_to(PACKAGE).with_suffix("").parts
        graph[module] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = (*module[: -node.level], *(node.module.split(".") if node.module else ()))
                used = {base} | {(*base, alias.name) for alias in node.names}
                assert all(height.get(name[0], 0) <= height[module[0]] for name in used if name), module
                graph[module] |= set() if node.is_lazy else used
    graphlib.TopologicalSorter(graph).prepare()
