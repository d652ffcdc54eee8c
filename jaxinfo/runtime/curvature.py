"""Finding the columns and the units that can make a sample's Hessian singular."""

import jax
import numpy as np
from scipy import linalg

from jaxinfo.core.design import Design
from jaxinfo.core.refits import Curvature, case_hessians, leverages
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
    units, size = len(resampler.expected), len(basis)
    owner = np.arange(len(weights)) if resampler.unit_of_case is None else resampler.unit_of_case

    def unit_leverages(whitening: np.ndarray) -> tuple[np.ndarray, float]:
        traces, lengths = unpad(leverages(fitted, whitening), len(weights))
        return np.bincount(owner, traces * weights, units), lengths.max()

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
        cached = _unit_hessians(fitted, basis, weights, owner, heavy)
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


def _unit_hessians(
    fitted: Design, basis: np.ndarray, weights: np.ndarray, owner: np.ndarray, heavy: np.ndarray
) -> np.ndarray:
    fitted = jax.device_get(fitted)
    cases, position = np.flatnonzero(heavy[owner]), heavy.cumsum() - 1
    totals = np.zeros((heavy.sum(), basis.size))
    step = int(np.clip(2**22 // (basis.size + len(basis) * fitted.log_prior.shape[1]), 1, 512))
    for first in range(0, len(cases), step):
        some = cases[first : first + step]
        part = Design(*(by_case[pad(some, step)] for by_case in fitted))
        hessians = unpad(case_hessians(part, basis), len(some))
        np.add.at(totals, position[owner[some]], hessians * weights[some, None])
    return totals
