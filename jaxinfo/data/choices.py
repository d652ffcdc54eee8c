"""Reading choice data: a frame and a formula to checked columns, arranged by case."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxinfo.data import cells
from jaxinfo.data.encoding import Encoder, fit_encoder
from jaxinfo.data.expressions import Context, names_in
from jaxinfo.data.factors import (
    evaluate_outcome,
    outcome_uses_whole_column,
    whole_column_error,
)
from jaxinfo.data.formulas import Formula, Part, caller_context, parse_formula
from jaxinfo.data.frames import Frame, as_frame
from jaxinfo.data.layouts import LongLayout, RowLayout, Slots, outcome_labels, position_of, recode
from jaxinfo.data.responses import Responses, read_responses
from jaxinfo.data.sampling import Sampling, read_sampling
from jaxinfo.data.variables import Rows
from jaxinfo.errors import DataError, listing


class Roles(NamedTuple):
    """The columns that have a job outside the formula."""

    case: Hashable | None = None
    alternative: Hashable | None = None
    available: Hashable | None = None
    weights: Hashable | None = None
    frequencies: Hashable | None = None
    panel: Hashable | None = None
    prior: Hashable | None = None


@dataclass(frozen=True)
class ChoiceData:
    """Checked columns, and where each case finds its values in them.

    Attributes:
        case_of_row: the case of each row of the frame.
        available_rows: the rows of the frame that the columns hold.
        filling: (n, J) the row that fills each slot; −1 where unavailable.
        generic, specific: columns by row.
        individual: columns by case.
        log_prior: (n, J), up to a constant for each case; None if uniform.
        chosen: (n,) slots, or None if the choices were not observed.
        inherited: (n, J, P) the features of the earlier fit that gave the prior, if one did.
        origins: (n,) positions among the table's cases, if these are not just those; −1 for the
            later choices of a ranking.
        responses: ranks or counts, which stand in place of `chosen`.
        categories: (n,) codes, for each column that the model's family reads.
        grouped: these are the single choices that ranks or counts stand for.
    """

    cases: pd.Index
    case_of_row: np.ndarray
    available_rows: np.ndarray | slice
    slots: Slots
    filling: np.ndarray
    generic: list[np.ndarray]
    individual: list[np.ndarray]
    specific: list[np.ndarray]
    log_prior: np.ndarray | None
    chosen: np.ndarray | None
    sampling: Sampling
    inherited: np.ndarray | None = None
    origins: np.ndarray | None = None
    responses: Responses | None = None
    categories: Mapping[str, np.ndarray] = frozendict()
    grouped: bool = False

    @property
    def mass(self) -> np.ndarray:
        """How much each case weighs in a mean, with everyone that its counts stand for."""
        if self.responses is None or self.responses.kind != "counts":
            return self.sampling.mass
        return self.sampling.mass * self.responses.values.sum(axis=1)

    def counted(self) -> ChoiceData:
        """The single choices that enter the likelihood. Cases of zero weight have none."""
        keep = np.flatnonzero(self.mass > 0)
        if self.responses is None:
            return self if len(keep) == len(self.cases) else self.take(keep)
        ranked, counts = self.responses.kind == "ranking", self.sampling.counts
        if ranked and self.sampling.frequencies is not None:
            keep = keep[self.sampling.take(keep).copies()]
        responses = self.responses._replace(values=self.responses.values[keep])
        case, slot, among = responses.choices(self.filling[keep] >= 0)
        single, first = self.take(keep[case]), np.diff(case, prepend=-1) > 0
        if ranked:
            sampling = replace(single.sampling, frequencies=None, rankings=case)
        else:
            sampling = replace(
                single.sampling, frequencies=counts[keep[case]] * responses.values[case, slot]
            )
        return replace(
            single,
            filling=np.where(among, single.filling, -1),
            chosen=slot,
            grouped=True,
            sampling=sampling,
            origins=np.where(first | (not ranked), keep[case], -1),
        )

    def take(self, cases: np.ndarray) -> ChoiceData:
        """Some of the table's cases, by position, without their `responses`."""
        position = np.full(len(self.cases), -1)
        position[cases[::-1]] = np.arange(len(cases))[::-1]
        by_case = {
            name: getattr(self, name) for name in ("filling", "log_prior", "chosen", "inherited")
        }
        return replace(
            self,
            cases=self.cases[cases],
            case_of_row=position[self.case_of_row],
            slots=self.slots.take(cases),
            individual=[column[cases] for column in self.individual],
            sampling=self.sampling.take(cases),
            origins=cases,
            responses=None,
            categories={name: codes[cases] for name, codes in self.categories.items()},
            **{name: array[cases] for name, array in by_case.items() if array is not None},
        )

    def laid_out_as(self, alternatives: pd.Index) -> ChoiceData:
        """The same cases with these alternatives, in this order, as everyone's slots."""
        slots, blanks = (
            Slots.shared(alternatives, 0),
            {"filling": -1, "log_prior": 0, "inherited": 0},
        )
        moved: dict[str, Any] = {
            name: self.slots.moved(array, slots, blank)
            for name, blank in blanks.items()
            if (array := getattr(self, name)) is not None
        }
        return replace(self, slots=slots, chosen=None, **moved)


