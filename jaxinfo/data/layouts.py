"""Which rows make up each case: long data, and data with one row per case."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxinfo.data import cells
from jaxinfo.data.encoding import Rows
from jaxinfo.data.frames import Frame
from jaxinfo.errors import DataError, listing, unknown_name
from jaxinfo.memory import require_memory


def naming(noun: str, labels: pd.Index, owner: np.ndarray | None = None) -> cells.Where:
    """Names the cases or rows at some positions, each of which belongs to `owner`'s label."""

    def where(positions: np.ndarray) -> str:
        at_fault = np.unique(positions if owner is None else owner[positions])
        return f"{noun}{'s' * (len(at_fault) > 1)} {listing(labels[at_fault].to_list())}"

    return where


@dataclass(frozen=True)
class Slots:
    """Which alternative stands in each of the J columns of a case's arrays.

    Usually every case has the same ones, with the reference first. When alternatives have no
    coefficients of their own and each case sees few of them, a case's are packed to the left.

    Attributes:
        alternatives: the labels, in the order shown to users.
        codes: (1, J) or (n, J) positions in `alternatives`; −1 for an empty slot.
    """

    alternatives: pd.Index
    codes: np.ndarray

    @classmethod
    def shared(cls, alternatives: pd.Index, reference: int) -> Slots:
        """The same slots for every case."""
        others = np.delete(np.arange(len(alternatives)), reference)
        return cls(alternatives, np.concatenate([[reference], others])[None])

    @property
    def labels(self) -> list[Any]:
        """The alternative in each slot, if every case has the same."""
        alternatives = self.alternatives.to_list()
        return [alternatives[code] for code in self.codes[0]]

    @property
    def packed(self) -> bool:
        """Whether slots mean different alternatives in different cases."""
        return self.codes.shape[1] < len(self.alternatives)

    def take(self, cases: np.ndarray) -> Slots:
        """The slots of some cases."""
        return Slots(self.alternatives, self.codes[cases]) if self.packed else self

    def spread(self, by_slot: np.ndarray) -> np.ndarray:
        """From cases × slots to cases × alternatives, with zeros for the absent ones."""
        if not self.packed:
            return by_slot[:, np.argsort(self.codes[0])]
        shape = (len(by_slot), len(self.alternatives))
        what = f"A table of {shape[0]:,} cases × {shape[1]:,} alternatives"
        require_memory(shape[0] * shape[1], what, "Work on fewer cases at a time.")
        dense = np.zeros(shape, by_slot.dtype)
        case, slot = np.nonzero(self.codes >= 0)
        dense[case, self.codes[case, slot]] = by_slot[case, slot]
        return dense

    def moved(self, by_slot: np.ndarray, target: Slots, blank: float) -> np.ndarray:
        """(n, J, ...) values in other slots for the same cases; `blank` where these have none."""
        if self.alternatives.equals(target.alternatives) and np.array_equal(
            self.codes, target.codes
        ):
            return by_slot
        numbers = np.broadcast_to(np.arange(1, self.codes.shape[1] + 1), self.codes.shape)
        positions = self.alternatives.get_indexer(target.alternatives)[target.codes]
        source = np.take_along_axis(self.spread(numbers), positions, axis=1) - 1
        values = by_slot[np.arange(len(by_slot))[:, None], source]
        absent = (source < 0) | (positions < 0) | (target.codes < 0)
        values[np.broadcast_to(absent, values.shape[:2])] = blank
        return values

    def gather(self, by_alternative: np.ndarray) -> np.ndarray:
        """The inverse of `spread`. A single row stands for every case."""
        if self.packed:
            return np.take_along_axis(by_alternative, self.codes, axis=1) * (self.codes >= 0)
        return by_alternative[:, self.codes[0]] if self.codes[0, 0] else by_alternative


def position_of(label: Hashable, alternatives: pd.Index) -> int:
    """Where a label stands among the alternatives. 1 and "1" name the same one."""
    labels = alternatives.to_list()
    if label in labels:
        return labels.index(label)
    if str(label) in (texts := list(map(str, labels))):
        return texts.index(str(label))
    raise unknown_name("alternative", label, labels)


