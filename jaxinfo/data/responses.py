"""Ranks and counts on the left of a formula, and the single choices that they stand for."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxinfo.data import cells
from jaxinfo.data.layouts import LongLayout
from jaxinfo.errors import DataError


class Responses(NamedTuple):
    """What was observed of each alternative.

    Attributes:
        kind: "ranking" or "counts".
        values: (n, J) ranks or counts; zero for an alternative that has none.
    """

    kind: str
    values: np.ndarray

    def choices(self, available: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The case and the slot of each single choice, and (choices, J) what it was among.

        A ranking is a series of choices, each among the alternatives not yet placed.
        """
        case, slot = np.nonzero(self.values)
        if self.kind == "counts":
            return case, slot, available[case]
        order = np.lexsort((self.values[case, slot], case))
        case, slot = case[order], slot[order]
        ranks, own = self.values[case], self.values[case, slot, None]
        among = available[case] & ((ranks == 0) | (ranks >= own))
        real = (among.sum(axis=1) > 1) | (np.diff(case, prepend=-1) > 0)
        return case[real], slot[real], among[real]


def read_responses(
    kind: str, column: pd.Series, layout: LongLayout, filling: np.ndarray
) -> Responses:
    """Check a column that has a value for every row of the table, and place it in the slots."""
    name, everywhere, where = repr(column.name), layout.all_rows.where, layout.case_rows.where
    blank = column.isna()
    if cells.is_text(column):
        blank |= column.astype(str).str.strip() == ""
    stated = np.flatnonzero(~blank)
    by_row, offered = np.zeros(len(column)), np.zeros(len(column), dtype=bool)
    offered[layout.available_rows] = True
    if kind == "counts":
        stated = np.union1d(stated, np.flatnonzero(offered))
    if len(stated):
        by_row[stated] = cells.numbers(column.iloc[stated], lambda at: everywhere(stated[at]))
    if len(rows := np.flatnonzero((by_row != 0) & ~offered)):
        raise DataError(f"{name} is given for an unavailable alternative, in {everywhere(rows)}.")
    values = np.where(filling >= 0, by_row[layout.available_rows][filling], 0)
    if kind == "counts":
        return Responses(kind, _checked_counts(values, name, where))
    stated = stated[offered[stated]]
    if len(rows := stated[(by_row[stated] < 1) | (by_row[stated] % 1 != 0)]):
        raise DataError(
            f"Ranks are whole numbers from 1, the best, but {name} is {by_row[rows[0]]:g} in "
            f"{everywhere(rows)}. Leave an unranked alternative blank."
        )
    _require_an_order(values, filling >= 0, name, where)
    return Responses(kind, values)


def _checked_counts(counts: np.ndarray, name: str, where: cells.Where) -> np.ndarray:
    if (negative := (counts < 0).any(axis=1)).any():
        raise DataError(f"The counts {name} are negative in {where(np.flatnonzero(negative))}.")
    counts = np.where(
        np.isclose(counts, counts.round(), rtol=1e-12, atol=0), counts.round(), counts
    )
    totals = counts.sum(axis=1)
    if not totals.any():
        raise DataError(f"The counts {name} are all zero.")
    if (counts % 1).any() and np.allclose(totals, 1, rtol=0.02):
        raise DataError(
            f"{name} holds shares, which do not say how many chose. Multiply them by each case's "
            "size, as in counts(share * size)."
        )
    return counts


def _require_an_order(
    ranks: np.ndarray, available: np.ndarray, name: str, where: cells.Where
) -> None:
    ordered, placed = np.sort(ranks, axis=1), (ranks > 0).sum(axis=1)
    faults = {
        "ranks nothing": (placed == 0, "Rank at least the best alternative, or drop those cases."),
        "has tied ranks": (
            ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] > 0)).any(axis=1),
            "Break the ties, or leave alternatives that tie for last blank.",
        ),
        "skips a rank": (
            (ordered[:, -1] > placed) & (placed < available.sum(axis=1)),
            "Blank alternatives count as worse than every ranked one, so ranks must run 1, 2, ...",
        ),
    }
    for fault, (cases, advice) in faults.items():
        if cases.any():
            raise DataError(f"{name} {fault} in {where(np.flatnonzero(cases))}. {advice}")
