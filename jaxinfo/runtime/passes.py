"""Passes over a store's cases, shared among cores, devices and hosts."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxinfo.backend.compiling import compiled
from jaxinfo.backend.threads import on_cpu, on_threads
from jaxinfo.core import sums
from jaxinfo.memory import cores
from jaxinfo.runtime.padding import pad
from jaxinfo.runtime.stores import Store

_BY_CASE = PartitionSpec("cases")


@compiled(static=["kernel", "dtype", "mesh"])
def _sum_chunk(kernel: Callable, dtype: str, mesh: Mesh | None, by_case: Any, shared: Any) -> Any:
    """A row of sums for each device."""

    def on_device(by_case: Any, shared: Any) -> Any:
        return tuple(part[None] for part in sums.sum_block(kernel, dtype, by_case, shared))

    if mesh is None:
        return on_device(by_case, shared)
    specs: Any = {"in_specs": (_BY_CASE, PartitionSpec()), "out_specs": _BY_CASE}
    return jax.shard_map(on_device, mesh=mesh, **specs, check_vma=False)(by_case, shared)


class Passes:
    """Means over weighted cases. Chunks stay on the devices if they fit, and else stream."""

    def __init__(self, store: Store, weights: np.ndarray) -> None:
        self.store, self.weights = store, weights
        self.total_weight = float(store.over_hosts(weights.sum()))
        devices = jax.local_devices()
        self._mesh = Mesh(np.array(devices), ("cases",)) if len(devices) > 1 else None
        self._size = -(-store.chunk_cases // len(devices)) * len(devices)
        self._firsts = range(0, store.count, self._size)
        self._kept: dict[int, Any] = {}

    def __call__(
        self,
        kernel: Callable,
        at: np.ndarray,
        step: np.ndarray | None = None,
        dtype: str = "float64",
    ) -> list[np.ndarray]:
        """The means of one of the kernels of `core.sums`."""
        shared = (self.store.centres, at, np.zeros_like(at) if step is None else step)

        def add_up(firsts: range) -> list[np.ndarray]:
            totals: list[np.ndarray] = []
            for first in firsts:
                found = _sum_chunk(kernel, dtype, self._mesh, self._chunk(first), shared)
                totals = totals or [np.zeros(part.shape) for part in found]
                for total, part in zip(totals, found, strict=True):
                    total += np.asarray(part)
                self.store.release()
            return totals

        # On a CPU a thread for each chunk beats XLA's own sharing of the cores.
        shares = min(len(self._firsts), cores() if on_cpu() and self._mesh is None else 1)
        parts = on_threads(add_up, [self._firsts[k::shares] for k in range(shares)])
        totals = [np.concatenate(each).sum(axis=0) for each in zip(*parts, strict=True)]
        return [total / self.total_weight for total in self.store.over_hosts(totals)]

    def compile(self, kernels: list[Callable], at: np.ndarray, dtype: str) -> None:
        """Have some kernels ready, by running them on one chunk."""
        for kernel in kernels:
            _sum_chunk(kernel, dtype, self._mesh, self._chunk(0), (self.store.centres, at, at))

    def hessian(self, at: np.ndarray) -> np.ndarray:
        """Of the dual."""
        return self(sums.curvature, at)[2]

    def _chunk(self, first: int) -> Any:
        if first in self._kept:
            return self._kept[first]
        rows = slice(first, first + self._size)
        in_place = on_cpu() and self._mesh is None and not self.store.is_prepared
        cut = self.store.windows if in_place else self.store.cut
        chunk = (*cut(rows, self._size), pad(self.weights[rows], self._size))
        chunk = jax.device_put(chunk, self._mesh and NamedSharding(self._mesh, _BY_CASE))
        if (first + self._size) * self.store.case_bytes <= self._room:
            self._kept[first] = chunk
        return chunk

    @functools.cached_property
    def _room(self) -> float:
        """The bytes of chunks to keep between passes."""
        if any(isinstance(part, jax.Array) for part in self.store.arrays) and self._mesh is None:
            return 0
        if on_cpu():
            return np.inf if self.store.is_prepared else 0  # a design is shared, not copied
        limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0)
        return (self.store.memory or limit) / 2 * jax.local_device_count()
