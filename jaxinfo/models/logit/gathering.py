"""Copying a table's columns into a padded design, a cache-sized run of cases at a time."""

import numpy as np
from scipy.special import log_softmax

from jaxinfo.backend.threads import on_threads, runs_in_cache
from jaxinfo.core.attributes import Centres
from jaxinfo.core.design import Design
from jaxinfo.data.choices import ChoiceData
from jaxinfo.memory import require_memory
from jaxinfo.runtime.padding import aligned_zeros, pad, padded_cases, stack_columns

_RUN_NUMBERS = 2**19


def gather_design(
    data: ChoiceData, centres: Centres, base: np.ndarray | None
) -> tuple[Design, np.ndarray]:
    """The design, and the means of what was subtracted from its generic attributes.

    Args:
        base: the slots that generic attributes are measured from, with the prior normalised.
            With None, utilities keep their level, as a log-sum needs.
    """
    cases, width = data.filling.shape
    per_case = width * (len(data.generic) + len(data.specific) + 4) + len(data.individual)
    size = padded_cases(cases, per_case)
    what = f"A design of {cases:,} cases × {width:,} alternatives"
    require_memory(size * per_case, what, "Use fewer terms, or fewer cases.")
    design = Design(
        aligned_zeros((size, width, len(data.generic))),
        aligned_zeros((size, len(data.individual))),
        aligned_zeros((size, width, len(data.specific))),
        aligned_zeros((size, width)),
    )
    mass = data.sampling.mass

    def copy(run: slice) -> np.ndarray:
        rows = data.filling[run]
        offered = rows >= 0
        own = [column[run] for column in data.individual]
        stack_columns(own, centres.individual, design.individual[run])
        for k, column in enumerate(data.specific):
            design.specific[run, :, k] = (column[rows] - centres.specific[:, k]) * offered
        log_prior = None if data.log_prior is None else data.log_prior[run]
        design.log_prior[run] = _log_prior(log_prior, offered, normalised=base is not None)
        if not data.generic:
            return np.zeros(0)
        subtracted = _copy_generic(
            data.generic, rows, None if base is None else base[run], design.generic[run]
        )
        return np.einsum("gn,n->g", subtracted, mass[run])

    totals = on_threads(copy, runs_in_cache(cases, per_case, _RUN_NUMBERS))
    design.log_prior[cases:] = -np.log(width)
    return design, np.sum(totals, axis=0) / mass.sum()


def with_leading_features(design: Design, features: np.ndarray | None) -> Design:
    """A design with some (n, J, P) generic attributes before its own, if there are any."""
    if features is None:
        return design
    padded = pad(features, len(design.generic))
    return design._replace(generic=np.concatenate([padded, design.generic], axis=2))


def with_inherited(design: Design, features: np.ndarray | None, theta: np.ndarray) -> Design:
    """A design in which an earlier fit's utilities come from its features, not from the prior."""
    if features is None:
        return design
    rest = design.log_prior - pad(features @ theta, len(design.log_prior))
    return with_leading_features(design._replace(log_prior=rest), features)


def _copy_generic(
    columns: list[np.ndarray], rows: np.ndarray, base: np.ndarray | None, out: np.ndarray
) -> np.ndarray:
    """Fill `out`, with zeros where unavailable, and return what was subtracted, (G, cases)."""
    # NumPy is quick only along a long last axis, so the cases go there until the final copy.
    rows, cases = np.ascontiguousarray(rows.T), len(rows)
    staged = np.empty((len(columns), *rows.shape))
    for column, values in zip(columns, staged, strict=True):
        column.take(rows, out=values, mode="clip")
    subtracted = np.zeros((len(columns), cases))
    if base is not None:
        subtracted = staged.reshape(len(columns), -1).take(base * cases + np.arange(cases), axis=1)
        staged -= subtracted[:, None]
    if rows.min() < 0:
        staged *= rows >= 0
    out[:] = staged.T
    return subtracted


def _log_prior(
    given: np.ndarray | None, offered: np.ndarray, normalised: bool
) -> np.ndarray | float:
    width = offered.shape[1]
    if given is not None or not normalised:
        log_prior = np.where(offered, 0.0 if given is None else given, -np.inf)
        return log_softmax(log_prior, axis=1) if normalised else log_prior
    if offered.all():
        return -np.log(width)
    return np.where(offered.T, -np.log(offered @ np.ones(width)), -np.inf).T
