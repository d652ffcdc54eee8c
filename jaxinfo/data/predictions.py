"""Reading any model's predicted probabilities, with the choices that were then observed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxinfo.backend.threads import on_threads, runs_in_cache
from jaxinfo.data import cells
from jaxinfo.data.frames import Frame, as_pandas
from jaxinfo.data.layouts import Slots, naming, recode
from jaxinfo.data.sampling import Sampling, read_sampling
from jaxinfo.errors import DataError, listing

_FLOAT32_ROUNDING = 1e-5


@dataclass(frozen=True)
class Outcomes:
    """Cases, what each could choose from, and what it chose.

    Attributes:
        available: (n, J) booleans, or (1, J) if everything always is.
        chosen: (n,) slots.
        kept: which rows of the user's tables these cases are; those of zero weight are not.
    """

    cases: pd.Index
    slots: Slots
    available: np.ndarray
    chosen: np.ndarray
    sampling: Sampling
    kept: np.ndarray

    @property
    def where(self) -> cells.Where:
        """Names the cases at some positions."""
        return naming("case", self.cases)

    @cached_property
    def weights(self) -> np.ndarray:
        """Case weights whose total is the number of cases counted."""
        return self.sampling.case_weights

    @property
    def labels(self) -> pd.Index:
        """The alternative that each case chose."""
        return self.slots.alternatives[self.at_chosen(self.slots.codes)]

    def mean(self, by_case: Any) -> float:
        """A weighted mean over the cases."""
        return float(self.weights @ by_case / self.weights.sum())

    def at_chosen(self, by_slot: np.ndarray) -> np.ndarray:
        """Each case's value for its chosen alternative."""
        if len(by_slot) > 1 and by_slot.flags.c_contiguous:
            return by_slot.take(np.arange(len(self.chosen)) * by_slot.shape[1] + self.chosen)
        rows = np.arange(len(self.chosen)) if len(by_slot) > 1 else 0
        return by_slot[rows, self.chosen]

    def shares(self, log_p: np.ndarray | None = None) -> np.ndarray:
        """Mean probabilities by alternative; by default the observed shares."""
        weights, codes = self.weights / self.weights.sum(), self.slots.codes
        size = len(self.slots.alternatives)
        if log_p is None:
            return np.bincount(self.at_chosen(codes), weights, size)
        if self.slots.packed:
            mass = np.exp(log_p) * weights[:, None]
        else:
            runs = runs_in_cache(*log_p.shape)
            mass = np.sum(on_threads(lambda run: weights[run] @ np.exp(log_p[run]), runs), axis=0)
        return np.bincount(np.maximum(codes, 0).ravel(), mass.ravel(), size)


def read_outcomes(
    probabilities: Any, choices: Any, available: Any = None, **sampling: Any
) -> Outcomes:
    """The cases and alternatives of a table of predictions, with what was chosen.

    Args:
        sampling: `weights`, `frequencies` and `panel`, each with a value per case, or None.
    """
    table = _as_table(probabilities, "probabilities")
    cases, labels = table.index, table.columns
    if labels.has_duplicates:
        raise DataError(
            f"The predictions have two columns named {listing(labels[labels.duplicated()])}."
        )
    if not isinstance(probabilities, pd.DataFrame) and isinstance(choices, pd.Series):
        cases = choices.index if len(choices) == len(cases) else cases
    where = naming("case", cases)
    column = by_case(choices, cases, "choices")
    chosen = column.to_numpy()
    by_position = isinstance(labels, pd.RangeIndex) and labels.start == 0 and labels.step == 1
    if not (
        by_position
        and chosen.dtype.kind in "iu"
        and 0 <= chosen.min() <= chosen.max() < len(labels)
    ):
        codes, found = cells.labels(column, where)
        advice = " Choices are 0-based positions when the predictions are an array." * by_position
        chosen = recode(found, labels, f"`choices` has labels that the predictions lack.{advice}")[
            codes
        ]
    offered = np.ones((1, len(labels)), dtype=bool)
    if available is not None:
        flags = _align(_as_table(available, "available"), cases, labels, "available")
        offered = np.column_stack(
            [cells.flags(flags.iloc[:, j], where) for j in range(len(labels))]
        )
        if (missing := ~offered[np.arange(len(cases)), chosen]).any():
            raise DataError(
                f"The chosen alternative is unavailable in {where(np.flatnonzero(missing))}."
            )
    columns = {name: by_case(v, cases, name) for name, v in sampling.items() if v is not None}
    drawn = read_sampling(len(cases), where, **columns)
    slots, kept = Slots.shared(labels, 0), drawn.mass > 0
    outcomes = Outcomes(cases, slots, offered, chosen, drawn, kept)
    if kept.all():
        return outcomes
    return replace(
        outcomes,
        cases=cases[kept],
        available=offered if available is None else offered[kept],
        chosen=chosen[kept],
        sampling=drawn.take(np.flatnonzero(kept)),
    )


