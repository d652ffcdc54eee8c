"""The loop that every Python peer's script runs. It must work on the oldest of their Pythons."""

import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

type Fit = Callable[[str, float, int], np.ndarray]


def read_arrays() -> dict[str, np.ndarray]:
    """The job's arrays by name. `x` has its shape, and the others are flat."""
    folder, *shape = sys.argv[1:]
    arrays = {path.name: np.fromfile(path) for path in Path(folder).iterdir()}
    return arrays | {"x": arrays["x"].reshape([int(length) for length in shape])}


def nest_members(arrays: dict[str, np.ndarray]) -> list[list[int]]:
    """The positions of each nest's alternatives. Those that stand alone are in none."""
    nests = arrays["nests"]
    return [np.flatnonzero(nests == nest).tolist() for nest in range(int(nests.max()) + 1)]


def blas_kernel() -> str:
    """The kernels that this process's BLAS libraries run, as one word."""
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return "+".join(sorted({pool.get("architecture") or pool["internal_api"] for pool in pools}))


def peak_memory() -> int:
    """The most bytes that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (sys.platform == "darwin" or 1024)


def serve(prepare: Callable[[dict[str, np.ndarray]], Fit]) -> None:
    """Prepare a fit of (method, tolerance, threads), and time it once for each line of input."""
    fit = prepare(read_arrays())
    for request in sys.stdin:
        method, tolerance, threads = request.split()
        with threadpool_limits(int(threads)):
            started = time.perf_counter()
            answer = fit(method, float(tolerance), int(threads))
            seconds = time.perf_counter() - started
        figures = (seconds, peak_memory(), blas_kernel() or "unknown", *np.ravel(answer).tolist())
        print("\nreply", *figures, flush=True)
