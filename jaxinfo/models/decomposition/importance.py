"""The information that each term of a logit adds (Soofi 1994, section 3.2)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jaxinfo.core.subsets import solve_subsets
from jaxinfo.errors import DataError, listing
from jaxinfo.models.decomposition.contrasts import MEASURES, Contrasts, group_masks, plan_contrasts
from jaxinfo.models.logit.estimates import Estimate, estimate
from jaxinfo.models.logit.refitting import LogitRefitter, plan_replicates
from jaxinfo.models.resampling.binding import Binding
from jaxinfo.models.resampling.results import Kind
from jaxinfo.runtime.anchoring import make_anchor, sweep_block
from jaxinfo.runtime.chunks import OnEachDevice, Plan, chunk_of, plan_chunks, run_chunks

type Terms = Sequence[str] | Mapping[str, Sequence[str] | str] | None
# With fewer rows to refit than this, solving one subset at a time is done before compiling is.
_FEW_ROWS = 2**20
_CALL_ROWS = 2**12  # what one call costs, however few its rows
_ROUND = 1024


def restricted(full: Estimate, mask: np.ndarray) -> Estimate:
    """The model with its constants and only some of its other constraints.

    A family's own parameters stay at their fitted values, since few terms may not identify them.
    """
    coefficients = full.coefficients
    free = coefficients.free & (mask | coefficients.constants)
    if (free == coefficients.free)[~coefficients.own].all():
        return full
    pinned = np.where(coefficients.own, full.multipliers, coefficients.pinned)
    return estimate(
        full.sample,
        replace(coefficients, free=free & ~coefficients.own, pinned=pinned),
        full.targets,
    )


def information_value(full: Estimate, terms: Sequence[str] | str) -> float:
    """The index of a refit with the constants and these terms."""
    mask = group_masks({"": terms}, full.coefficients.names, full.coefficients.terms)[""]
    return float(restricted(full, mask).information.divergence / _denominator(full))


def _denominator(full: Estimate) -> float:
    return float(full.information.divergence + full.information.entropy)


@dataclass(frozen=True)
class Importance:
    """A model's terms, and the refits that value them.

    Attributes:
        masks: (T, K) the multipliers of each term.
    """

    full: Estimate
    names: list[str]
    masks: np.ndarray
    contrasts: Contrasts

    @classmethod
    def of(cls, full: Estimate, terms: Terms, orders: int | None, seed: int) -> Importance:
        """The terms or groups that were listed, followed by the others in the formula's order."""
        coefficients = full.coefficients
        if isinstance(terms, str):
            terms = [terms]
        if not isinstance(terms, Mapping) and terms is not None and len(set(terms)) < len(terms):
            raise DataError("A term is listed more than once.")
        groups: Any = terms if isinstance(terms, Mapping) else {term: term for term in terms or ()}
        masks = group_masks(groups, coefficients.names, coefficients.terms)
        if (named := coefficients.own & np.any(list(masks.values()), axis=0)).any():
            raise DataError(
                f"{listing(coefficients.names[named])} is in every subset, so it has no share."
            )
        left = (
            coefficients.free
            & ~coefficients.constants
            & ~coefficients.own
            & ~np.any(list(masks.values()), axis=0)
        )
        rest = [
            (term, left & (coefficients.terms == term))
            for term in pd.unique(coefficients.terms[left])
        ]
        pairs = [*masks.items(), *rest]
        table = np.reshape([mask for _, mask in pairs], (len(pairs), len(left))).astype(bool)
        return cls(
            full, [name for name, _ in pairs], table, plan_contrasts(len(pairs), orders, seed)
        )

    @property
    def rows(self) -> pd.Index:
        """What every subset holds comes first, if there is any."""
        coefficients = self.full.coefficients
        held = {
            "constants": coefficients.constants.any(),
            "fixed": coefficients.pinned[~coefficients.own].any(),
            "family": coefficients.own.any(),
        }
        first = " and ".join(name for name, present in held.items() if present)
        return pd.Index([first] * bool(first) + self.names, name="term")

    @cached_property
    def matrix(self) -> Any:
        """From the subsets' values to each measure's column of the table, one after another."""
        count, parts = len(self.names), []
        base = sparse.eye_array(len(self.rows) - count, len(self.contrasts.subsets))
        for measure in range(len(MEASURES)):
            parts += [base, self.contrasts.matrix[measure * count : (measure + 1) * count]]
        return sparse.vstack(parts).tocsc()

    @cached_property
    def subset_masks(self) -> np.ndarray:
        """(S, K) the multipliers that each subset frees."""
        coefficients = self.full.coefficients
        return (self.contrasts.subsets @ self.masks | coefficients.constants) & coefficients.free

    @cached_property
    def values(self) -> np.ndarray:
        """Each subset's divergence from the prior, over the whole model's denominator."""
        full, masks = self.full, self.subset_masks
        divergences, solved = np.zeros(len(masks)), np.zeros(len(masks), dtype=bool)
        # With pinned multipliers, the divergence is not the dual's minimum.
        if (
            len(masks) * max(full.sample.design.log_prior.size, _CALL_ROWS) > _FEW_ROWS
            and not full.coefficients.pinned.any()
            and full.is_plain
        ):
            divergences, solved = _solve_together(restricted(full, masks[0]), masks)
            solved[[0, -1]] = False
        for subset in np.flatnonzero(~solved):
            divergences[subset] = restricted(full, masks[subset]).information.divergence
        return divergences / _denominator(full)

    def table(self) -> pd.DataFrame:
        """By term."""
        found = (self.matrix @ self.values).reshape(len(MEASURES), -1).T
        table = pd.DataFrame(found, self.rows, MEASURES)
        if self.contrasts.chains is not None:
            errors = self.contrasts.sampling_errors(self.values)
            table["shapley_error"] = np.pad(errors, (len(table) - len(errors), 0))
        return table


