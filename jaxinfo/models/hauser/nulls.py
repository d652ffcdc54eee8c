"""The null models that predictions are measured against."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxinfo.core.design import Design
from jaxinfo.core.objective import Problem, log_probabilities
from jaxinfo.core.solver import solve
from jaxinfo.data.encoding import MAX_COEFFICIENTS
from jaxinfo.data.predictions import Outcomes, read_log_probabilities
from jaxinfo.errors import DataError, unknown_name
from jaxinfo.runtime.padding import pad, padded_cases, unpad

NULLS = {
    "choice_sets": "equal chances among the available alternatives",
    "equal": "equal chances among all alternatives",
    "shares": "the observed shares",
    "constants": "a model with constants only",
}


class Estimated(NamedTuple):
    """The features of a null that was itself fitted to the tested cases.

    Attributes:
        free: which of its multipliers were estimated.
        spreads: the scale of each feature.
        slots: where the tested model's slots are among the design's.
    """

    design: Design
    free: np.ndarray
    spreads: np.ndarray | float = 1.0
    slots: np.ndarray | slice = slice(None)


@dataclass(frozen=True)
class Null:
    """A null model's log-probabilities, (n, J) or (1, J).

    Attributes:
        proper: whether they sum to 1 over each case's available alternatives.
        estimated: None if the null owes nothing to these choices.
    """

    description: str
    log_q: np.ndarray
    proper: bool = True
    estimated: Estimated | None = None


def make_null(null: Any, outcomes: Outcomes) -> Null:
    """A null by name, or from a table of probabilities."""
    if isinstance(null, Null):
        return null
    if not isinstance(null, str):
        return Null(
            "the given probabilities",
            read_log_probabilities(null, outcomes, "null's probabilities"),
        )
    if null not in NULLS:
        raise unknown_name("null", null, NULLS)
    available, slots = outcomes.available, outcomes.slots
    whole = bool(available.all()) and not slots.packed
    with np.errstate(divide="ignore"):
        if null == "choice_sets":
            rows = available[:1] if whole else available
            return Null(NULLS[null], np.where(rows, -np.log(rows.sum(1, keepdims=True)), -np.inf))
        if null == "equal":
            log_q = np.full((1, available.shape[1]), -np.log(len(slots.alternatives)))
            return Null(NULLS[null], log_q, whole)
        log_shares = np.log(slots.gather(outcomes.shares()[None]))
    if null == "shares" and not whole:
        return Null(NULLS[null], log_shares, proper=False)
    return _constants(NULLS[null], log_shares, outcomes, whole)


def _constants(description: str, log_shares: np.ndarray, outcomes: Outcomes, whole: bool) -> Null:
    slots, cases = outcomes.slots, len(outcomes.cases)
    if whole:
        design = constants_design(np.broadcast_to(log_shares, (cases, log_shares.shape[1])))
        return Null(
            description, log_shares, True, Estimated(design, _free_constants(log_shares[0]))
        )
    if len(slots.alternatives) > MAX_COEFFICIENTS:
        raise DataError(
            f"The null 'constants' would have {len(slots.alternatives):,} coefficients; the limit "
            f"is {MAX_COEFFICIENTS:,}. Use the null 'choice_sets'."
        )
    # The shares are the start, and they rule out the alternatives that were never chosen.
    start, chosen = np.where(outcomes.available, log_shares, -np.inf), outcomes.chosen
    if slots.packed:
        # Few cases see each alternative, so such a null is treated as given, which is cautious.
        offered = slots.spread(np.isfinite(start))
        start = np.where(offered, slots.spread(start), -np.inf)
        chosen = outcomes.at_chosen(slots.codes)
    size = padded_cases(cases, start.shape[1])
    design, free = constants_design(pad(start, size)), _free_constants(start.max(axis=0))
    problem = Problem(design, pad(chosen, size, np.int32))
    # Under separation the probabilities still reach their limits, so any status will do.
    found = solve(problem, pad(outcomes.weights, size), start=np.zeros(len(free)), free=free)
    log_q = unpad(log_probabilities(found.multipliers, design), cases)
    if slots.packed:
        log_q = np.where(slots.codes >= 0, np.take_along_axis(log_q, slots.codes, 1), -np.inf)
        return Null(description, log_q)
    return Null(description, log_q, True, Estimated(constants_design(log_q), free))


def constants_design(log_prior: np.ndarray) -> Design:
    """A design with a constant for every alternative but the first."""
    nothing = np.zeros((*log_prior.shape, 0))
    return Design(nothing, np.broadcast_to(1.0, (len(log_prior), 1)), nothing, log_prior)


def _free_constants(log_shares: np.ndarray) -> np.ndarray:
    """Those of the chosen alternatives, less the first of them, which is the reference."""
    chosen = np.isfinite(log_shares)
    chosen[np.argmax(chosen)] = False
    return chosen[1:]
