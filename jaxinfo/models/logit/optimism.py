"""How much of a fit's usefulness comes from having seen the very cases it is scored on."""

from typing import NamedTuple

import numpy as np

from jaxinfo.core.status import Status
from jaxinfo.errors import BootstrapWarning, DataError, EstimationError, warn
from jaxinfo.models.logit.estimates import Estimate
from jaxinfo.models.logit.refitting import LogitRefitter, plan_replicates
from jaxinfo.models.resampling.binding import Binding
from jaxinfo.runtime.chunks import run_chunks


class Optimism(NamedTuple):
    """Efron's optimism correction of U², against the null "choice_sets".

    Attributes:
        optimism: the mean of a replicate's U² on itself less its U² on the sample.
        monte_carlo_error: of that mean.
        failed: replicates with no finite solution, which are left out.
    """

    usefulness: float
    optimism: float
    corrected_usefulness: float
    monte_carlo_error: float
    failed: int


def optimism_of(estimate: Estimate, binding: Binding, replicates: int, seed: int) -> Optimism:
    """Refit each replicate, and score it on itself and on the sample."""
    if binding.parametric or binding.limit is not None:
        raise DataError(f"Optimism needs resampled units, not {binding.description}.")
    sample = estimate.sample
    plan, block = plan_replicates(estimate, binding.resampler, None)
    refitter, chance = LogitRefitter(estimate, binding, block), sample.weights @ sample.log_chances

    def compute(first: int) -> tuple[np.ndarray, np.ndarray]:
        found = refitter(seed, first, plan.lanes)
        # The fit's own score on the replicate averages to its U². Using it cancels most noise.
        gain = (found.likelihood - found.anchor_likelihood) / found.chance
        return -gain - refitter.losses_on_sample(found.multipliers) / chance, found.status

    gaps, status = run_chunks(compute, range(replicates), plan, None)
    gaps = gaps[status == Status.CONVERGED]
    failed = len(status) - len(gaps)
    if len(gaps) < 2:
        raise EstimationError(f"{failed:,} of {len(status):,} replicates have no finite solution.")
    if failed:
        message = (
            f"{failed:,} of {len(status):,} replicates failed, so the optimism is understated."
        )
        warn(message, BootstrapWarning)
    optimism, error = float(gaps.mean()), float(gaps.std(ddof=1) / np.sqrt(len(gaps)))
    return Optimism(estimate.usefulness, optimism, estimate.usefulness - optimism, error, failed)
