"""Nested and Firth logits. Every single fit includes standard errors, the peers' too.

A peer's data is loaded, and its code compiled, before it is timed. Errors are measured as for
the plain logit's fits and replicates.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

import jaxinfo as ji
from benchmarks import choice_data, nested_logit
from benchmarks.choice_data import Choices
from benchmarks.external.client import (
    BIOGEME,
    FIRTHMODELS,
    LARCH,
    MLOGIT,
    TORCH_CHOICE,
    Arrays,
    Setting,
)
from benchmarks.harness import Workload, ours
from benchmarks.nested_logit import NestedChoices
from benchmarks.workloads import fits
from benchmarks.workloads.bootstraps import SAMPLED, first_weights

_REPLICATES = 2000

type Call = Callable[[], np.ndarray]


def _ladder(method: str, loosest: int, tightest: int) -> list[Setting]:
    """A method at each tolerance from 1e-loosest to 1e-tightest."""
    return [(method, float(f"1e-{power}")) for power in range(loosest, tightest + 1)]


def _nested_fit(data: NestedChoices, _: None) -> Call:
    frame, family = data.choices.frame, data.family()

    def call() -> np.ndarray:
        fit = ji.fit_logit(data.choices.formula, frame, **data.choices.roles, family=family)
        fit.standard_errors()
        return fit.coefficients[data.parameter_names(fit.coefficients.index)].to_numpy()

    return call


def _nested_arrays(data: NestedChoices) -> Arrays:
    arrays = {"x": data.choices.x, "chosen": data.choices.chosen, "available": data.available}
    return arrays | {"nests": data.nest_of, "start": data.origin}


def _nested_shortfall(answer: np.ndarray, data: NestedChoices) -> float:
    best, hessian = data.solution
    return (answer - best) @ hessian @ (answer - best) / 2


@dataclass
class Resamples:
    """A nested logit, and the case weights of its first replicates."""

    data: NestedChoices
    weights: np.ndarray

    @cached_property
    def exact(self) -> np.ndarray:
        """The parameters of those replicates."""
        return np.array([self.data.solve(own, self.data.solution[0])[0] for own in self.weights])


def _swissmetro_resamples(_: float) -> Resamples:
    people = (data := nested_logit.swissmetro()).choices.people
    return Resamples(data, first_weights(people.max() + 1)[:, people])


def _nested_bootstrap(resamples: Resamples, _: None) -> Call:
    fit = resamples.data.choices.fit(family=resamples.data.family())
    names = resamples.data.parameter_names(fit.coefficients.index)

    def call() -> np.ndarray:
        result = fit.bootstrap(_REPLICATES)
        result.intervals()
        return result.replicates[names].to_numpy()[:SAMPLED]

    return call


def _resample_arrays(resamples: Resamples) -> Arrays:
    warm = {"weights": resamples.weights, "start": resamples.data.solution[0]}
    return {**_nested_arrays(resamples.data), **warm}


def _replicate_error(answer: np.ndarray, resamples: Resamples) -> float:
    errors = np.sqrt(np.diag(np.linalg.inv(resamples.data.solution[1])))
    return np.max(np.abs(answer.reshape(SAMPLED, -1) - resamples.exact) / errors)


def _firth_fit(data: Choices, _: None) -> Call:
    frame = data.frame
    return lambda: fits.finished(ji.fit_logit(data.formula, frame, family=ji.Firth()))


def _firth_shortfall(answer: np.ndarray, data: Choices) -> float:
    """Half the squared Newton decrement of the penalised log-likelihood."""
    x = np.insert(data.x, 0, 1, axis=1)
    p = special.expit(x @ answer)
    covariance = np.linalg.inv((x.T * p * (1 - p)) @ x)
    leverages = p * (1 - p) * np.sum(x @ covariance * x, axis=1)
    score = (data.chosen - p + leverages * (0.5 - p)) @ x
    return score @ covariance @ score / 2


# Larch's SciPy methods stall short of the accuracy, so it has only BHHH.
WORKLOADS = [
    Workload(
        "nested-swissmetro",
        "One nested fit: Swissmetro",
        lambda _: nested_logit.swissmetro(),
        [
            ours(_nested_fit),
            BIOGEME.contender(_nested_arrays, [_ladder("simple_bounds_newton", 4, 8)]),
            LARCH.contender(_nested_arrays, [_ladder("bhhh", 6, 9)]),
            MLOGIT.contender(_nested_arrays, [_ladder("bfgs", 2, 8)]),
        ],
        _nested_shortfall,
        fits.TOLERANCE,
    ),
    Workload(
        "nested-large",
        "One nested fit: 200,000 × 8 × 20",
        lambda size: nested_logit.simulated(200_000 * size, 20),
        [
            ours(_nested_fit),
            # Biogeme and mlogit are left out: they are slower, and would take many minutes.
            LARCH.contender(_nested_arrays, [_ladder("bhhh", 6, 8)]),
            TORCH_CHOICE.contender(_nested_arrays, [_ladder("lbfgs", 6, 8)]),
        ],
        _nested_shortfall,
        fits.TOLERANCE,
    ),
    Workload(
        "nested-bootstrap",
        f"{_REPLICATES:,} replicates: nested Swissmetro by person",
        _swissmetro_resamples,
        [
            ours(_nested_bootstrap),
            # The other peers take several times as long for each fit.
            BIOGEME.contender(
                _resample_arrays, [_ladder("simple_bounds_newton", 5, 8)], SAMPLED / _REPLICATES
            ),
        ],
        _replicate_error,
        1e-3,
    ),
    Workload(
        "firth",
        "One Firth fit: binary 100,000 × 30",
        lambda size: choice_data.classes(100_000 * size, 30, 2),
        [
            ours(_firth_fit),
            FIRTHMODELS.contender(
                lambda data: {"x": data.x, "chosen": data.chosen},
                [_ladder("auto", 2, 7), _ladder("numpy", 2, 7)],
            ),
        ],
        _firth_shortfall,
        fits.TOLERANCE,
    ),
]
