"""Coordinates in which a large problem's Hessian is near the identity."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack


class Frame(NamedTuple):
    """A linear change of coordinates.

    Attributes:
        out: from whitened coordinates to multipliers, with zero for the pinned ones.
        into: its transpose, which takes a gradient.
        regular: whether the curvature was positive in every free direction.
        exact: whether it comes from a whole Hessian, so that a unit step is about right.
    """

    out: Callable[[np.ndarray], np.ndarray]
    into: Callable[[np.ndarray], np.ndarray]
    regular: bool
    exact: bool


def dense_frame(hessian: np.ndarray, free: np.ndarray) -> Frame:
    """From a Hessian's Cholesky factor."""
    among, basis = np.ix_(free, free), np.zeros_like(hessian)
    basis[among] = _whitening(hessian[among])
    return Frame(basis.__matmul__, basis.__rmatmul__, bool(np.isfinite(basis).all()), True)


def rough_frame(curvatures: list[np.ndarray], free: np.ndarray, first: int) -> Frame:
    """From the Hessian's diagonal, and the two factors of the block that begins at `first`."""
    variances, attributes, choices = curvatures
    block = slice(first, first + len(attributes) * len(choices))
    with np.errstate(divide="ignore", invalid="ignore"):
        scales = np.where(free, 1 / np.sqrt(variances), 0)
    if not (attributes.size and free[block].all()):
        return Frame(scales.__mul__, scales.__mul__, bool(np.isfinite(scales).all()), False)
    level = variances[block].sum() / np.trace(attributes) / np.trace(choices)
    rows, columns = _whitening(attributes * level), _whitening(choices)

    def apply(vector: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        found = vector * scales
        found[block] = (rows @ vector[block].reshape(len(rows), -1) @ columns.T).ravel()
        return found

    regular = bool(np.isfinite(scales.sum() + rows.sum() + columns.sum()))
    return Frame(
        lambda v: apply(v, rows, columns), lambda v: apply(v, rows.T, columns.T), regular, False
    )


def _whitening(matrix: np.ndarray) -> np.ndarray:
    """B with B′MB the identity; NaN unless every pivot is well above rounding error."""
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed or not np.all(np.diag(factor) ** 2 > 5e-12 * np.diag(matrix)):
        return np.full_like(matrix, np.nan)
    return lapack.dtrtri(factor, lower=True)[0].T if matrix.size else matrix
