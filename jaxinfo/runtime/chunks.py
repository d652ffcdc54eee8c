"""Running replicates in chunks: how many at once, on which threads, with a progress bar."""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.util import find_spec
from itertools import islice
from typing import Any, NamedTuple

import jax
import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from jaxinfo.backend.precision import in_float64
from jaxinfo.backend.threads import on_cpu
from jaxinfo.errors import BootstrapWarning, warn
from jaxinfo.memory import cores, free_memory

_CPU_MEMORY = 2**30
_QUIET_SECONDS = 2.0


class Plan(NamedTuple):
    """Replicates per chunk, and threads to run chunks on; with none, the caller's does."""

    lanes: int
    workers: int


class OnEachDevice:
    """Arrays that every chunk reads. Each device gets its copy once."""

    def __init__(self, arrays: Any) -> None:
        self._arrays = jax.device_put(arrays)
        self._copies: dict[Any, Any] = {}

    def __call__(self) -> Any:
        """The copy on the device that the present chunk runs on."""
        device = jax.default_device.value
        if device is not None and device not in self._copies:
            self._copies[device] = jax.device_put(self._arrays, device)
        return self._copies.get(device, self._arrays)


def plan_chunks(lane_bytes: float, memory: float | None, cpu_lanes: int = 64) -> Plan:
    """Fit chunks within a memory budget.

    The plan does not depend on how many replicates are asked for, so one compilation serves all.
    On a CPU, small chunks on a thread each beat large ones that XLA spreads over the cores.

    Args:
        lane_bytes: the working memory of one replicate.
        memory: the budget in bytes; by default 1 GB, or a quarter of a GPU's memory.
    """
    if memory is None:
        statistics = None if on_cpu() else jax.local_devices()[0].memory_stats()
        memory = statistics["bytes_limit"] / 4 if statistics else _cpu_budget()
    affordable = max(1, int(memory // lane_bytes))
    lanes = min(cpu_lanes if on_cpu() else 1024, 1 << affordable.bit_length() - 1)
    return Plan(lanes, min(cores(), affordable // lanes) if on_cpu() else jax.local_device_count())


def _cpu_budget() -> float:
    return min(_CPU_MEMORY, free_memory() / 2)


def chunk_of(rows: np.ndarray, first: int, lanes: int) -> np.ndarray:
    """`lanes` rows from number `first`. The last chunk is filled from the start."""
    return rows[np.arange(first, first + lanes) % len(rows)]


def run_chunks(
    compute: Callable[[int], Any],
    wanted: range,
    plan: Plan,
    progress: bool | None = False,
    *,
    partial: bool = False,
) -> Any:
    """Results for the `wanted` replicates, joined along the first axis of every array.

    Chunks are dealt to the devices in turn. They share nothing, so none waits for another.

    Args:
        compute: gives a pytree of results for `plan.lanes` replicates from a given number.
        progress: show a bar; None shows one on long runs in a terminal or a notebook.
        partial: an interrupt keeps the replicates finished so far, with a warning.
    """
    # Chunks start at multiples of their size, so a replicate always has the same lane.
    skipped = wanted.start % plan.lanes
    firsts = iter(range(wanted.start - skipped, wanted.stop, plan.lanes))
    devices = jax.local_devices()

    @in_float64
    def task(first: int) -> Any:
        if len(devices) == 1 or not plan.workers:
            return jax.device_get(compute(first))
        with jax.default_device(devices[first // plan.lanes % len(devices)]):
            return jax.device_get(compute(first))

    finished: list[Any] = []
    pool = ThreadPoolExecutor(max(1, plan.workers))
    try:
        with _progress_bar(len(wanted), progress) as advance:
            # The first chunk runs alone, since it compiles.
            finished.append(task(next(firsts)))
            pending: deque[Future] = deque()
            while True:
                advance(min(len(wanted), len(finished) * plan.lanes - skipped))
                room = 2 * plan.workers - len(pending)
                pending.extend(pool.submit(task, first) for first in islice(firsts, room))
                if pending:
                    finished.append(pending.popleft().result())
                elif (first := next(firsts, None)) is not None:
                    finished.append(task(first))
                else:
                    break
    except KeyboardInterrupt:
        if not (finished and partial):
            raise
        kept = min(len(wanted), len(finished) * plan.lanes - skipped)
        message = f"Interrupted: keeping {kept:,} of {len(wanted):,} replicates."
        warn(message, BootstrapWarning)
    finally:
        pool.shutdown(cancel_futures=True)
    return jax.tree.map(lambda *parts: np.concatenate(parts)[skipped:][: len(wanted)], *finished)


@contextlib.contextmanager
def _progress_bar(total: int, progress: bool | None) -> Iterator[Callable[[int], None]]:
    # In a notebook Rich draws its bar with ipywidgets, and only warns if that is missing.
    console = Console(stderr=True, force_jupyter=None if find_spec("ipywidgets") else False)
    if not (progress or (progress is None and (console.is_terminal or console.is_jupyter))):
        yield lambda _: None
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=console, transient=not progress)
    task = bar.add_task("Replicates", total=total)
    show_from = time.monotonic() + (0 if progress else _QUIET_SECONDS)

    def advance(done: int) -> None:
        bar.update(task, completed=done)
        if time.monotonic() >= show_from:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