@dataclass(frozen=True)
class ChoiceReader:
    """Reads new data as the training data was read.

    Attributes:
        encoders: for the generic, individual and specific parts of the formula.
        slots: the alternatives, with the reference first.
        whole_column_outcome: the left side is one such as I(y > y.median()).
        levels: of each category that the model's family reads.
        packs: slots need not hold the same alternative in every case.
    """

    formula: Formula
    roles: Roles
    encoders: tuple[Encoder, Encoder, Encoder]
    slots: Slots
    context: Context
    whole_column_outcome: bool = False
    levels: Mapping[str, pd.Index] = frozendict()
    packs: bool = True

    @property
    def generic_only(self) -> bool:
        """Whether no coefficient belongs to a particular alternative."""
        return not (self.encoders[1].names or self.encoders[2].names)

    def read(self, data: Any, *, observed: bool, weighted: bool = False) -> ChoiceData:
        """Read new cases; with their choices if `observed`, and their weights if either is set."""
        # Only the training table is read with both, and its outcome is the one that was fitted.
        if observed and not weighted and self.whole_column_outcome:
            raise whole_column_error(self.formula.outcome)
        layout = _layout_of(as_frame(data), self.roles)
        rows = _rows_by_part(layout)
        columns = [encoder.encode(at) for encoder, at in zip(self.encoders, rows, strict=True)]
        outcome = self.formula.outcome
        if weighted and outcome is not None and self.formula.response == "counts":
            observed |= names_in(outcome).values - set(self.context) <= set(layout.case_rows.names)
        found = self.arrange(layout, columns, observed)
        if not weighted:
            return found
        unclustered = replace(self, roles=self.roles._replace(panel=None))
        return replace(found, sampling=unclustered._sampling(layout.case_rows))

    def arrange(
        self, layout: LongLayout | RowLayout, columns: list[list[np.ndarray]], observed: bool
    ) -> ChoiceData:
        """Place the encoded columns in the model's slots."""
        outcome = self.formula.outcome if observed else None
        known, chosen, prior, responses = self.slots.alternatives, None, None, None
        if isinstance(layout, LongLayout):
            slots, found = self.slots, layout.alternatives
            if self.generic_only and found is not known and not found.isin(known).all():
                slots = Slots.shared(known.append(found[~found.isin(known)]), 0)
            codes = recode(found, slots.alternatives, _unseen(self.roles.alternative))
            slots, filling = layout.arrange(slots, codes, self.generic_only and self.packs)
            if outcome is not None and self.formula.response is not None:
                column = evaluate_outcome(outcome, layout.all_rows, self.context)
                responses = read_responses(self.formula.response, column, layout, filling)
            elif outcome is not None:
                rows = layout.chosen_rows(evaluate_outcome(outcome, layout.all_rows, self.context))
                chosen = np.flatnonzero(filling == rows[:, None]) % filling.shape[1]
            if self.roles.prior is not None:
                prior = np.log(read_prior(layout.rows, self.roles.prior))[filling]
        else:
            slots = self.slots
            filling = np.broadcast_to(np.intp(0), (len(layout.cases), len(known)))
            if outcome is not None:
                column = evaluate_outcome(outcome, layout.case_rows, self.context)
                codes, found = cells.labels(column, layout.case_rows.where)
                positions = recode(found, known, _unseen(column.name))
                chosen = np.argsort(slots.codes[0])[positions][codes]
        sampling = self._sampling(layout.case_rows) if observed else Sampling(len(layout.cases))
        generic, individual, specific = columns
        placed = (layout.cases, layout.case_of_row, layout.available_rows, slots, filling)
        categories = {name: self._codes(name, layout.case_rows) for name in self.levels}
        choices = ChoiceData(*placed, generic, individual, specific, prior, chosen, sampling)
        return replace(choices, responses=responses, categories=categories)

    def _codes(self, name: str, rows: Rows) -> np.ndarray:
        codes, found = cells.levels(rows.read(name), rows.where)
        fault = f"Column {name!r} has levels that the model was not fitted on."
        return recode(found, self.levels[name], fault)[codes]

    def _sampling(self, rows: Rows) -> Sampling:
        names = (self.roles.weights, self.roles.frequencies, self.roles.panel)
        columns = (None if name is None else rows.read(name) for name in names)
        return read_sampling(rows.count, rows.where, *columns)


