"""`fit_arrays`: a logit from arrays, which may be larger than memory or spread over hosts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd

from jaxinfo.backend.precision import in_float64
from jaxinfo.core.attributes import Attributes, Centres
from jaxinfo.data.arrays import PARTS, Arrays, read_attributes, read_observations
from jaxinfo.data.choices import ChoiceReader, Roles
from jaxinfo.data.encoding import INTERCEPT, Encoder
from jaxinfo.data.formulas import Formula
from jaxinfo.data.layouts import Slots
from jaxinfo.errors import DataError, EstimationError, listing
from jaxinfo.families.logit import checked_family
from jaxinfo.families.protocol import Family
from jaxinfo.models.logit.array_samples import (
    array_sample,
    require_finite_attributes,
    typical_attributes,
)
from jaxinfo.models.logit.coefficients import lay_out_coefficients
from jaxinfo.models.logit.estimates import Estimate, estimate
from jaxinfo.models.logit.model import ChoiceModel
from jaxinfo.models.logit.results import LogitFit
from jaxinfo.models.logit.targets import Targets
from jaxinfo.runtime.large_solver import require_precision
from jaxinfo.runtime.stores import Store, gathered


@in_float64
def fit_arrays(
    arrays: Arrays,
    *,
    family: Family | None = None,
    constants: bool = True,
    names: Sequence[str] | None = None,
    fixed: Mapping[str, float] | None = None,
    precision: str = "float64",
    memory: float | None = None,
    distributed: bool = False,
) -> LogitFit:
    """Fit a logit by maximum likelihood, reading its arrays in place, a chunk at a time.

    Args:
        constants: give each alternative but the first a constant.
        names: of the generic, then the individual, then the specific attributes; by default
            x0, x1, ...
        family, fixed, precision: as for `fit_logit`. Alternatives are labelled 0, 1, ...
        memory: the budget in bytes for attributes in flight, or on each GPU. By default a CPU
            holds 16 MB a core, and a GPU keeps as much as half its memory holds.
        distributed: every process of `jax.distributed` makes this call with its own cases, and
            all get the fit of the whole sample. A person's cases must be on one host.

    >>> x = np.array([[0.0], [1.0], [0.0], [1.0], [1.0]])
    >>> fit_arrays(Arrays([0, 1, 1, 1, 0], individual=x)).coefficients.round(4).abs().to_dict()
    {'Intercept': 0.0, 'x0': 0.6931}
    """
    if not isinstance(arrays, Arrays):
        raise DataError("Pass the data as in ji.Arrays(choices=y, individual=x).")
    if memory is not None and not (isinstance(memory, Real) and float(memory) >= 2**20):
        raise DataError(f"`memory` is in bytes, and must be at least a megabyte, not {memory!r}.")
    if (family := checked_family(family)).categories:
        raise DataError(
            f"This family reads {listing(family.categories)} from a table. Use fit_logit."
        )
    attributes, cases, width = read_attributes(arrays)
    chosen, sampling = read_observations(arrays, attributes.available, cases, width)
    last, totals = chosen.max(), np.array([sampling.mass.sum(), sampling.counts.sum()])
    if distributed:
        last, totals = gathered(last, np.max), gathered(totals, np.sum)
        sampling = replace(sampling, mean_weight=totals[0] / totals[1])
    if width is None and not distributed and chosen.min() == 1 < last:
        raise DataError("No case chooses 0. `choices` must count from 0, not from 1.")
    width = width or max(2, int(last) + 1)
    reader = _reader(attributes, width, constants, names)

    def typical() -> Centres:
        store = Store(attributes, chosen, memory=memory, distributed=distributed)
        _, individual, specific = typical_attributes(store)
        individual = np.append(0.0, [] if individual is None else individual)
        return Centres(individual, np.zeros((width, 0)) if specific is None else specific)

    coefficients = lay_out_coefficients(reader, family, typical, fixed)
    stored = {"memory": memory, "distributed": distributed}
    sample = array_sample(attributes, chosen, sampling, coefficients.centres, family, **stored)
    size = len(coefficients.free)
    targets = Targets.of_the_sample(len(cases), size)
    try:
        solved = estimate(sample, coefficients, targets, None, require_precision(precision))
    except EstimationError:
        # No fit survives a missing value, so only a failure needs the pass that looks for one.
        require_finite_attributes(sample, reader, coefficients.size)
        raise
    if distributed:
        _finish_sums(solved)
    return LogitFit(
        ChoiceModel(reader, family, coefficients, solved.multipliers), solved, sample, None
    )


def _reader(
    attributes: Attributes, width: int, constants: bool, names: Sequence[str] | None
) -> ChoiceReader:
    counts = [0 if part is None else part.shape[-1] for part in attributes[: len(PARTS)]]
    names = [f"x{k}" for k in range(sum(counts))] if names is None else list(map(str, names))
    if len(names) != sum(counts) or INTERCEPT in names:
        raise DataError(f"`names` must name the {sum(counts)} attributes, and not {INTERCEPT!r}.")
    parts = [tuple(part.tolist()) for part in np.split(np.array(names), np.cumsum(counts)[:2])]
    parts[1] = (INTERCEPT,) * bool(constants) + parts[1]
    generic, individual, specific = (
        Encoder(part, part, {name: True for name in part if name != INTERCEPT}, None, {})
        for part in parts
    )
    roles = Roles("case", "alternative") if counts[0] or counts[2] else Roles()
    formula = Formula(f"arrays of {sum(counts):,} attributes", None, ())
    slots = Slots.shared(pd.RangeIndex(width), 0)
    return ChoiceReader(formula, roles, (generic, individual, specific), slots, {})


def _finish_sums(solved: Estimate) -> None:
    """Sums over hosts need every host, so none is left for when only one prints the result."""
    solved.covariance("robust")
    solved.covariance()
    _ = solved.totals, solved.information, solved.is_plain and solved.moments
