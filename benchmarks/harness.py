"""What a workload is, and how one contender is timed on it."""

import importlib
import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits
lazy import jax

import jaxinfo
from benchmarks.external.serving import blas_kernel, peak_memory

OURS = "jaxinfo"
_REPEAT_SECONDS = 0.8
_LONG_SECONDS = 6.0


@dataclass(frozen=True)
class Contender:
    """One way of doing a workload.

    Attributes:
        prepare: takes the data and a setting, does the untimed set-up, and returns the call to
            time. That call returns the answer, or a `Timed` if it ran in another process.
        needs: the module that must be installed, which is imported before the timing.
        settings: families of settings, each from the quickest to the most accurate. The first
            of each family that is accurate enough competes, and the fastest of those counts.
        share: the fraction of the work that the call does; its time is scaled up.
        peer: false for our own code and for baselines.
        installed: whether what it needs outside this environment is there.
    """

    name: str
    prepare: Callable[[Any, Any], Callable[[], Any]]
    needs: str = "numpy"
    settings: Sequence[Sequence[Any]] = ((None,),)
    share: float = 1.0
    peer: bool = True
    installed: Callable[[], bool] = lambda: True


class Timed(NamedTuple):
    """An answer from another process, with that process's own figures."""

    answer: np.ndarray
    seconds: float
    peak_memory: float
    blas: str


def ours(prepare: Callable[[Any, Any], Callable[[], Any]], variant: str = "") -> Contender:
    """jaxinfo at its default settings."""
    return Contender(f"{OURS}, {variant}" if variant else OURS, prepare, peer=False)


@dataclass(frozen=True)
class Workload:
    """A job, the packages that can do it, and how their answers are judged.

    Attributes:
        data: makes the input. It takes a factor for its size, which is small in a quick run.
        error: of an answer, given the data.
        tolerance: the error up to which answers count as equally accurate.
        default: run it when no workload is named.
    """

    name: str
    title: str
    data: Callable[[float], Any]
    contenders: Sequence[Contender]
    error: Callable[[Any, Any], float]
    tolerance: float
    default: bool = True


class Measurement(NamedTuple):
    """Seconds for the whole job, the process's peak memory in bytes, and its BLAS kernel."""

    contender: str
    peer: bool
    seconds: float
    first_call: float
    compiling: float
    peak_memory: float
    error: float
    accurate: bool
    setting: str
    blas: str = "unknown"


def measure_contender(workload: Workload, contender: Contender, size: float) -> Measurement:
    """The figures of its fastest setting that is accurate enough. Call it in a fresh process."""
    data = workload.data(size)
    if contender.name.startswith(OURS):
        # Imports are not timed, for anyone.
        for public in set(jaxinfo.__all__) - {"plot", "estimators"}:
            getattr(jaxinfo, public)
        return _time(workload, contender, data, None)
    importlib.import_module(contender.needs)
    trials = []
    for family in contender.settings:
        for setting in family:
            if (trial := _time(workload, contender, data, setting)).accurate:
                break
        trials.append(trial)
        # Threads often slow small jobs down, but not a call of many seconds.
        if trial.seconds * contender.share < _LONG_SECONDS:
            with threadpool_limits(1):
                alone = _time(workload, contender, data, setting)
            trials.append(alone._replace(setting=f"{alone.setting}, one thread"))
    return min(trials, key=lambda trial: (not trial.accurate, trial.seconds))


def _time(workload: Workload, contender: Contender, data: Any, setting: Any) -> Measurement:
    call, compiling, own = contender.prepare(data, setting), [], contender.name.startswith(OURS)
    if own:
        jax.monitoring.register_event_duration_secs_listener(
            lambda event, seconds, **_: compiling.append(seconds * ("backend_compile" in event))
        )
    times, outside = [], None
    for count in itertools.count(1):
        answer = None  # so that two results are never held at once
        started = time.perf_counter()
        answer = call()
        seconds = time.perf_counter() - started
        if isinstance(answer, Timed):
            outside, answer, seconds = answer, answer.answer, answer.seconds
        times.append(seconds)
        # A peer's setting that is not accurate enough is not worth timing well.
        if (
            count == 1
            and not own
            and (error := float(workload.error(answer, data))) > workload.tolerance
        ):
            break
        if count >= 8 or (count > 2 * own and sum(times[own:]) > _REPEAT_SECONDS):
            break
    peak, blas = (outside.peak_memory, outside.blas) if outside else (peak_memory(), blas_kernel())
    spent = sum(compiling)
    if own:
        error = float(workload.error(answer, data))
    seconds, first = np.array([min(times), times[0]]) / contender.share
    accurate = error <= workload.tolerance
    figures = (seconds, first, spent, peak, error, accurate, str(setting or "default"), blas)
    return Measurement(contender.name, contender.peer, *figures)