def recode(found: pd.Index, known: pd.Index, fault: str) -> np.ndarray:
    """The position of each label among the known ones. `fault` begins the error if one is not."""
    if found is known:
        return np.arange(len(known))
    positions = known.get_indexer(found)
    if (positions < 0).all():
        # Files and users disagree about types: 1 and "1" are one label.
        positions = known.astype(str).get_indexer(found.astype(str))
    meanings = [cells.flag_of(label) for label in known]
    if sorted(meanings, key=str) == [False, True]:
        by_meaning = dict(zip(meanings, range(2), strict=True))
        positions = np.array([by_meaning.get(cells.flag_of(label), -1) for label in found])
    if (positions < 0).any():
        raise DataError(
            f"{fault} Unknown: {listing(found[positions < 0].to_list())}. "
            f"Known: {listing(known.to_list(), 12)}."
        )
    return positions


def outcome_labels(column: pd.Series, where: cells.Where) -> tuple[np.ndarray, pd.Index]:
    """Codes and labels of an outcome. "No" comes before "yes" however each is spelt."""
    codes, found = cells.labels(column, where)
    meanings = [cells.flag_of(label) for label in found]
    declared = isinstance(column.dtype, pd.CategoricalDtype) and len(found) == 2
    if set(meanings) == {False, True} and not declared:
        spellings = found[[meanings.index(False), meanings.index(True)]]
        return np.array(meanings, dtype=int)[codes], spellings
    cells.refuse_respellings(column, codes, found)
    return codes, found


class RowLayout:
    """Data in which a row is a case."""

    def __init__(self, frame: Frame) -> None:
        self.cases = frame.index
        self.case_of_row = np.arange(len(frame))
        self.available_rows = slice(None)
        where = naming("row", frame.index)
        self.case_rows = Rows(len(frame), frame.names, frame.column, where)


