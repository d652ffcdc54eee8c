"""The kinds of study that are simulated: how people choose, and how they are sampled."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import jaxinfo as ji

USELESS = ["noise", "idle"]
# Far apart, so that the principal components keep their order from sample to sample.
_SPREADS = (2, 1, 0.15, 0.05)
_FURTHER_SPREAD = 0.4


def logit_probabilities(utilities: np.ndarray) -> np.ndarray:
    """(n, J) for utilities that are −inf where an alternative is unavailable."""
    return special.softmax(utilities, axis=1)


def logit_log_sums(utilities: np.ndarray) -> np.ndarray:
    """(n,) the expected best utility."""
    return special.logsumexp(utilities, axis=1)


class Family(NamedTuple):
    """How utilities become choices, in NumPy.

    Attributes:
        options: what `fit_logit` needs to fit it.
        parameters: the true values of its own parameters, by their names in a table.
    """

    probabilities: Callable[[np.ndarray], np.ndarray] = logit_probabilities
    log_sums: Callable[[np.ndarray], np.ndarray] = logit_log_sums
    options: Mapping[str, Any] = frozendict()
    parameters: Mapping[str, float] = frozendict()


_LOGIT = Family()


def _nested(scale: float) -> Family:
    """Alternatives 1 and 2 share a nest, and 0 stands alone."""

    def of_nests(utilities: np.ndarray) -> np.ndarray:
        return np.column_stack([utilities[:, 0], scale * logit_log_sums(utilities[:, 1:] / scale)])

    def probabilities(utilities: np.ndarray) -> np.ndarray:
        alone, pair = np.hsplit(logit_probabilities(of_nests(utilities)), 2)
        return np.hstack([alone, pair * logit_probabilities(utilities[:, 1:] / scale)])

    options = {"family": ji.Nested({"pair": [1, 2]})}
    return Family(
        probabilities, lambda u: logit_log_sums(of_nests(u)), options, {"lambda(pair)": scale}
    )


class Cases(NamedTuple):
    """Some cases: features (n, J, K) with the constants first, and the true probabilities."""

    features: np.ndarray
    available: np.ndarray
    probabilities: np.ndarray

    def utilities(self, coefficients: np.ndarray) -> np.ndarray:
        """(n, J), with −inf where an alternative is unavailable."""
        return np.where(self.available, self.features @ coefficients, -np.inf)


class Sample(NamedTuple):
    """A data set, as arrays and as a long table."""

    cases: Cases
    chosen: np.ndarray
    table: pd.DataFrame
    sampling: dict[str, np.ndarray]


@dataclass(frozen=True)
class Design:
    """A choice model with a strong `cost`, a weaker `quality` and two useless attributes.

    Attributes:
        constants: of each alternative but the first; None if they are unlabelled.
        further: the number of other attributes, which share a modest effect.
        skewed: cost is log-normal, and quality a dummy that is 1 for 15%.
        offered: the chance that each alternative after the second is available.
        clusters: their number. Half the variance of each attribute is the cluster's, and so is
            half that of the draw that decides the choice. Each choice still follows the model.
        size_ratio: of the largest cluster to the smallest.
        stratified: each pair of clusters is a stratum, with its own level of quality.
        weight_spread: the standard deviation of the weights' logarithms.
        oversampling: how much likelier those who chose alternative 1 are to be sampled.
        misspecified: the taste for cost varies by cluster, and utility is curved in quality.
    """

    name: str
    cases: int = 384
    alternatives: int = 3
    constants: tuple[float, ...] | None = (-0.5, 0.4)
    slopes: tuple[float, float] = (-0.4, 0.25)
    further: int = 0
    skewed: bool = False
    offered: float = 1
    clusters: int = 0
    size_ratio: float = 1
    stratified: bool = False
    weight_spread: float = 0
    oversampling: float = 1
    misspecified: bool = False
    family: Family = _LOGIT

    @cached_property
    def terms(self) -> list[str]:
        """The attributes' names."""
        return ["cost", "quality", *USELESS, *(f"x{k}" for k in range(self.further))]

    @cached_property
    def coefficients(self) -> pd.Series:
        """Those of the utilities, named as in a fit's table."""
        constants = {f"Intercept:{j}": c for j, c in enumerate(self.constants or (), start=1)}
        further = (
            np.linspace(-1, 1, self.further) * self.slopes[0] * 8 / max(self.further, 1) ** 0.5
        )
        slopes = dict(zip(self.terms, [*self.slopes, 0, 0, *further], strict=True))
        return pd.Series(constants | slopes, dtype=float)

    @property
    def is_logit(self) -> bool:
        """Whether the model that is fitted is the plain logit."""
        return not self.family.options

    def without_information(self, keep_constants: bool) -> Design:
        """The same study of people who ignore the attributes."""
        constants = self.constants and tuple(c * keep_constants for c in self.constants)
        return replace(self, slopes=(0, 0), constants=constants, misspecified=False)

    def population(self, size: int) -> Cases:
        """Independent cases, from the distribution that the samples come from."""
        return self._cases(np.random.default_rng(0), np.arange(size))

    def draw(self, generator: np.random.Generator) -> Sample:
        """One data set."""
        cluster = self._clusters(int(self.cases * 1.5 * self.oversampling))
        cases = self._cases(generator, cluster)
        draws = special.ndtr(self._normal(generator, cluster))
        chosen = (cases.probabilities.cumsum(axis=1)[:, :-1] < draws[:, None]).sum(axis=1)
        weights = np.where(chosen == 1, 1 / self.oversampling, 1)
        kept = np.flatnonzero(generator.random(len(chosen)) * weights * self.oversampling < 1)
        kept = kept[: self.cases]
        cases, chosen = Cases(*(part[kept] for part in cases)), chosen[kept]
        sampling = {"panel": cluster[kept]} if self.clusters else {}
        if self.weight_spread or self.oversampling != 1:
            sampling["weights"] = weights[kept] * generator.lognormal(
                0, self.weight_spread, len(kept)
            )
        case, alternative = np.nonzero(cases.available)
        attributes = cases.features[case, alternative, -len(self.terms) :].T
        columns = dict(zip(self.terms, attributes, strict=True))
        columns |= {"case": case, "alternative": alternative, "choice": alternative == chosen[case]}
        columns |= {role: values[case] for role, values in sampling.items()}
        return Sample(cases, chosen, pd.DataFrame(columns), sampling)

    def fit(self, sample: Sample, terms: list[str] | None = None, **options: Any) -> ji.LogitFit:
        """The model with every term, or with some."""
        formula = f"choice ~ {' + '.join(terms or self.terms)} | {int(bool(self.constants))}"
        options = {role: role for role in sample.sampling} | {**self.family.options} | options
        return ji.fit_logit(
            formula, sample.table, case="case", alternative="alternative", **options
        )

    def scheme(self, sample: Sample) -> ji.schemes.Strata | None:
        """How the sample is to be resampled."""
        return ji.schemes.Strata(sample.sampling["panel"] // 2) if self.stratified else None

    def _clusters(self, candidates: int) -> np.ndarray:
        if not self.clusters:
            return np.arange(candidates if self.oversampling != 1 else self.cases)
        ends = np.geomspace(1, self.size_ratio, self.clusters).cumsum()
        return np.searchsorted(ends / ends[-1], (np.arange(self.cases) + 0.5) / self.cases)

    def _normal(
        self, generator: np.random.Generator, cluster: np.ndarray, *shape: int
    ) -> np.ndarray:
        own = generator.normal(size=(len(cluster), *shape))
        if not self.clusters:
            return own
        return (own + generator.normal(size=(cluster[-1] + 1, *shape))[cluster]) / np.sqrt(2)

    def _cases(self, generator: np.random.Generator, cluster: np.ndarray) -> Cases:
        normal = self._normal(generator, cluster, self.alternatives, len(self.terms))
        x = normal * [*_SPREADS, *[_FURTHER_SPREAD] * self.further]
        x[..., 0] += 6
        if self.skewed:
            x[..., 0], x[..., 1] = 2 * np.exp(0.75 * normal[..., 0]), normal[..., 1] > 1.036
        if self.stratified:
            x[:, 1, 1] += np.linspace(-1, 1, self.clusters // 2)[cluster % self.clusters // 2]
        constants = np.eye(self.alternatives)[:, 1 : 1 + len(self.constants or ())]
        features = np.dstack([np.broadcast_to(constants, (len(x), *constants.shape)), x])
        available = generator.random(x.shape[:2]) < self.offered
        available[:, :2] = True
        utilities = Cases(features, available, x).utilities(self.coefficients.to_numpy())
        if self.misspecified:
            tastes = generator.normal(0, 0.3, cluster[-1] + 1)[cluster, None]
            utilities += tastes * x[..., 0] + 0.4 * x[..., 1] ** 2
        return Cases(features, available, self.family.probabilities(utilities))


DESIGNS = {
    design.name: design
    for design in [
        Design("binary", alternatives=2, constants=(-0.5,)),
        Design("rare", alternatives=2, constants=(-3.3,)),
        Design("skewed", skewed=True, slopes=(-0.4, 0.7)),
        Design("unlabelled", constants=None, clusters=76),
        Design("unequal sets", alternatives=4, constants=(-0.5, 0.4, 0), offered=0.5),
        Design("crowded", cases=192, alternatives=2, constants=(-0.5,), skewed=True, further=13),
        Design("10 clusters", clusters=10, size_ratio=4),
        Design("30 clusters", clusters=30, size_ratio=10),
        Design("weights", weight_spread=1.5),
        Design("choice-based", constants=(-2.0, 0.4), oversampling=5),
        Design("strata", clusters=48, stratified=True),
        Design("misspecified", clusters=76, misspecified=True),
        Design("nested", family=_nested(0.6)),
    ]
}
