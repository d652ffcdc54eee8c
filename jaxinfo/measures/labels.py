"""Entropy and mutual information estimated from samples of labels."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
lazy import pandas as pd

from jaxinfo.backend.compiling import compiled
from jaxinfo.errors import DataError
from jaxinfo.measures.calling import as_arrays, in_base, is_concrete, require
from jaxinfo.measures.shannon import entropy

_SMALL_TABLE = 2**20
# Fractional values are measurements if at least this many, and this share, occur only once.
_FEWEST_SINGLES, _SHARE_OF_SINGLES = 10, 0.1


def label_entropy(
    labels: Any, weights: Any = None, base: float | None = None, *, corrected: bool = True
) -> Array:
    """The entropy of the distribution that a sample of labels, along the last axis, came from.

    Args:
        weights: a count for each label, as `ji.bootstrap` passes them.
        corrected: add Miller and Madow's (levels − 1)/2n, since the plain estimate runs low.

    >>> float(label_entropy(["a", "b", "a", "b"], base=2, corrected=False))
    1.0
    """
    return _estimate((labels,), weights, base, corrected)


def label_mutual_information(
    first: Any,
    second: Any,
    weights: Any = None,
    base: float | None = None,
    *,
    corrected: bool = True,
) -> Array:
    """H(first) + H(second) − H(both), each as in `label_entropy`.

    Corrected, it averages about zero for independent labels, and so can be negative. Series are
    paired by index.
    """
    return _estimate((first, second), weights, base, corrected)


def paired_by_index(*parts: Any) -> list[Any]:
    """The parts, with every Series in the order of the first.

    A Series that is merely numbered from 0 goes by position beside one that has other labels.
    """
    indexes = [part.index for part in parts if _is_series(part)]

    def in_order(series: pd.Series) -> pd.Series:
        own, wanted = series.index, indexes[0]
        if len(own) != len(wanted) or own.equals(wanted):
            return series
        if own.is_unique and wanted.is_unique and (rows := own.get_indexer(wanted)).min() >= 0:
            return series.iloc[rows]
        if any(index.equals(pd.RangeIndex(len(index))) for index in (own, wanted)):
            return series
        raise DataError(
            "The Series cannot be paired, since their indexes have different or repeated labels. "
            "Give them one index, or pass arrays to pair them by position."
        )

    return [in_order(part) if _is_series(part) else part for part in parts]


def _is_series(part: Any) -> bool:
    return hasattr(part, "iloc") and part.ndim == 1


def _estimate(given: tuple, weights: Any, base: float | None, corrected: bool) -> Array:
    *arrays, weights = map(as_arrays, paired_by_index(*given, weights))
    columns = tuple(arrays)
    lengths = {np.shape(part)[-1:] for part in (*columns, weights) if part is not None}
    if len(lengths) > 1 or lengths & {(), (0,)}:
        raise DataError("The labels, and their weights, must be arrays of one length.")
    if weights is not None and is_concrete(weights):
        weights = np.asarray(weights, dtype=float)
        require(
            (weights >= 0).all() & (weights.sum(-1) > 1.5 * corrected),
            "Weights must be counts of cases.",
        )
    columns = tuple(_codes(np.asarray(c)) if is_concrete(c) else c for c in columns)
    for part, values, codes in zip(given, arrays, columns, strict=True):
        floats = values.dtype.kind == "f" and str(getattr(part, "dtype", "")) != "category"
        if floats and is_concrete((values, weights)):
            _refuse_measurements(np.asarray(values), codes, weights)
    if is_concrete((columns, weights)) and max(map(np.ndim, (*columns, weights))) == 1:
        return _from_counts(_count(columns, weights), base, corrected)
    return _by_sorting(columns, weights, base, corrected)


def _codes(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind in "iub" and labels.min() >= 0 and labels.max() < _SMALL_TABLE:
        return labels.astype(np.intp, copy=False)
    try:
        found, codes = np.unique(labels, return_inverse=True)
        missing = any(label is None or label != label for label in found[[0, -1]])
    except TypeError:
        missing = True
    if missing:
        raise DataError("Some labels are missing, or they mix text with numbers.")
    return codes.reshape(labels.shape)


def _refuse_measurements(values: np.ndarray, codes: np.ndarray, weights: np.ndarray | None) -> None:
    """Values that seldom repeat would give about log n, whatever they measure."""
    counts = None
    if weights is not None and weights.shape == codes.shape:
        counts = weights.ravel()
    totals = np.bincount(codes.ravel(), counts)
    singles = np.count_nonzero((totals > 0) & (totals < 2))
    if singles >= max(_FEWEST_SINGLES, _SHARE_OF_SINGLES * totals.sum()) and (values % 1).any():
        raise DataError(
            f"These look like measurements, not labels: {singles:,} of {totals.sum():,.0f} values "
            "occur only once. Put them in bins, as with pandas.qcut, or use vasicek_entropy. "
            "If they are labels, pass them as text."
        )


def _count(columns: tuple[np.ndarray, ...], weights: np.ndarray | None) -> list[np.ndarray]:
    """NumPy counts in one pass, where XLA would sort. The sizes are padded, for reuse."""
    sizes = [int(codes.max()) + 1 for codes in columns]
    cells = columns[0] if len(columns) == 1 else columns[0] * sizes[1] + columns[1]
    if len(columns) == 2 and math.prod(sizes) <= _SMALL_TABLE:
        table = np.bincount(cells, weights, math.prod(sizes)).reshape(sizes)
        counts = [table.sum(axis=1), table.sum(axis=0), table.ravel()]
    else:
        counts = [
            np.bincount(codes, weights)
            for codes in (*columns[: 2 * len(columns) - 2], _codes(cells))
        ]
    size = max(1024, 1 << (max(map(len, counts)) - 1).bit_length())
    return [np.pad(part * 1.0, (0, size - len(part))) for part in counts]


@compiled(static=["corrected"])
def _from_counts(counts: list[Array], base: float | None, corrected: bool) -> Array:
    def estimate(counts: Array) -> Array:
        total = counts.sum()
        return entropy(counts / total) + corrected * (jnp.sum(counts > 0) - 1) / (2 * total)

    *margins, joint = map(estimate, counts)
    return in_base(sum(margins) - joint if margins else joint, base)


@compiled(static=["corrected"])
def _by_sorting(columns: tuple, weights: Array | None, base: Any, corrected: bool) -> Array:
    def one(weights: Array, *columns: Array) -> Array:
        def count(*keys: Array) -> Array:
            order = jnp.lexsort(keys)
            starts = jnp.any(jnp.stack([jnp.diff(key[order]) != 0 for key in keys]), axis=0)
            groups = jnp.cumsum(jnp.pad(starts, (1, 0)))
            return jax.ops.segment_sum(weights[order], groups, len(order), indices_are_sorted=True)

        margins = [count(column) for column in columns] if len(columns) > 1 else []
        return _from_counts([*margins, count(*columns)], base, corrected)

    weights = jnp.ones(columns[0].shape[-1]) if weights is None else weights * 1.0
    signature = f"{','.join(['(n)'] * (len(columns) + 1))}->()"
    return jnp.vectorize(one, signature=signature)(weights, *columns)