def read_choices(
    formula_text: str,
    frame: Frame,
    roles: Roles,
    reference: Hashable | None,
    categories: Sequence[str] = (),
    packs: bool = True,
) -> tuple[ChoiceReader, ChoiceData]:
    """Read training data, and learn how to read new data as a family needs it."""
    layout = _layout_of(frame, roles)
    formula = parse_formula(formula_text, (name for name in frame.names if name not in roles))
    if isinstance(layout, RowLayout):
        _refuse_forgotten_layout(formula, frame)
        if formula.response is not None:
            raise DataError(
                f"{formula.response}() is for long data: name the `case` and `alternative` columns."
            )
    context = caller_context(formula, frame.names)
    if isinstance(layout, LongLayout):
        parts, alternatives = _long_parts(formula), layout.alternatives
    else:
        parts, alternatives = _row_parts(formula), _outcomes(formula, layout.case_rows, context)
    if len(alternatives) < 2:
        raise DataError(
            f"A choice needs at least two alternatives, but there is only "
            f"{listing(alternatives.to_list())}."
        )
    generic, individual, specific = (
        fit_encoder(part, rows, context, constant=constant)
        for part, rows, constant in zip(
            parts, _rows_by_part(layout), [False, True, False], strict=True
        )
    )
    slots = Slots.shared(
        alternatives, 0 if reference is None else position_of(reference, alternatives)
    )
    rows = layout.all_rows if isinstance(layout, LongLayout) else layout.case_rows
    whole = formula.outcome is not None and outcome_uses_whole_column(
        formula.outcome, rows, context
    )
    encoders = (generic[0], individual[0], specific[0])
    levels = {
        name: cells.levels(layout.case_rows.read(name), layout.case_rows.where)[1]
        for name in categories
    }
    reader = ChoiceReader(formula, roles, encoders, slots, context, whole, levels, packs)
    return reader, reader.arrange(layout, [generic[1], individual[1], specific[1]], True)


def read_prior(rows: Rows, name: Hashable) -> np.ndarray:
    """A column of positive prior weights."""
    prior = cells.numbers(rows.read(name), rows.where)
    if prior.min() <= 0:
        raise DataError(
            f"The prior {name!r} must be positive, but is not in "
            f"{rows.where(np.flatnonzero(prior <= 0))}. Mark impossible alternatives unavailable."
        )
    return prior


def _refuse_forgotten_layout(formula: Formula, frame: Frame) -> None:
    """Long data, read as a row per case, would give a binary logit with other coefficients."""
    outcome = formula.outcome and formula.outcome.expr
    if not {"case", "alternative", outcome} <= set(frame.names):
        return
    marks, cases = frame.column(outcome), frame.column("case")
    if (
        marks.dtype.kind in "biu"
        and marks.isin([0, 1]).all()
        and (marks.groupby(cases).sum() == 1).all()
    ):
        raise DataError(
            "This is long data, with one chosen row in each case. Name its `case` and "
            "`alternative` columns; or, for a binary logit of its rows, drop one of them."
        )


def _unseen(column: Hashable) -> str:
    return f"Column {column!r} has alternatives that the model was not fitted on."


def _layout_of(frame: Frame, roles: Roles) -> LongLayout | RowLayout:
    if roles.case is not None and roles.alternative is not None:
        if roles[:2] == ("case", "alternative") and not set(roles[:2]) & set(frame.names):
            raise DataError(
                "The data has no columns 'case' and 'alternative'. If it has a row per case, "
                "reshape it with wide_to_long."
            )
        return LongLayout(frame, roles.case, roles.alternative, roles.available)
    for role in ("case", "alternative", "available", "prior"):
        if getattr(roles, role) is not None:
            raise DataError(
                f"`{role}` is for long data, which needs both `case` and `alternative`."
            )
    return RowLayout(frame)


def _rows_by_part(layout: LongLayout | RowLayout) -> tuple[Rows, Rows, Rows]:
    rows = layout.rows if isinstance(layout, LongLayout) else layout.case_rows
    return rows, layout.case_rows, rows


def _long_parts(formula: Formula) -> tuple[Part, ...]:
    if len(formula.parts) > 3:
        raise DataError(
            f"{formula.text!r} has {len(formula.parts)} parts. There are at most three: "
            "choice ~ generic | individual-specific | alternative-specific."
        )
    # With no second part, "- 1" in the first removes the constants.
    defaults = (formula.parts[0], Part((), formula.parts[0].intercept), Part((), False))
    return formula.parts + defaults[len(formula.parts) :]


def _row_parts(formula: Formula) -> tuple[Part, ...]:
    if len(formula.parts) > 1:
        raise DataError(
            "A formula with | is for long data: name the `case` and `alternative` columns, "
            "after reshaping wide data with wide_to_long."
        )
    return Part((), False), formula.parts[0], Part((), False)


def _outcomes(formula: Formula, rows: Rows, context: Context) -> pd.Index:
    if formula.outcome is None:
        raise DataError(f"{formula.text!r} has no left side to name the outcome.")
    column = evaluate_outcome(formula.outcome, rows, context)
    found = outcome_labels(column, rows.where)[1]
    if column.dtype.kind == "f" and len(found) > 2 and (found % 1 != 0).any():
        raise DataError(
            f"The outcome {column.name!r} must hold labels, but has {len(found):,} different "
            f"numbers, such as {listing(found[found % 1 != 0][:3])}. Group it into classes."
        )
    return found