def _solve_together(base: Estimate, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sample, weights = base.sample, base.sample.weights
    fitted, nothing = sample.fitted(base.multipliers), np.zeros((len(weights), 0))
    anchor = make_anchor(
        fitted, sample.base, weights / weights.sum(), nothing, None, sweep_block(fitted)
    )
    shift = base.targets.shift(weights)
    pull = np.zeros(masks.shape[1]) if shift is None else shift
    shared = (anchor, np.ones(len(weights), np.uint8), base.mean_hessian, pull)
    placed = OnEachDevice((*shared, base.solution.gradient))
    plan = plan_chunks(len(weights) + 32 * masks.shape[1] ** 2, None)
    # Lanes wait for each other, and subsets of like size take a like number of steps.
    order = np.argsort(masks.sum(axis=1), kind="stable")

    def compute(first: int) -> Any:
        return solve_subsets(*placed(), masks[chunk_of(order, first, plan.lanes)])

    gains, solved = run_chunks(compute, range(len(masks)), plan, None)
    back = np.argsort(order)
    return base.information.divergence + gains[back], solved[back]


@dataclass(frozen=True)
class ImportanceSource:
    """A `Source` that refits every subset to every replicate."""

    importance: Importance
    binding: Binding

    @cached_property
    def statistics(self) -> list[tuple[str, float, Kind]]:
        """Named as in "shapley[cost]"."""
        table = self.importance.table()
        # Only in a plain logit with nothing pinned does a further constraint always add.
        full = self.importance.full
        kind = (
            Kind.SHARE if full.is_plain and not full.coefficients.pinned.any() else Kind.DIFFERENCE
        )
        return [(f"{m}[{term}]", value, kind) for m in MEASURES for term, value in table[m].items()]

    def run(self, seed: int, wanted: range, progress: bool | None) -> tuple[np.ndarray, np.ndarray]:
        """See `Source`. Subsets take turns, so that only one is laid out in memory at a time."""
        importance, full = self.importance, self.importance.full
        plan, block = plan_replicates(full, self.binding.resampler, None)
        estimates = [restricted(full, mask) for mask in importance.subset_masks]

        own = full.coefficients.own

        def of_subset(subset: Estimate, replicates: range, starts: np.ndarray | None) -> Any:
            refitter = LogitRefitter(subset, self.binding, block)

            def compute(first: int) -> Any:
                some = None if starts is None else chunk_of(starts, first % _ROUND, plan.lanes)
                found = refitter(seed, first, plan.lanes, some)
                return found.divergence, found.cross_entropy, found.status, found.multipliers

            return run_chunks(compute, replicates, plan)

        def compute(first: int) -> tuple[np.ndarray, np.ndarray]:
            replicates = range(max(first, wanted.start), min(first + _ROUND, wanted.stop))
            values = np.zeros((_ROUND, importance.matrix.shape[0]))
            status, rows = np.zeros(_ROUND, np.int8), np.array(replicates) - first
            starts = np.zeros((_ROUND, len(own))) if own.any() else None
            whole = of_subset(full, replicates, starts)
            if starts is not None:
                starts[rows] = np.nan_to_num(whole[3] - full.multipliers) * own
            for subset, refit in enumerate(estimates):
                divergence, _, codes, _ = (
                    whole if refit is full else of_subset(refit, replicates, starts)
                )
                values[rows] += np.outer(divergence, importance.matrix[:, [subset]].toarray())
                status[rows] = np.maximum(status[rows], codes)
            values[rows] /= whole[1][:, None]
            return values, status

        return run_chunks(compute, wanted, Plan(_ROUND, 0), progress, partial=True)

    def influence(self) -> np.ndarray:
        """These values lie near a bound of zero, where BCa's expansion does not hold."""
        raise DataError("Information values have no BCa interval. Use the default method.")