class LongLayout:
    """Data in which a row is one alternative of one case. Cases are sorted by label.

    Attributes:
        rows: the available rows.
        case_rows: one row per case, for columns that must not vary within a case.
        case_of_row: the case of each row of the frame.
        case_codes, alternative_codes: of each available row.
    """

    def __init__(
        self, frame: Frame, case: Hashable, alternative: Hashable, available: Hashable | None
    ) -> None:
        self._frame = frame
        by_row = naming("row", frame.index)
        self.case_of_row, cases = cells.labels(frame.column(case), by_row)
        self.cases = cases.rename(case)
        self._everywhere = naming("case", cases, self.case_of_row)
        codes, self.alternatives = cells.levels(
            frame.column(alternative), self._everywhere, within=self.case_of_row
        )
        places = self.case_of_row * len(self.alternatives)
        places += codes
        self._in_order = bool((places[1:] > places[:-1]).all())
        if not self._in_order:
            self._refuse_repeats(places, alternative)
        self.available_rows: np.ndarray | slice = slice(None)
        if available is not None:
            self.available_rows = np.flatnonzero(
                cells.flags(frame.column(available), self._everywhere)
            )
            offered = np.bincount(codes[self.available_rows], minlength=len(self.alternatives)) > 0
            self.alternatives, codes = self.alternatives[offered], (offered.cumsum() - 1)[codes]
        self.case_codes = self.case_of_row[self.available_rows]
        self.alternative_codes = codes[self.available_rows]
        self._sizes = np.bincount(self.case_codes, minlength=len(cases))
        by_case = naming("case", cases)
        if not self._sizes.all():
            raise DataError(
                f"No alternative is available in {by_case(np.flatnonzero(self._sizes == 0))}. "
                f"Correct column {available!r}, or drop those cases."
            )
        labelled, where = frozenset([alternative]), naming("case", cases, self.case_codes)
        self.rows = Rows(len(self.case_codes), frame.names, self._by_row, where, labelled)
        self.case_rows = Rows(len(cases), frame.names, self._by_case, by_case, labelled)
        self.all_rows = Rows(len(frame), frame.names, frame.column, self._everywhere, labelled)

    def arrange(self, slots: Slots, known: np.ndarray, may_pack: bool) -> tuple[Slots, np.ndarray]:
        """The slots to use, and the row that fills each of them, (n, J), or −1.

        Args:
            known: the position in `slots.alternatives` of each of this data's alternatives.
        """
        cases, width, count = len(self.cases), len(slots.alternatives), len(self.case_codes)
        slot_of = np.argsort(slots.codes[0])[known]
        if self._in_order and count == cases * width:
            return slots, np.arange(count).reshape(cases, width).take(np.argsort(slot_of), axis=1)
        pack = may_pack and 1.5 * self._sizes.max() < width
        if pack:
            width, codes = max(int(self._sizes.max()), 2), known[self.alternative_codes]
            order = np.argsort(self.case_codes * len(slots.alternatives) + codes, kind="stable")
            slot = np.empty(count, dtype=np.intp)
            slot[order] = np.arange(count) - np.repeat(
                self._sizes.cumsum() - self._sizes, self._sizes
            )
        else:
            slot = slot_of[self.alternative_codes]
        advice = "Check that `case` and `alternative` name the right columns."
        require_memory(4 * cases * width, f"{cases:,} cases × {width:,} alternatives", advice)
        filling = np.full((cases, width), -1, dtype=np.intp)
        filling.reshape(-1)[self.case_codes * width + slot] = np.arange(count)
        if pack:
            slots = Slots(slots.alternatives, np.where(filling >= 0, codes[filling], -1))
        return slots, filling

    def chosen_rows(self, outcome: pd.Series) -> np.ndarray:
        """Which of the available rows each case chose, given the outcome on all rows."""
        if not isinstance(self.available_rows, slice):
            self._refuse_unavailable_choices(outcome)
            outcome = outcome.take(self.available_rows)
        rows = np.flatnonzero(cells.flags(outcome, self.rows.where))
        cases = self.case_codes[rows]
        counts = np.bincount(cases, minlength=len(self.cases))
        for fault, what in [(counts == 0, "No"), (counts > 1, "More than one")]:
            if fault.any():
                raise DataError(
                    f"{what} alternative is chosen in {self.case_rows.where(np.flatnonzero(fault))}"
                    f". Column {outcome.name!r} must mark exactly one row of each case."
                )
        by_case = np.empty_like(rows)
        by_case[cases] = rows
        return by_case

    def _refuse_unavailable_choices(self, outcome: pd.Series) -> None:
        stated = outcome.notna().to_numpy(copy=True)
        stated[self.available_rows] = False
        if len(rows := np.flatnonzero(stated)):
            marked = cells.flags(outcome.iloc[rows], lambda at: self._everywhere(rows[at]))
            if marked.any():
                raise DataError(
                    f"The chosen alternative is unavailable in {self._everywhere(rows[marked])}. "
                    "Correct the availability, or drop those cases."
                )

    def _refuse_repeats(self, places: np.ndarray, alternative: Hashable) -> None:
        dense = len(self.cases) * len(self.alternatives) < 4 * len(places)
        if np.bincount(places).max() > 1 if dense else pd.Index(places).has_duplicates:
            repeats = np.flatnonzero(pd.Index(places).duplicated())
            example = self.alternatives.to_list()[places[repeats[0]] % len(self.alternatives)]
            raise DataError(
                f"An alternative is repeated within {self._everywhere(repeats)}, such as "
                f"{listing([example])} in column {alternative!r}. "
                "`case` must identify one choice; name the person with `panel`."
            )

    @cached_property
    def _some_row(self) -> np.ndarray:
        rows = np.empty(len(self.cases), dtype=np.intp)
        rows[self.case_codes] = np.arange(len(self.case_codes))
        return rows

    def _by_row(self, name: Hashable) -> pd.Series:
        column = self._frame.column(name)
        return (
            column if isinstance(self.available_rows, slice) else column.take(self.available_rows)
        )

    def _by_case(self, name: Hashable) -> pd.Series:
        column = self._by_row(name)
        if column.dtype.kind == "f":
            values = cells.numbers(column, self.rows.where)
        elif column.dtype.kind in "iu" and not column.hasnans:
            values = column.to_numpy()
        else:
            values = cells.labels(column, self.rows.where)[0]
        varies = values != values[self._some_row][self.case_codes]
        if varies.any():
            raise DataError(
                f"Column {name!r} varies within {self.rows.where(np.flatnonzero(varies))}, but "
                "weights, panel ids and the formula's second part describe a whole case. "
                "An attribute of the alternatives goes in the formula's first or third part."
            )
        return pd.Series(column.array[self._some_row], name=name, copy=False)
