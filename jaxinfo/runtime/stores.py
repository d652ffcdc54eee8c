"""Where a sample's attributes lie: in memory, on a device, or in files mapped into memory."""

import math
import mmap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils

from jaxinfo.backend.threads import on_cpu
from jaxinfo.core.attributes import Attributes, Centres, Window, prepare
from jaxinfo.core.design import Design
from jaxinfo.errors import DataError
from jaxinfo.memory import cores, require_memory
from jaxinfo.runtime.padding import aligned_zeros, pad, transient_copy

_CPU_CHUNK_BYTES = 2**24
_ACCELERATOR_CHUNK_BYTES = 2**30
_LEAST_CHUNK_BYTES = 2**21
_READ_BYTES = 2**27


@dataclass(frozen=True)
class Store:
    """Cases that are read a chunk at a time.

    Attributes:
        arrays: a padded design, or a user's arrays as they are.
        base: padded slots, from which generic attributes are measured.
        centres: for a user's arrays.
        memory: the budget in bytes for the chunks in flight, and for those kept on devices.
        distributed: other hosts have cases of the same sample.
        part_of: the store that these cases were drawn from, whose compiled code they share.
    """

    arrays: Design | Attributes
    base: np.ndarray
    centres: Centres | None = None
    memory: float | None = None
    distributed: bool = False
    part_of: Store | None = None

    @property
    def is_prepared(self) -> bool:
        """Whether the arrays are already a design."""
        return isinstance(self.arrays, Design)

    @property
    def count(self) -> int:
        """The rows of the arrays. A user's have no padding."""
        return len(jax.tree.leaves(self.arrays)[0])

    @property
    def generic_count(self) -> int:
        """The number of generic attributes."""
        return 0 if self.arrays.generic is None else self.arrays.generic.shape[-1]

    @cached_property
    def case_bytes(self) -> int:
        """What one case takes, in float64."""
        return 8 * (4 + sum(math.prod(part.shape[1:]) for part in jax.tree.leaves(self.arrays)))

    @property
    def available(self) -> np.ndarray:
        """(cases, J) booleans."""
        if isinstance(self.arrays, Design):
            return np.isfinite(self.arrays.log_prior)
        if self.arrays.available is not None:
            return self.arrays.available
        assert self.centres is not None
        return np.broadcast_to(True, (len(self.base), len(self.centres.specific)))

    @cached_property
    def chunk_cases(self) -> int:
        """A power of two, so that one compilation serves any number of cases."""
        if self.part_of is not None:
            return self.part_of.chunk_cases
        size = _CPU_CHUNK_BYTES if on_cpu() else _ACCELERATOR_CHUNK_BYTES
        if self.memory is not None:
            # Each thread holds its chunk's pages, a copy of them and some working arrays.
            size = min(size, int(self.memory / (6 * cores() if on_cpu() else 4)))
        # Several chunks keep every core busy, and two of them make a pilot.
        size = min(size, max(_LEAST_CHUNK_BYTES, len(self.base) * self.case_bytes // 16))
        return min(len(self.base), 1 << max(1, size // self.case_bytes).bit_length() - 1)

    def cut(self, rows: slice | np.ndarray, size: int) -> tuple[Any, np.ndarray]:
        """The arrays and the base slots of some cases, padded to `size`."""

        def of(array: Any) -> Any:
            part = array[rows]
            if isinstance(part, jax.Array):
                return jnp.pad(part, [(0, size - len(part))] + [(0, 0)] * (part.ndim - 1))
            in_place = len(part) == size and _mapping_of(array) is None
            return part if in_place else transient_copy(part, size)

        found = jax.tree.map(of, (self.arrays, self.base))
        self.release()
        return found

    def windows(self, rows: slice, size: int) -> tuple[Any, np.ndarray]:
        """As `cut`, but in the form that JAX reads in place on a CPU. Call `release` after."""
        arrays = jax.tree.map(lambda array: _window(array, rows, size), self.arrays)
        return arrays, pad(self.base[rows], size)

    def release(self) -> None:
        """Pages of mapped files stay in the system's cache, but leave the process's count."""
        for mapping in self._mappings:
            mapping.madvise(mmap.MADV_DONTNEED)

    def some(self, rows: np.ndarray) -> Store:
        """Some cases, in order, gathered without touching more than a chunk at once."""
        runs = np.split(rows, np.flatnonzero(np.diff(rows // self.chunk_cases)) + 1)
        parts = [
            jax.device_get(self.cut(run, len(run))) for run in (runs if self._mappings else [rows])
        ]

        def join(*pieces: np.ndarray) -> np.ndarray:
            out = aligned_zeros((len(rows), *pieces[0].shape[1:]), pieces[0].dtype)
            return np.concatenate(pieces, out=out)

        arrays, base = jax.tree.map(join, *parts)
        return replace(self, arrays=arrays, base=base, part_of=self)

    def designs(self) -> Iterator[tuple[Design, np.ndarray]]:
        """Each run of cases as a design, with its base slots."""
        size = self.chunk_cases
        if self.is_prepared and len(self.base) * self.case_bytes <= _READ_BYTES:
            size = len(self.base)
        for first in range(0, len(self.base), size):
            arrays, base = self.cut(slice(first, first + size), size)
            yield arrays if self.is_prepared else prepare(arrays, base, self.centres), base

    @cached_property
    def whole(self) -> Design:
        """Every case in memory, as resampling needs them."""
        if isinstance(self.arrays, Design):
            return self.arrays
        if self.distributed:
            raise DataError("This needs every case on one host. Fit without `distributed`.")
        size, what = len(self.base) * self.case_bytes, f"A copy of all {len(self.base):,} cases"
        if size > (self.memory or size):
            raise DataError(f"{what} is needed, and takes {size / 1e9:.2g} GB. Raise `memory`.")
        require_memory(size / 8, what, "Work on a sample of them.")
        whole, first = None, 0
        for design, base in self.designs():
            whole = whole or Design(
                *(aligned_zeros((len(self.base), *a.shape[1:])) for a in design)
            )
            for target, part in zip(whole, design, strict=True):
                target[first : first + len(base)] = np.asarray(part)[: len(target) - first]
            first += len(base)
        assert whole is not None
        return whole

    def over_hosts(self, own: Any) -> Any:
        """The sum of some arrays over every host, each of which must call this."""
        return gathered(own, np.sum) if self.distributed else own

    def rows_of_hosts(self, own: np.ndarray) -> np.ndarray:
        """Every host's rows of an array, filled with zeros to the greatest number of them."""
        if not self.distributed:
            return own
        return gathered(pad(own, max(1, int(gathered(np.int64(len(own)), np.max)))), np.concatenate)

    @property
    def _mappings(self) -> list[mmap.mmap]:
        return [found for part in self.arrays if (found := _mapping_of(part)) is not None]


def gathered(own: Any, combine: Any) -> Any:
    """Each array of a pytree combined over the hosts, with the same bits on all of them."""
    return jax.tree.map(lambda rows: combine(rows, axis=0), multihost_utils.process_allgather(own))


def _window(whole: np.ndarray, rows: slice, size: int) -> Window:
    """Some rows of an array, within an aligned stretch of it where there is room for one."""
    part, shape = whole[rows], (size, *whole.shape[1:])
    length = math.prod(shape) + 64 // whole.itemsize
    if whole.flags.c_contiguous:
        skip = part.ctypes.data % 64 // whole.itemsize
        start = (part.ctypes.data - whole.ctypes.data) // whole.itemsize - skip
        if 0 <= start <= whole.size - length:
            return Window(whole.reshape(-1)[start : start + length], skip, shape)
    return Window(transient_copy(part.ravel(), length), 0, shape)


def _mapping_of(array: Any) -> mmap.mmap | None:
    """The mapping behind an array, if it is known to be shared with a file.

    Releasing the pages of any other mapping would lose what they hold.
    """
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        array = array.base
    shared = isinstance(array, np.memmap) and array.mode in ("r", "r+", "w+")
    return array.base if shared and hasattr(mmap, "MADV_DONTNEED") else None
