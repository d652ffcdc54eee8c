"""Coordinates in which a large problem's Hessian is near the identity."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from jaxinfo.errors import EstimationError

# Well above rounding error, as a share of a feature's variance.
_LEAST_PIVOT = 5e-12
# Float32 products leave about 1e-8 of a Hessian, which collinearity magnifies by this factor.
_FLOAT32_INFLATION = 300


class Frame(NamedTuple):
    """A linear change of coordinates.

    Attributes:
        out: from whitened coordinates to multipliers, with zero for the pinned ones.
        into: its transpose, which takes a gradient.
        regular: whether the curvature was positive in every free direction.
        exact: whether it comes from a whole Hessian, so that a unit step is about right.
        suits_float32: whether that Hessian's inverse would survive float32 products.
    """

    out: Callable[[np.ndarray], np.ndarray]
    into: Callable[[np.ndarray], np.ndarray]
    regular: bool
    exact: bool = False
    suits_float32: bool = False


def dense_frame(hessian: np.ndarray, free: np.ndarray) -> Frame:
    """From a Hessian's Cholesky factor."""
    basis, variances = _whitening_among(hessian, free, _LEAST_PIVOT), np.diag(hessian)
    inflation = np.einsum("ij,ij->i", basis, basis) * variances
    in_range = free.all() and variances.min() > 1e-18 and variances.max() < 1e18
    quick = bool(in_range and inflation.max() < _FLOAT32_INFLATION)
    return Frame(basis.__matmul__, basis.__rmatmul__, not np.isnan(basis).any(), True, quick)


def rough_frame(curvatures: list[np.ndarray], free: np.ndarray, first: int) -> Frame:
    """From the Hessian's diagonal, and the two factors of the block that begins at `first`."""
    variances, attributes, choices = curvatures
    block = slice(first, first + len(attributes) * len(choices))
    with np.errstate(divide="ignore", invalid="ignore"):
        scales = np.where(free, 1 / np.sqrt(variances), 0)
    if not (attributes.size and free[block].all()):
        return Frame(scales.__mul__, scales.__mul__, bool(np.isfinite(scales).all()))
    level = variances[block].sum() / np.trace(attributes) / np.trace(choices)
    rows, columns = _whitening(attributes * level), _whitening(choices)

    def apply(vector: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        found = vector * scales
        found[block] = (rows @ vector[block].reshape(len(rows), -1) @ columns.T).ravel()
        return found

    regular = bool(np.isfinite(scales.sum() + rows.sum() + columns.sum()))
    return Frame(lambda v: apply(v, rows, columns), lambda v: apply(v, rows.T, columns.T), regular)


def whitening_basis(hessian: np.ndarray, free: np.ndarray) -> np.ndarray:
    """B, (K, K), zero for the pinned multipliers, with B′HB the identity on the free ones."""
    if np.isnan(basis := _whitening_among(hessian, free, 0)).any():
        raise EstimationError("The Hessian is singular. Look for collinear or constant terms.")
    return basis


def _whitening_among(hessian: np.ndarray, free: np.ndarray, least: float) -> np.ndarray:
    """NaN unless each free feature has over `least` of its variance to itself."""
    if free.all():
        return _whitening(hessian, least)
    among, basis = np.ix_(free, free), np.zeros_like(hessian)
    basis[among] = _whitening(hessian[among], least)
    return basis


def _whitening(matrix: np.ndarray, least: float = _LEAST_PIVOT) -> np.ndarray:
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed or not np.all(np.diag(factor) ** 2 > least * np.diag(matrix)):
        return np.full_like(matrix, np.nan)
    return lapack.dtrtri(factor, lower=True)[0].T if matrix.size else matrix
