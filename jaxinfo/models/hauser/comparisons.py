"""Several models on the same cases: Hauser's ladder, and paired intervals for differences."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxinfo.backend.precision import in_float64
from jaxinfo.data.predictions import Outcomes, read_log_probabilities, read_outcomes
from jaxinfo.errors import DataError
from jaxinfo.models.hauser.estimation import log_probabilities_for
from jaxinfo.models.hauser.nulls import make_null
from jaxinfo.models.logit.estimates import Estimate
from jaxinfo.models.logit.refitting import LogitRefitter, plan_replicates
from jaxinfo.models.logit.results import LogitFit
from jaxinfo.models.resampling.binding import Binding, Population, bind
from jaxinfo.models.resampling.results import Bootstrap, Kind, run_bootstrap
from jaxinfo.models.resampling.statistics import unit_derivatives
from jaxinfo.runtime.chunks import plan_chunks, run_chunks
from jaxinfo.runtime.padding import padded_size


class _Entrant(NamedTuple):
    """The log-probability that a model gave each choice, and its fit if that was to these cases."""

    log_chosen: np.ndarray
    fitted_here: Estimate | None = None


@in_float64
def information_ladder(
    steps: Mapping[str, Any] | Sequence[Any], choices: Any = None, *, data: Any = None, **cases: Any
) -> pd.DataFrame:
    """Split the total uncertainty along a chain of nulls and models (Hauser's figure 2).

    The first step sets the total. Each later one has the ``information`` that it adds, which
    can be negative, and that as a ``share`` of the total; ``usefulness`` is their running sum
    and ``uncertainty`` what is left.

    Args:
        steps: names of nulls, tables of probabilities and fits, in order; a dict names them.
        choices: as for `information_test`. With a fit among the steps they come from its data.
        data: hold-out cases for the fits; by default their training data.
        cases: `available`, `weights`, `frequencies` and `panel`, as for `information_test`.
    """
    if not isinstance(steps, Mapping):
        steps = {s if isinstance(s, str) else f"model {i}": s for i, s in enumerate(steps)}
    outcomes, entrants = _read_entrants(list(steps.values()), choices, data, cases)
    uncertainty = np.array([-outcomes.mean(entrant.log_chosen) for entrant in entrants])
    information = uncertainty[np.maximum(np.arange(len(steps)) - 1, 0)] - uncertainty
    columns = {"information": information, "share": information / uncertainty[0]}
    columns |= {"usefulness": 1 - uncertainty / uncertainty[0], "uncertainty": uncertainty}
    return pd.DataFrame(columns, pd.Index(list(steps), name="step"))


@in_float64
def compare_models(
    models: Mapping[str, Any],
    choices: Any = None,
    *,
    data: Any = None,
    null: Any = "choice_sets",
    replicates: int | None = None,
    seed: int = 0,
    scheme: Any = None,
    **cases: Any,
) -> Bootstrap:
    """Bootstrap each model's usefulness U², and every difference, on the same resamples.

    The models need not be nested. Tables of probabilities are scored as given. A fit scored on
    its own training data is refitted in every replicate, so that its optimism shows as bias and
    the interval allows for it.

    Args:
        models: by name: tables of probabilities, fits, or names of nulls.
        choices, data, cases: as for `information_ladder`.
        replicates, seed, scheme: as for `LogitFit.bootstrap`.

    Returns:
        A bootstrap with a statistic for each model, and one named "b - a" for each pair.
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise DataError("Give at least two models, as in {'logit': fit, 'forest': probabilities}.")
    outcomes, entrants = _read_entrants([*models.values(), null], choices, data, cases)
    refitted = [entrant.fitted_here for entrant in entrants if entrant.fitted_here]
    if refitted:
        binding = refitted[0].sample.bind(scheme)
    else:
        binding = bind(
            scheme, Population(outcomes.cases, outcomes.sampling, padded_size(len(outcomes.cases)))
        )
    if binding.parametric:
        raise DataError("Models are compared on resampled cases, not on simulated ones.")
    return run_bootstrap(
        _Comparison(list(map(str, models)), entrants, binding, scheme), replicates, seed, None
    )


@dataclass(frozen=True)
class _Comparison:
    """A `Source` whose last entrant is the null."""

    names: list[str]
    entrants: list[_Entrant]
    binding: Binding
    scheme: Any

    @cached_property
    def statistics(self) -> list[tuple[str, float, Kind]]:
        pairs = [f"{b} - {a}" for a, b in itertools.combinations(self.names, 2)]
        values = np.asarray(self._scores(self.binding.own_weights @ self._by_unit))
        kinds = [Kind.SIGNED_SHARE] * len(self.names) + [Kind.DIFFERENCE] * len(pairs)
        return list(zip([*self.names, *pairs], values, kinds, strict=True))

    def run(self, seed: int, wanted: range, progress: bool | None) -> tuple[np.ndarray, np.ndarray]:
        resampler = self.binding.resampler
        plan, refitters = plan_chunks(16 * resampler.size, None), {}
        for position, (_, estimate) in enumerate(self.entrants):
            if estimate is not None:
                own_plan, block = plan_replicates(estimate, resampler, None)
                # Fits may be padded differently, but padding does not change the draws.
                binding = estimate.sample.bind(self.scheme)
                plan = min(plan, own_plan)
                refitters[position] = LogitRefitter(estimate, binding, block)

        def compute(first: int) -> tuple[np.ndarray, np.ndarray]:
            likelihoods = np.array(
                jnp.matmul(resampler.weights(seed, first, plan.lanes), self._by_unit)
            )
            status = np.zeros(plan.lanes, np.int8)
            for position, refitter in refitters.items():
                found = refitter(seed, first, plan.lanes)
                likelihoods[:, position] = found.likelihood
                status = np.maximum(status, found.status)
            return self._scores(likelihoods), status

        return run_chunks(compute, wanted, plan, progress, partial=True)

    def influence(self) -> np.ndarray:
        # At an optimum, refitting has no first-order effect on the likelihood.
        return unit_derivatives(
            lambda w, terms: self._scores(w @ terms), self.binding.own_weights, self._by_unit
        )

    @cached_property
    def _by_unit(self) -> np.ndarray:
        """Each unit's log-likelihood under each entrant."""
        terms = np.column_stack([entrant.log_chosen for entrant in self.entrants])
        return self.binding.unit_sums(terms)

    def _scores(self, likelihoods: Any) -> Any:
        each = np.eye(len(self.names))
        contrasts = np.array([*each, *(b - a for a, b in itertools.combinations(each, 2))])
        return (1 - likelihoods[..., :-1] / likelihoods[..., -1:]) @ contrasts.T


def _read_entrants(
    models: list[Any], choices: Any, data: Any, cases: dict[str, Any]
) -> tuple[Outcomes, list[_Entrant]]:
    if unknown := set(cases) - {"available", "weights", "frequencies", "panel"}:
        raise TypeError(f"Unexpected arguments: {', '.join(sorted(unknown))}.")
    fits = [model for model in models if isinstance(model, LogitFit)]
    tables = [model for model in models if not isinstance(model, str | LogitFit)]
    if fits and (choices is not None or cases):
        raise DataError("With a fit among the models, choices and weights come from its data.")
    if not fits and (choices is None or not tables):
        raise DataError("Give a fit, or a table of probabilities with the `choices`.")
    tested = fits[0]._tested(data) if fits else None
    outcomes = tested.outcomes if tested else read_outcomes(tables[0], choices, **cases)

    def read(model: Any) -> _Entrant:
        if isinstance(model, str):
            return _Entrant(outcomes.at_chosen(make_null(model, outcomes).log_q))
        if tested is None or not isinstance(model, LogitFit):
            return _Entrant(
                outcomes.at_chosen(read_log_probabilities(model, outcomes, "predictions"))
            )
        estimate, sample = model._known, model._tested(data)
        if not np.array_equal(sample.weights[: len(sample)], tested.weights[: len(tested)]):
            raise DataError("The fits must have the same weights and frequencies.")
        log_chosen = outcomes.at_chosen(log_probabilities_for(estimate, sample, tested))
        return _Entrant(log_chosen, model._estimate if sample is estimate.own_sample else None)

    return outcomes, [read(model) for model in models]
