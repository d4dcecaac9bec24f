"""How a call is timed, in this environment and the second."""

import time


def best_seconds(call, budget=0.6):
    """The least of several timings after a first call, and the fitted model."""
    time.sleep(0.2)  # BLAS threads spin after the last contender
    began = time.perf_counter()
    fitted, times = call(), []
    first = time.perf_counter() - began
    while len(times) < (1 if first > 1 else 3) or (sum(times) < budget and len(times) < 2000):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times), fitted
