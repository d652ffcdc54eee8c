"""`fit_logit`: from a frame and a formula to a fitted logit."""

from collections.abc import Hashable, Mapping
from typing import Any

import optax

from jaxinfo.backend.precision import in_float64
from jaxinfo.data.choices import Roles, read_choices
from jaxinfo.data.frames import Frame
from jaxinfo.errors import DataError
from jaxinfo.families.logit import Logit, checked_family
from jaxinfo.families.protocol import Family
from jaxinfo.models.logit.coefficients import lay_out_coefficients, typical_values
from jaxinfo.models.logit.estimates import estimate
from jaxinfo.models.logit.model import ChoiceModel
from jaxinfo.models.logit.results import LogitFit
from jaxinfo.models.logit.samples import assemble
from jaxinfo.models.logit.targets import read_targets
from jaxinfo.runtime.large_solver import require_precision


@in_float64
def fit_logit(
    formula: str,
    data: Any,
    *,
    family: Family | None = None,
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
            ``outcome ~ terms``. Long data may have ``ranking(rank)`` on the left, where 1 is best
            and a blank is unranked, or ``counts(sold)``, how many chose each alternative.
        data: a pandas, polars or Arrow table.
        family: the model, such as `Nested` or `Firth`; by default the plain logit.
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
    family, frame = checked_family(family), Frame(data)
    if family != Logit() and moments is not None:
        raise DataError(
            "External `moments` define a maximum-entropy logit, so they take no `family`."
        )
    packs = isinstance(family, Logit)
    reader, everyone = read_choices(formula, frame, roles, reference, family.categories, packs)
    if earlier is not None:
        everyone = earlier._model.as_prior_of(everyone, frame)
    choices = everyone.counted()
    coefficients = lay_out_coefficients(reader, family, lambda: typical_values(choices), fixed)
    sample = assemble(choices, coefficients.centres, family)
    targets = read_targets(moments, reader, choices, sample, coefficients)
    before = (earlier._known, earlier._model) if earlier else (None, None)
    solved = estimate(
        sample, coefficients, targets, optimizer, require_precision(precision), before[0]
    )
    model = ChoiceModel(reader, family, coefficients, solved.multipliers, before[1])
    whole = sample if choices is everyone else model.sample(everyone)
    return LogitFit(model, solved, whole, frame.columns_read())
