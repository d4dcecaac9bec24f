"""Print fastgd beside its peers: `python -m asv_benchmarks.compare [WORD ...]`, for the workloads that match a word.

`--alone` leaves out the peers.
"""

import sys
import warnings

from .benchmarks import contenders
from .benchmarks.second_environment import Elsewhere
from .benchmarks.suite import PEER_FIRST_FIT, first_fit_seconds, process_seconds
from .benchmarks.timing import best_seconds
from .benchmarks.workloads import WORKLOADS

NEAR_ENOUGH = 1e-5  # a peer this close to fastgd's objective has reached the same answer


def duration(seconds):
    return (
        f"{seconds:.3g} s"
        if seconds >= 1
        else f"{seconds * 1e3:.3g} ms"
        if seconds >= 1e-3
        else f"{seconds * 1e6:.3g} µs"
    )


def compare(name, workload, is_alone):
    data, runs = workload.data(), {}
    baselines = {
        label: prepare
        for label, prepare in workload.baselines.items()
        if label != "reference" or len(workload.baselines) == 1
    }
    baselines = {} if is_alone else baselines
    for label, prepare in {"fastgd": workload.fastgd, **baselines}.items():
        try:
            is_remote = isinstance(prepare, Elsewhere)
            runs[label] = prepare.best_seconds(*data) if is_remote else best_seconds(prepare(*data))
        except ImportError as error:
            print(f"{name}: no {label} ({error})", file=sys.stderr)
    gaps = workload.gaps([output for _, output in runs.values()], *data)
    runs = {label: (seconds, gap) for (label, (seconds, _)), gap in zip(runs.items(), gaps)}
    seconds, gap = runs.pop("fastgd")
    if not runs:
        print(f"| {name} | {duration(seconds)} | {gap:.0e} |", flush=True)
    else:
        arrived = [label for label in runs if runs[label][1] <= gap + NEAR_ENOUGH]
        best = min(arrived or runs, key=runs.get)
        quicker = "; ".join(
            f"{label} {duration(time)} at {miss:.0e}" for label, (time, miss) in runs.items() if time < runs[best][0]
        )
        print(
            f"| {name} | {duration(seconds)} | {gap:.0e} | {best} | {duration(runs[best][0])} | {runs[best][1]:.0e} "
            f"| {runs[best][0] / seconds:.1f} | {quicker} |",
            flush=True,
        )


def main(words):
    is_alone = "--alone" in words
    words = [word for word in words if word != "--alone"]
    warnings.simplefilter("ignore")  # a peer that stops short shows in its gap
    print(
        "| Workload | fastgd | Gap | Baseline | Time | Gap | Ratio | Quicker, but short of the optimum |\n"
        + "|---" * 8
        + "|"
    )
    for name, workload in WORKLOADS.items():
        if not words or any(word in name for word in words):
            compare(name, workload, is_alone)
    contenders.close_cluster()
    if not words or "start" in words:
        theirs = min(process_seconds(PEER_FIRST_FIT) for _ in range(3))
        for cache, is_cached in (("kernels cached", True), ("empty cache", False)):
            seconds = first_fit_seconds(is_cached)
            print(
                f"| new process to first fit, {cache} | {duration(seconds)} | | scikit-learn | {duration(theirs)} | "
                f"| {theirs / seconds:.2f} | |"
            )


if __name__ == "__main__":
    main(sys.argv[1:])
