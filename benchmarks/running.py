"""Measuring a workload with each of its contenders in a fresh process."""

import importlib.util
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

from benchmarks.harness import Measurement, Workload, measure_contender
from benchmarks.workloads import WORKLOADS

# Some hosts set these to hold OpenBLAS to an older kernel, which would slow the peers most.
_BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def measure(workload: Workload, size: float) -> list[Measurement]:
    """The figures of every installed contender. The others are named as skipped."""
    for name in _BLAS_OVERRIDES:
        os.environ.pop(name, None)
    measurements = []
    for position, contender in enumerate(workload.contenders):
        if not (importlib.util.find_spec(contender.needs.split(".")[0]) and contender.installed()):
            print(f"{workload.name}: {contender.name} is not installed")
            continue
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            measurements.append(process.submit(_in_child, workload.name, position, size).result())
    return measurements


def _in_child(name: str, position: int, size: float) -> Measurement:
    """A workload holds lambdas, which do not pickle, so the child looks it up by name."""
    workload = WORKLOADS[name]
    return measure_contender(workload, workload.contenders[position], size)
