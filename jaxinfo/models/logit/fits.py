"""`fit_logit`: from a frame and a formula to a fitted logit."""

from collections.abc import Hashable, Mapping
from typing import Any

import optax

from jaxinfo.backend.precision import in_float64
from jaxinfo.data.choices import Roles, read_choices
from jaxinfo.data.frames import Frame
from jaxinfo.errors import DataError
from jaxinfo.families.logit import Logit
from jaxinfo.models.logit.coefficients import lay_out_coefficients, typical_values
from jaxinfo.models.logit.estimates import estimate
from jaxinfo.models.logit.model import ChoiceModel
from jaxinfo.models.logit.results import LogitFit
from jaxinfo.models.logit.samples import assemble, counted
from jaxinfo.models.logit.targets import read_targets
from jaxinfo.runtime.large_solver import require_precision


@in_float64
def fit_logit(
    formula: str,
    data: Any,
    *,
    case: Hashable | None = None,
    alternative: Hashable | None = None,
    available: Hashable | None = None,
    weights: Hashable | None = None,
    frequencies: Hashable | None = None,
    panel: Hashable | None = None,
    reference: Hashable | None = None,
    prior: Any = None,
    moments: Mapping[str, float] | None = None,
    fixed: Mapping[str, float] | None = None,
    optimizer: optax.GradientTransformation | None = None,
    precision: str = "float64",
) -> LogitFit:
    """Fit Soofi's maximum-entropy logit: binary, multinomial, conditional or mixed-attribute.

    With the sample's own moments the fit is the maximum-likelihood logit.

    Args:
        formula: for long data, ``choice ~ generic | individual-specific | alternative-specific``.
            Constants belong to the second part, and ``| 0`` removes them. When a row is a case,
            ``outcome ~ terms``.
        data: a pandas, polars or Arrow table.
        case, alternative: the columns that identify a row of long data.
        available: a 0/1 column. A missing row is an unavailable alternative too.
        weights: a column of sampling weights. Default inference ignores their scale.
        frequencies: a column of counts, the same as repeated cases.
        panel: a column of people's ids, by which errors are clustered and cases resampled.
        reference: the alternative without constants; by default the first in sorted order, or
            the first category.
        prior: a column of positive prior weights, normalised within each case, or an earlier
            fit to update, whose error is carried.
        moments: external targets by coefficient name, as means per case. The others come from
            the sample. If all are external, the formula needs no left side.
        fixed: values to pin coefficients at, by name.
        optimizer: an optax optimiser to run before Newton's method confirms the solution.
        precision: ``"mixed"`` takes all but the last pass in float32, and ``"float32"`` all.

    Raises:
        DataError: the input is wrong.
        EstimationError: there is no finite solution, or no unique one.

    >>> import jaxinfo as ji
    >>> trips = ji.datasets.travel_mode()
    >>> fit = fit_logit("choice ~ gc + ttme | hinc", trips, case="individual", alternative="mode")
    >>> round(fit.log_likelihood, 4), round(fit.information().index, 4)
    (-189.5252, 0.349)
    """
    if optimizer is not None and not isinstance(optimizer, optax.GradientTransformation):
        raise DataError("`optimizer` must be an optax optimiser, such as optax.lbfgs().")
    earlier, prior = (prior, None) if isinstance(prior, LogitFit) else (None, prior)
    roles = Roles(case, alternative, available, weights, frequencies, panel, prior)
    reader, everyone = read_choices(formula, frame := Frame(data), roles, reference)
    if earlier is not None:
        everyone = earlier._model.as_prior_of(everyone, frame)
    choices = counted(everyone)
    coefficients = lay_out_coefficients(reader, lambda: typical_values(choices), fixed)
    sample = assemble(choices, coefficients.centres)
    targets = read_targets(moments, reader, choices, sample, coefficients)
    solved = estimate(
        sample,
        coefficients,
        targets,
        optimizer,
        require_precision(precision),
        earlier._estimate if earlier else None,
    )
    whole = sample if choices is everyone else assemble(everyone, coefficients.centres)
    model = ChoiceModel(
        reader, Logit(), coefficients, solved.multipliers, earlier._model if earlier else None
    )
    return LogitFit(model, solved, whole, frame.columns_read())