def read_log_probabilities(probabilities: Any, outcomes: Outcomes, what: str) -> np.ndarray:
    """Checked log-probabilities, in the outcomes' slots.

    Args:
        what: names the table in errors.
    """
    table, slots, where = _as_table(probabilities, what), outcomes.slots, outcomes.where
    if len(table) == len(outcomes.kept) > len(outcomes.cases):
        in_order = _is_default(table.index) or not outcomes.cases.isin(table.index).all()
        table = table[outcomes.kept] if in_order else table.loc[outcomes.cases]
        table = table.set_axis(outcomes.cases)
    elif (
        len(table) > len(outcomes.cases) and not _is_default(table.index) and table.index.is_unique
    ):
        table = table[table.index.isin(outcomes.cases)]
    table = _align(table, outcomes.cases, slots.alternatives, what)
    try:
        p = slots.gather(table.to_numpy(dtype=np.float64, na_value=np.nan))
    except TypeError, ValueError:
        columns = (cells.numbers(table[name], where) for name in table.columns)
        p = slots.gather(np.column_stack(list(columns)))
    if not outcomes.available.all():
        if (stray := ((p > _FLOAT32_ROUNDING) & ~outcomes.available).any(axis=1)).any():
            raise DataError(
                f"The {what} give probability to an unavailable alternative in "
                f"{where(np.flatnonzero(stray))}. Renormalise them over the available ones."
            )
        p = np.where(outcomes.available, p, 0)
    totals = p @ np.ones(p.shape[1])
    cells.require_finite(totals, f"The table of {what}", where)
    if p.min() < 0:
        raise DataError(f"The {what} are negative in {where(np.flatnonzero(p.min(axis=1) < 0))}.")
    error = np.abs(totals - 1)
    if error.max() > _FLOAT32_ROUNDING and (off := error > _rounding_error(p)).any():
        raise DataError(
            f"The {what} do not sum to 1 in {where(np.flatnonzero(off))}: the first sums to "
            f"{totals[off][0]:.6g}. There must be a column for every alternative."
        )
    if (zero := outcomes.at_chosen(p) == 0).any():
        raise DataError(
            f"The {what} are 0 for the chosen alternative in {where(np.flatnonzero(zero))}, so the "
            "information is minus infinity. Use unrounded or smoothed probabilities."
        )
    log_p = np.empty(p.shape)

    def fill(run: slice) -> None:
        with np.errstate(divide="ignore"):
            np.log(p[run] / totals[run, None], out=log_p[run])

    on_threads(fill, runs_in_cache(*p.shape))
    return log_p


def by_case(values: Any, cases: pd.Index, what: str) -> pd.Series:
    """One value per case: by label from a Series with the cases' index, else by position."""
    if not isinstance(values, pd.Series):
        if isinstance(values, str) or np.ndim(values) != 1:
            raise DataError(f"`{what}` must hold one value for each case.")
        values = pd.Series(np.asarray(values) if hasattr(values, "__array__") else values)
    return _align_rows(values, cases, what).rename(values.name or what)


def _as_table(values: Any, what: str) -> pd.DataFrame:
    if isinstance(values, pd.DataFrame):
        table = values
    elif hasattr(values, "columns") or isinstance(values, dict):
        table = as_pandas(Frame(values))
    else:
        try:
            array = np.asarray(values)
        except ValueError:
            raise DataError(f"The rows of the {what} differ in length.") from None
        if array.ndim != 2:
            raise DataError(
                f"The {what} must be a table of cases × alternatives, not of shape {array.shape}. "
                "For a binary model pass both columns, as predict_proba returns them."
            )
        table = pd.DataFrame(array, copy=False)
    if not len(table) or table.shape[1] < 2:
        raise DataError(f"The {what} need at least one case and two alternatives.")
    return table


def _is_default(index: pd.Index) -> bool:
    return index.name is None and index.equals(pd.RangeIndex(len(index)))


def _align(table: pd.DataFrame, cases: pd.Index, labels: pd.Index, what: str) -> pd.DataFrame:
    same = len(table.columns) == len(labels) and table.columns.isin(labels).all()
    if same and not table.columns.equals(labels):
        table = table[labels]
    elif not same and not (
        len(table.columns) == len(labels) and (_is_default(table.columns) or _is_default(labels))
    ):
        raise DataError(
            f"The {what} have the columns {listing(table.columns.to_list(), 12)}, but the "
            f"alternatives are {listing(labels.to_list(), 12)}."
        )
    return _align_rows(table, cases, what)


def _align_rows(values: Any, cases: pd.Index, what: str) -> Any:
    if len(values) != len(cases):
        raise DataError(f"There are {len(cases):,} cases, but `{what}` has {len(values):,} rows.")
    index = values.index
    if index.equals(cases) or _is_default(index):
        return values
    shuffled = index.is_unique and cases.is_unique and index.isin(cases).all()
    # `wide_to_long` numbers its cases by position, whatever the wide table's own index was.
    renumbered = cases.name == "case" != index.name and _is_default(cases.rename(None))
    if shuffled and not (renumbered or _is_default(cases)):
        return values.loc[cases]
    # A default index may or may not be meant as labels. It matters only if it could be.
    if _is_default(cases) and not shuffled:
        return values
    raise DataError(
        f"The index of `{what}` differs from that of the predictions. Give both the same index, "
        "or pass arrays to match them by position."
    )


def _rounding_error(p: np.ndarray) -> float:
    """How far from 1 a sum may be, if the probabilities were saved with few decimals."""
    for decimals in range(2, 7):
        if np.allclose(p, p.round(decimals), rtol=0, atol=1e-7):
            return min(0.05, max(_FLOAT32_ROUNDING, 0.51 * p.shape[1] * 10.0**-decimals))
    return _FLOAT32_ROUNDING
