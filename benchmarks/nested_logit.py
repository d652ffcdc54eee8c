"""A nested logit's data, and its solution in NumPy, by which every contender is judged."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import optimize, special

import jaxinfo as ji
from benchmarks import choice_data
from benchmarks.choice_data import Choices


@dataclass
class NestedChoices:
    """Choices, and their nests. The parameters are the slopes, and then each nest's λ.

    Attributes:
        nests: by name, the positions of the alternatives in each.
        labels: of the alternatives, as the frame has them.
    """

    choices: Choices
    nests: dict[str, list[int]]
    labels: list[str] | range

    @property
    def nest_of(self) -> np.ndarray:
        """The number of each alternative's nest, or −1 if it stands alone."""
        numbers = np.full(len(self.labels), -1)
        for number, members in enumerate(self.nests.values()):
            numbers[members] = number
        return numbers

    @property
    def available(self) -> np.ndarray:
        """Which alternatives each case has, (n, J)."""
        given = self.choices.available
        return np.ones(self.choices.x.shape[:2], bool) if given is None else given

    @property
    def origin(self) -> np.ndarray:
        """The parameters of equal chances."""
        return np.append(np.zeros(self.choices.x.shape[2]), np.ones(len(self.nests)))

    def family(self) -> object:
        """These nests as `fit_logit` takes them."""
        nests = {name: [self.labels[j] for j in members] for name, members in self.nests.items()}
        return ji.Nested(nests)

    def parameter_names(self, names: pd.Index) -> list[str]:
        """The names of a jaxinfo fit's coefficients, in the order of the parameters."""
        lambdas = [f"lambda({name})" for name in self.nests]
        return [*names.drop(lambdas), *lambdas]

    @cached_property
    def solution(self) -> tuple[np.ndarray, np.ndarray]:
        """The parameters of greatest likelihood, and the Hessian of its negative logarithm."""
        return self.solve(np.ones(len(self.choices.x)), self.origin)

    def solve(self, weights: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `solution`, under these weights: BFGS, and then one step of Newton's method."""

        def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            log_likelihoods, scores = self._by_case(parameters)
            return -np.average(log_likelihoods, weights=weights), -weights @ scores / weights.sum()

        bounds = optimize.Bounds(np.where(self.origin, 0.02, -np.inf))
        options = {"ftol": 0, "gtol": 1e-7}
        near = optimize.minimize(loss, start, jac=True, bounds=bounds, options=options)
        hessian = optimize.approx_fprime(near.x, lambda at: loss(at)[1], 1e-6)
        return near.x - np.linalg.solve(hessian, near.jac), hessian * weights.sum()

    def log_probabilities(self, parameters: np.ndarray) -> np.ndarray:
        """The logarithm of each alternative's probability, (n, J)."""
        group, _, _, within, of_groups = self._levels(parameters)
        return within + of_groups[:, group]

    def _levels(self, parameters: np.ndarray) -> tuple[np.ndarray, ...]:
        """Groups as numbers and as dummies, their λs, log P(j | group) and log P(group)."""
        x, group = self.choices.x, self.nest_of
        group[group < 0] = len(self.nests) + np.arange((group < 0).sum())
        member = np.eye(group.max() + 1)[group]
        lambdas = np.append(parameters[x.shape[2] :], np.ones(member.shape[1] - len(self.nests)))
        scaled = np.where(self.available, x @ parameters[: x.shape[2]] / lambdas[group], -1e4)
        inclusive = np.column_stack(
            [np.logaddexp.reduce(scaled[:, own == 1], axis=1) for own in member.T]
        )
        of_groups = special.log_softmax(lambdas * inclusive, axis=1)
        return group, member, lambdas, scaled - inclusive[:, group], of_groups

    def _by_case(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each case's log-likelihood, and its derivatives."""
        group, member, lambdas, within, of_groups = self._levels(parameters)
        chosen = np.eye(len(group))[self.choices.chosen]
        chosen_group, conditional = chosen @ member, np.exp(within)
        # The residuals of the choice of a group, and of the choice within the chosen group.
        upper = chosen_group - np.exp(of_groups)
        lower = (chosen - conditional * chosen_group[:, group]) / lambdas[group]
        by_utility = lower + conditional * upper[:, group]
        by_lambda = -upper * ((conditional * within) @ member) - (lower * within) @ member
        by_slope = np.einsum("nj,njk->nk", by_utility, self.choices.x)
        log_likelihoods = (chosen * within).sum(axis=1) + (chosen_group * of_groups).sum(axis=1)
        return log_likelihoods, np.hstack([by_slope, by_lambda[:, : len(self.nests)]])


def swissmetro() -> NestedChoices:
    """Biogeme's standard nested logit, in which the train and the car share a nest."""
    return NestedChoices(choice_data.swissmetro(), {"existing": [0, 2]}, ["TRAIN", "SM", "CAR"])


def simulated(cases: float, attributes: int) -> NestedChoices:
    """Choices among two nests of four, whose λs are 0.5 and 0.7."""
    nests = {"first": [0, 1, 2, 3], "second": [4, 5, 6, 7]}
    data = NestedChoices(choice_data.conditional(cases, 8, attributes), nests, range(8))
    generator = np.random.default_rng(1)
    slopes = generator.normal(size=attributes) / np.sqrt(attributes)
    log_p = data.log_probabilities(np.append(slopes, [0.5, 0.7]))
    chosen = np.argmax(log_p + generator.gumbel(size=log_p.shape), axis=1)
    return replace(data, choices=replace(data.choices, chosen=chosen))
