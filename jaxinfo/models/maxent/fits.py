"""`fit_maxent`: reading a support, its prior and its targets."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from jaxinfo.backend.precision import in_float64
from jaxinfo.data.encoding import Encoder, evaluate_outcome, fit_encoder
from jaxinfo.data.formulas import Formula, caller_context, parse_formula
from jaxinfo.data.frames import Frame
from jaxinfo.data.layouts import RowLayout
from jaxinfo.data.predictions import by_case
from jaxinfo.data.sampling import non_negative
from jaxinfo.errors import DataError
from jaxinfo.models.maxent.densities import Interval, fit_density
from jaxinfo.models.maxent.moments import TargetTable, read_moments, read_targets
from jaxinfo.models.maxent.results import MaxEntFit
from jaxinfo.models.maxent.solving import solve_distribution
from jaxinfo.models.maxent.tables import complete_table, emptied_rows


@in_float64
def fit_maxent(
    formula: str,
    data: Any,
    *,
    moments: Any = None,
    prior: Any = None,
    target_weights: Any = None,
    target_frequencies: Any = None,
    dimensions: Sequence[Hashable] | None = None,
) -> Any:
    """The distribution of greatest entropy, or nearest to a prior, that has the given means.

    Over the rows of a sample this is entropy balancing, or raking.

    Args:
        formula: ``~ terms``, whose columns are the features. For a contingency table,
            ``counts ~ margins``, as in ``n ~ sex:age + region``.
        data: a table whose rows are the support, or an `Interval`.
        moments: a map from column to target mean, in which a category may have a map from level
            to share, percentage or count; or a table whose means are the targets. None for a
            contingency table.
        prior: base weights: a column's name, a value per row, or an earlier fit to these rows.
            Over an interval, a function that gives a density.
        target_weights: a target table's sampling weights, as a column's name or a value per row.
            By default the column of the base weights, if the table has it. False for none.
        target_frequencies: how many people each row of a target table stands for.
        dimensions: the columns whose levels are crossed to give a contingency table's cells. By
            default the formula's variables. With ``[]``, each row is a cell.

    Returns:
        A `MaxEntFit`, or over an interval a `DensityFit`.

    Raises:
        EstimationError: the targets are out of reach, on its edge, or contradict each other.

    >>> die = fit_maxent("~ face", {"face": [1, 2, 3, 4, 5, 6]}, moments={"face": 4.5})
    >>> round(die.entropy, 6)
    1.613581
    """
    frame = None if isinstance(data, Interval) else Frame(data)
    names = [data.name] if frame is None else frame.names
    parsed = parse_formula(
        formula, (n for n in names if not (isinstance(prior, str) and n == prior))
    )
    if len(parsed.parts) > 1:
        raise DataError(f"{formula!r} has a |, but a distribution's formula has one part.")
    if parsed.response == "ranking":
        raise DataError("A distribution has no ranks. Use fit_logit.")
    if parsed.outcome is not None and (moments is not None or frame is None):
        raise DataError(
            f"The left side of {formula!r} stands for a table's counts, which give the targets. "
            "With `moments`, write '~ terms'."
        )
    if parsed.outcome is None and dimensions is not None:
        raise DataError("`dimensions` is for a table with counts on the formula's left side.")
    moments = read_targets(moments, target_weights, target_frequencies, prior, names)
    if frame is None:
        return fit_density(parsed, data, moments, prior)
    frame = frame.snapshot()
    if parsed.outcome is not None:
        return _fit_table(parsed, frame, prior, dimensions)
    encoder, columns = _encode(parsed, frame)
    weights, targets = _read_prior(prior, frame), read_moments(moments, encoder, columns)
    solved = solve_distribution(encoder, columns, targets, _log(weights))
    target = moments if isinstance(moments, TargetTable) else None
    earlier = prior if isinstance(prior, MaxEntFit) else None
    return MaxEntFit(parsed, frame, encoder, solved, weights, _target=target, _earlier=earlier)


def _fit_table(
    formula: Formula, frame: Frame, prior: Any, dimensions: Sequence[Hashable] | None
) -> MaxEntFit:
    assert formula.outcome is not None
    rows = RowLayout(frame).case_rows
    counts = evaluate_outcome(formula.outcome, rows, caller_context(formula))
    encoder, columns = _encode(formula, frame)
    # An earlier fit to this table also has a probability for each cell that has no row.
    earlier = prior._table if isinstance(prior, MaxEntFit) else None
    same_rows = earlier is not None and earlier.frame.index[: len(frame)].equals(frame.index)
    weights = np.ones(len(frame)) if same_rows else _read_prior(prior, frame)
    dimensions = [dimensions] if isinstance(dimensions, str) else dimensions
    given = (non_negative(counts, rows.where), weights)
    table = complete_table(frame, encoder.numeric, dimensions, *given, len(columns))
    weights = _read_prior(prior, table.frame) if same_rows else table.prior
    if not table.counts.any() or table.counts[weights == 0].any():
        raise DataError("The counts must not all be zero, and must be zero where the prior is.")
    if table.frame is not frame:
        encoder, columns = _encode(formula, table.frame)
    targets = np.array([table.counts @ column for column in columns]) / table.counts.sum()
    emptied = emptied_rows(columns, table.counts > 0, (table.counts == 0) & (weights > 0))
    solved = solve_distribution(encoder, columns, targets, _log(weights * ~emptied))
    return MaxEntFit(formula, table.frame, encoder, solved, weights, _table=table)


def _encode(formula: Formula, frame: Frame) -> tuple[Encoder, list[np.ndarray]]:
    rows, context = RowLayout(frame).case_rows, caller_context(formula)
    return fit_encoder(formula.parts[0], rows, context, constant=False, every_level=True)


def _read_prior(prior: Any, frame: Frame) -> np.ndarray:
    if prior is None:
        return np.ones(len(frame))
    if isinstance(prior, MaxEntFit):
        prior = prior.probabilities
    column = frame.column(prior) if np.ndim(prior) == 0 else by_case(prior, frame.index, "prior")
    weights = non_negative(column, RowLayout(frame).case_rows.where)
    if not weights.any():
        raise DataError("The prior is zero in every row.")
    return weights


def _log(weights: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(weights)
