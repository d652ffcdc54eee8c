"""Padding the number of cases to a few sizes, so that similar data reuses compiled code."""

import contextlib
import math
import mmap
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

_STEP = 128
_MOST_WASTE = 1.35
_issued: set[int] = set()


def padded_size(count: int) -> int:
    """A size of at least `count`: one already in use if it is near enough, else a round one.

    Fixed sizes alone would recompile whenever a few cases fewer crossed a boundary.
    """
    near = [size for size in tuple(_issued) if count <= size <= _MOST_WASTE * count + _STEP]
    if near:
        return max(near)
    step = max(_STEP, 1 << max(0, count.bit_length() - 5))
    size = max(1, math.ceil(count / step)) * step
    _issued.add(size)
    return size


def padded_cases(count: int, width: int) -> int:
    """As `padded_size`, but a few very wide cases are not multiplied by their padding."""
    if count < _STEP and _STEP * width > 2**20:
        return 1 << max(0, count - 1).bit_length()
    return padded_size(count)


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """Zeros on a 64-byte boundary, which JAX uses on a CPU without copying."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    offset = -raw.ctypes.data % 64
    return raw[offset : offset + size].view(dtype).reshape(shape)


def transient_copy(values: np.ndarray, rows: int) -> np.ndarray:
    """As `pad`, in pages that go back to the system when it is freed. Those of `malloc` pile up."""
    shape = (rows, *values.shape[1:])
    pages = mmap.mmap(-1, max(1, math.prod(shape) * values.itemsize), access=mmap.ACCESS_COPY)
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
    copy = np.frombuffer(pages, values.dtype, math.prod(shape)).reshape(shape)
    copy[: len(values)] = values
    return copy


def pad(values: np.ndarray, size: int, dtype: Any = None) -> np.ndarray:
    """`values` with rows of zeros added, up to `size` rows."""
    padded = aligned_zeros((size, *values.shape[1:]), dtype or values.dtype)
    padded[: len(values)] = values
    return padded


def unpad(by_case: Any, count: int) -> Any:
    """The first `count` rows of every array in a pytree, as NumPy arrays."""
    return jax.tree.map(lambda a: np.asarray(a)[:count], by_case)


def stack_columns(columns: Sequence[np.ndarray], origin: np.ndarray, out: np.ndarray) -> None:
    """Write the columns, less their origins, side by side, a cache-sized run of rows at a time."""
    step = max(256, 2**19 // max(1, len(columns)))
    for first in range(0, len(out) if columns else 0, step):
        staged = np.array([column[first : first + step] for column in columns], dtype=float)
        staged -= origin[:, None]
        out[first : first + step] = staged.T
