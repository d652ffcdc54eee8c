"""A simulated p-value for the hypothesis that a model carries no information."""

import numpy as np

from jaxinfo.core.resamples import sign_flipped_sums
from jaxinfo.errors import EstimationError
from jaxinfo.inference.scores import corrected
from jaxinfo.models.hauser.estimation import InSample
from jaxinfo.models.logit.simulation import ChoiceSimulator
from jaxinfo.runtime.chunks import plan_chunks, run_chunks
from jaxinfo.runtime.padding import pad, padded_size


def simulated_p_value(tested: InSample, replicates: int, seed: int) -> float:
    """The share of samples under the null whose score statistic is at least the one observed.

    The score statistic is the quadratic form of 2nI. It needs no refit, so a simulated sample
    that happens to be separated counts like any other.
    """
    if tested.obstacle:
        raise EstimationError(f"There is no simulated p-value. {tested.obstacle.note}")
    sample = tested.estimate.sample
    plan = plan_chunks(24 * sample.design.log_prior.size, None)
    if sample.sampling.simple:
        total = sample.sampling.total(tested.null_scores())
        observed = total @ total
        simulator = ChoiceSimulator(sample, tested.at_null.design)

        def sums(first: int) -> np.ndarray:
            return total + simulator.shifts(seed, first, plan.lanes) @ tested.tested_basis
    else:
        # Choices cannot be simulated without a model of people or of the weights' origin.
        # Flipping the signs of whole units' scores needs neither.
        totals = sample.sampling.unit_totals(tested.null_scores())
        terms = np.linalg.svd(totals, full_matrices=False)[0]
        observed = corrected(np.sum(terms.sum(axis=0) ** 2), tested.shrinking, len(terms))
        terms = pad(terms, padded_size(len(terms)))

        def sums(first: int) -> np.ndarray:
            return np.asarray(sign_flipped_sums(terms, np.uint64(seed), first, lanes=plan.lanes))

    statistics = np.sum(run_chunks(sums, range(replicates), plan, None) ** 2, axis=1)
    return float((1 + np.sum(statistics >= observed * (1 - 1e-9))) / (1 + len(statistics)))
