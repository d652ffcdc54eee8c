"""The true value of everything that is estimated, by NumPy on a very large population."""

import itertools
from collections.abc import Iterable
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.calibration.designs import USELESS, Cases, Design

# An error of 0.05 of a sample's standard error costs under 0.03 points of coverage.
_SIZE = 150_000
_STEP = 1e-4
type Truths = dict[str | tuple[int | str, int], float]


class Population:
    """For a misspecified design, truths are those of the logit that is nearest to it."""

    def __init__(self, design: Design) -> None:
        self.design, self.cases = design, design.population(_SIZE)
        self._names = design.coefficients.index
        self._fits: dict[frozenset[str], np.ndarray] = {}

    @cached_property
    def coefficients(self) -> pd.Series:
        """Of the utilities."""
        if not self.design.misspecified:
            return self.design.coefficients
        return pd.Series(self.nearest(self.design.terms), self._names)

    @property
    def parameters(self) -> Truths:
        """Every row of a fit's table."""
        return {**self.coefficients, **self.design.family.parameters}

    @property
    def groups(self) -> dict[str, list[str]]:
        """The terms, as they are valued."""
        others = [term for term in self.design.terms[1:] if term not in USELESS]
        return {"cost": ["cost"], "others": others, "useless": USELESS}

    def nearest(self, terms: Iterable[str]) -> np.ndarray:
        """The logit with the constants and these terms that has the best expected likelihood."""
        if (key := frozenset(terms) - {*USELESS}) not in self._fits:
            free = self._names.isin(key) | ~self._names.isin(self.design.terms)
            x, values = self.cases.features[..., free], np.zeros(len(free))
            target, step = np.einsum("nj,njk->k", self.cases.probabilities, x), np.ones(free.sum())
            while np.abs(step).max(initial=0) > 1e-3:
                p = special.softmax(self.cases.utilities(values), axis=1)
                gap = target - np.einsum("nj,njk->k", p, x)
                step = np.linalg.solve(_covariance_within(x, p) * _SIZE, gap)
                values[free] += step
            self._fits[key] = values
        return self._fits[key]

    def predictions(self, cases: Cases, coefficients: np.ndarray | pd.Series) -> np.ndarray:
        """(n, J) under the design's family."""
        return self.design.family.probabilities(cases.utilities(np.asarray(coefficients)))

    def usefulness(self, coefficients: np.ndarray | pd.Series) -> float:
        """U² against equal chances. It is also I* for a true model, or for a nearest logit."""
        p = self.predictions(self.cases, coefficients)
        return 1 + special.xlogy(self.cases.probabilities, p).sum(axis=1).mean() / self._doubt

    @cached_property
    def index(self) -> float:
        """I* and U² of the whole model."""
        return self.usefulness(self.coefficients)

    @cached_property
    def rival(self) -> tuple[np.ndarray, float]:
        """The coefficients of the nearest logit without quality, and their U²."""
        values = self.nearest(term for term in self.design.terms if term != "quality")
        return values, self.usefulness(values)

    @cached_property
    def moment(self) -> dict[str, float]:
        """The share of alternative 1, or with no constants the mean quality of what is chosen."""
        name = "Intercept:1" if self.design.constants else "quality"
        return {name: np.sum(self.cases.probabilities * self._column(name)) / _SIZE}

    @cached_property
    def importance(self) -> Truths:
        """Each group's partial and Shapley values."""

        @cache
        def value(groups: frozenset[str]) -> float:
            return self.usefulness(self.nearest(t for name in groups for t in self.groups[name]))

        orders, truths = list(itertools.permutations(self.groups)), {}
        for name in self.groups:
            before = [frozenset(order[: order.index(name)]) for order in orders]
            gains = [value(groups | {name}) - value(groups) for groups in before]
            truths |= {f"partial[{name}]": gains[0], f"shapley[{name}]": np.mean(gains)}
        return truths

    @cached_property
    def components(self) -> tuple[Truths, Truths]:
        """The values, and the shares, of the two largest components and of the smallest."""
        available, constants = self.cases.available, len(self._names) - len(self.design.terms)
        within = _covariance_within(self.cases.features, available / available.sum(1)[:, None])
        beyond_constants = np.linalg.inv(np.linalg.inv(within)[constants:, constants:])
        variances, directions = np.linalg.eigh(beyond_constants)
        parts = variances * (self.coefficients.to_numpy()[constants:] @ directions) ** 2
        parts[0] = 0  # its attribute is useless, and independent of the others
        parts = parts[::-1] / (2 * self._doubt)
        # Further attributes have one variance, so their components are not determined.
        shown = [1, len(parts)] if self.design.further else [1, 2, len(parts)]
        values: Truths = {f"value[PC{k}]": parts[k - 1] for k in shown}
        shares: Truths = {f"share[PC{k}]": parts[k - 1] / parts.sum() for k in shown}
        return values | {"quadratic_index": parts.sum()}, shares

    @cached_property
    def policy(self) -> dict[str, Truths]:
        """By tool. Alternative 1 is the one that changes; in the scenario it costs 1 more."""
        cost, quality = self._column("cost")[:, 1], self._column("quality")[:, 1]
        before, after = self._shares("cost", cost), self._shares("cost", cost + 1)
        elasticities = np.log(self._shares("cost", cost * (1 + _STEP)) / before) / _STEP
        if self.design.skewed:
            effects = self._shares("quality", 1) - self._shares("quality", 0)
        else:
            effects = (self._shares("quality", quality + _STEP) - before) / _STEP
        old, new = (self.design.family.log_sums(self._moved("cost", cost + c)) for c in (0, 1))
        price = -self.coefficients["cost"]
        return {
            "elasticities": {(1, j): elasticities[j] for j in (0, 1)},
            "marginal effects": {(1, j): effects[j] for j in (0, 1)},
            "shares": {("after", 1): after[1], ("change", 1): after[1] - before[1]},
            "willingness to pay": {"quality": self.coefficients["quality"] / price},
            "surplus": {"change": np.mean(new - old) / price},
        }

    @property
    def _doubt(self) -> float:
        return float(np.log(self.cases.available.sum(axis=1)).mean())

    def _column(self, term: str) -> np.ndarray:
        return self.cases.features[..., self._names.get_loc(term)]

    def _moved(self, term: str, values: np.ndarray | float) -> np.ndarray:
        utilities = self.cases.utilities(self.coefficients.to_numpy())
        utilities[:, 1] += (values - self._column(term)[:, 1]) * self.coefficients[term]
        return utilities

    def _shares(self, term: str, values: np.ndarray | float) -> np.ndarray:
        return self.design.family.probabilities(self._moved(term, values)).mean(axis=0)


def _covariance_within(x: np.ndarray, p: np.ndarray) -> np.ndarray:
    """(K, K) the mean over cases of the features' covariance under p."""
    rows = (x - np.einsum("nj,njk->nk", p, x)[:, None]) * np.sqrt(p)[..., None]
    rows = rows.reshape(p.size, -1)
    return rows.T @ rows / len(x)
