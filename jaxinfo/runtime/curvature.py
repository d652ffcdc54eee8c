"""Finding the columns and the units that can make a sample's Hessian singular."""

import operator
from collections.abc import Iterator

import jax
import numpy as np
from scipy import linalg

from jaxinfo.backend.threads import runs_in_cache
from jaxinfo.core.anchored import NEGLIGIBLE_LOG_PROBABILITY
from jaxinfo.core.design import Design
from jaxinfo.core.refits import Curvature
from jaxinfo.runtime.padding import pad, padded_size, unpad
from jaxinfo.runtime.resamplers import Resampler

# With every leverage under this, a resample loses a direction with probability about e^-20.
_HEAVY_LEVERAGE = 0.05
_MOST_ROUNDS = 6
_MOST_CACHED_NUMBERS = 2**25


def independent_columns(covariance: np.ndarray, least: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Marks each column in `order` that has over `least` variance beyond those before it."""
    left, kept = covariance.copy(), np.zeros(len(covariance), dtype=bool)
    for k in order:
        if left[k, k] > least[k]:
            kept[k] = True
            left -= np.outer(left[k], left[k] / left[k, k])
    return kept


def find_curvature(
    fitted: Design,
    weights: np.ndarray,
    resampler: Resampler,
    hessian: np.ndarray,
    basis: np.ndarray,
    tolerance: float,
) -> Curvature | None:
    """Split the units into heavy ones and the bulk. None if too many are heavy to keep.

    Args:
        fitted: the design, with the fitted log-probabilities as its prior.
        weights: (cases,) what a unit's weight multiplies, without padding.
        hessian: of the whole sample, as a weighted sum.
    """
    units, size, fitted = len(resampler.expected), len(basis), unpad(fitted, len(weights))
    owner = np.arange(len(weights)) if resampler.unit_of_case is None else resampler.unit_of_case

    def unit_leverages(whitening: np.ndarray) -> tuple[np.ndarray, float]:
        traces, longest = case_leverages(fitted, whitening)
        return np.bincount(owner, traces * weights, units), longest

    leverage, radius = unit_leverages(basis)
    heavy = np.zeros(units, dtype=bool)
    bulk, cached = np.eye(size), np.zeros((0, size**2))
    # Taking units out of the bulk raises the leverage of those left, so repeat until it is stable.
    for attempt in range(_MOST_ROUNDS + 1):
        newly = ~heavy & ((leverage > _HEAVY_LEVERAGE) | (not resampler.independent))
        if not newly.any():
            break
        heavy |= newly
        if attempt == _MOST_ROUNDS or 2 * heavy.sum() > units:
            heavy[:] = True
        if heavy.sum() * size**2 > _MOST_CACHED_NUMBERS:
            return None
        cached = np.zeros((heavy.sum(), size**2))
        position = np.where(heavy, heavy.cumsum() - 1, -1)[owner]
        add_unit_hessians(cached.reshape(-1, size, size), fitted, basis, weights, position)
        bulk = np.eye(size) - (resampler.expected[heavy] @ cached).reshape(size, size)
        if not heavy.all():
            spreads, directions = linalg.eigh(bulk)
            leverage, _ = unit_leverages(basis @ directions / np.sqrt(np.maximum(spreads, 1e-9)))

    # By the matrix Chernoff bound, the bulk's Hessian very rarely falls below this fraction.
    floor = (1 - 3 * np.sqrt(leverage[~heavy].max(initial=0))) ** 2
    kept = padded_size(len(cached)) if len(cached) else 0
    heavy_units = pad(np.flatnonzero(heavy), kept, np.int32)
    scalars = np.array([floor, radius, tolerance])
    return Curvature(basis, hessian, bulk, scalars[0], heavy_units, pad(cached, kept), *scalars[1:])


def whitened_rows(fitted: Design, basis: np.ndarray) -> np.ndarray:
    """(n, J, C): each row's features along `basis`, centred within its case, without compiling.

    Args:
        fitted: a design with the model's log-probabilities as its prior.
    """
    rows = features_along(fitted, basis)
    rows -= np.exp(fitted.log_prior)[:, None] @ rows
    return rows


def features_along(design: Design, directions: np.ndarray) -> np.ndarray:
    """(n, J, C): the utilities that each of C columns of multipliers gives."""
    generic, individual, specific = design.split(directions)
    rows = np.tensordot(design.generic, generic, 1)
    if individual.size:
        rows[:, 1:] += np.tensordot(design.individual, individual, 1)
    if specific.size:
        rows += (design.specific.swapaxes(0, 1) @ specific.swapaxes(0, 1)).swapaxes(0, 1)
    return rows


def case_leverages(fitted: Design, basis: np.ndarray) -> tuple[np.ndarray, float]:
    """The trace of each case's whitened Hessian, and the length of the longest whitened row."""
    traces, longest = [], 0.0
    for part in _in_runs(fitted, np.arange(len(fitted.log_prior)), basis):
        rows = whitened_rows(part, basis)
        squares = np.einsum("njc,njc->nj", rows, rows)
        traces.append(np.einsum("nj,nj->n", np.exp(part.log_prior), squares))
        longest = squares.max(where=part.log_prior > NEGLIGIBLE_LOG_PROBABILITY, initial=longest)
    return np.concatenate(traces), np.sqrt(longest)


def add_unit_hessians(
    totals: np.ndarray, fitted: Design, basis: np.ndarray, weights: np.ndarray, unit: np.ndarray
) -> None:
    """Add each case's weighted, whitened Hessian to `totals[unit]`, unless its unit is −1."""
    cases = np.flatnonzero(unit >= 0)
    cases = cases[np.argsort(unit[cases], kind="stable")]
    for part, (weight, owner) in _in_runs((fitted, (weights, unit)), cases, basis):
        mass = np.exp(part.log_prior) * weight[:, None]
        rows = whitened_rows(part, basis) * np.sqrt(mass)[..., None]
        firsts = np.flatnonzero(np.diff(owner, prepend=-1))
        for position, own in zip(owner[firsts], np.split(rows, firsts[1:]), strict=True):
            flat = own.reshape(-1, basis.shape[1])
            totals[position] += flat.T @ flat


def _in_runs[T](by_case: T, cases: np.ndarray, basis: np.ndarray) -> Iterator[T]:
    """These cases of every array, as many at a time as have a few megabytes of whitened rows."""
    width = jax.tree.leaves(by_case)[0].shape[1] * max(basis.shape)
    for run in runs_in_cache(len(cases), width, 2**19):
        yield jax.tree.map(operator.itemgetter(cases[run]), by_case)
