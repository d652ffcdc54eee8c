"""Populations whose true coefficients and information are known."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

import jaxinfo as ji

ALTERNATIVES = 3
OCCASIONS = 5


@dataclass(frozen=True)
class Population:
    """A conditional logit with normal attributes, of which the last is useless.

    In a panel, half the variance of each attribute and of each error belongs to the person.
    The errors stay Gumbel, so the model is still true of each choice.
    """

    cases: int
    coefficients: int
    index: float
    sampling: str = "simple"  # or "panel", or "weights"

    @cached_property
    def slopes(self) -> np.ndarray:
        """With the length that gives the index."""
        direction = np.arange(self.coefficients, dtype=float)[::-1]
        nodes, mass = np.polynomial.hermite_e.hermegauss(48)
        grid = np.stack(np.meshgrid(*[nodes] * ALTERNATIVES), axis=-1).reshape(-1, ALTERNATIVES)
        mass = np.prod(np.meshgrid(*[mass] * ALTERNATIVES), axis=0).ravel()

        def excess(length: float) -> float:
            entropy = special.entr(special.softmax(length * grid, axis=1)).sum(axis=1)
            return 1 - np.average(entropy, weights=mass) / np.log(ALTERNATIVES) - self.index

        length = optimize.brentq(excess, 0, 5) if self.index else 0
        return length * direction / np.linalg.norm(direction)

    @property
    def terms(self) -> list[str]:
        """The attributes' names."""
        return [f"x{k}" for k in range(self.coefficients)]

    def draw(self, generator: np.random.Generator) -> pd.DataFrame:
        """A sample in long layout."""
        shape = (self.cases, ALTERNATIVES, self.coefficients + 1)
        normal = generator.normal(size=shape)
        if self.sampling == "panel":
            people = generator.normal(size=(self.cases // OCCASIONS, *shape[1:]))
            normal = (normal + np.repeat(people, OCCASIONS, axis=0)) / np.sqrt(2)
        x, errors = normal[..., 1:], -np.log(-special.log_ndtr(normal[..., 0]))
        chosen = np.argmax(x @ self.slopes + errors, axis=1)
        case, alternative = np.divmod(np.arange(errors.size), ALTERNATIVES)
        columns = dict(zip(self.terms, x.reshape(errors.size, -1).T, strict=True))
        columns |= {"case": case, "alternative": alternative, "person": case // OCCASIONS}
        columns["choice"] = alternative == chosen[case]
        columns["weight"] = generator.uniform(0.2, 3, self.cases)[case]
        return pd.DataFrame(columns)

    def fit(self, sample: pd.DataFrame, terms: list[str] | None = None, **options: Any) -> Any:
        """The true model, or the one with only some terms."""
        roles = {"panel": {"panel": "person"}, "weights": {"weights": "weight"}}
        formula = f"choice ~ {' + '.join(terms or self.terms)} | 0"
        options |= roles.get(self.sampling, {})
        return ji.fit_logit(formula, sample, case="case", alternative="alternative", **options)
