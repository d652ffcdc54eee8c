"""A fitted RELR model as plain data: all that is needed to predict and to report, and no cases."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy import optimize

from jaxinfo.core.relr.likelihood import class_log_probabilities
from jaxinfo.data.encoding import INTERCEPT, require_distinct
from jaxinfo.data.frames import Frame
from jaxinfo.data.layouts import naming, outcome_labels
from jaxinfo.data.sampling import Sampling, read_sampling
from jaxinfo.models.relr.overlap import CaseRows
from jaxinfo.models.relr.transforms import InputReader
from jaxinfo.runtime.padding import pad, padded_size, unpad

_BLOCK_NUMBERS = 2**17


class RelrRoles(NamedTuple):
    """The columns that are not inputs."""

    outcome: Hashable
    weights: Hashable | None
    frequencies: Hashable | None
    panel: Hashable | None

    def columns(self, frame: Frame) -> dict[str, pd.Series]:
        """The columns of weights, frequencies and people that were named, by role."""
        given = list(self._asdict().items())[1:]
        return {role: frame.column(name) for role, name in given if name is not None}

    def sampling(self, frame: Frame) -> Sampling:
        """The frame's weights, frequencies and people, checked."""
        return read_sampling(len(frame), naming("row", frame.index), **self.columns(frame))


class InputScales(NamedTuple):
    """How P inputs are scaled: (x − origin − centre) / deviation, or 0 if the deviation is 0.

    The origin is kept apart from the centre so that an input far from zero loses no digits.

    Attributes:
        ranks: by the position of each ordinal input, the x of each of its levels.
    """

    ranks: Mapping[int, np.ndarray]
    origins: np.ndarray
    centres: np.ndarray
    deviations: np.ndarray

    def apply(self, inputs: np.ndarray) -> np.ndarray:
        """The inputs, (P, rows), scaled in place. NaN stays NaN."""
        for position, ranks in self.ranks.items():
            known = ~np.isnan(inputs[position])
            inputs[position, known] = ranks[inputs[position, known].astype(int)]
        inputs -= self.origins[:, None]
        inputs -= self.centres[:, None]
        inputs /= np.where(self.deviations > 0, self.deviations, np.inf)[:, None]
        return inputs


class Features(NamedTuple):
    """The model's M features. Each is a product of scaled inputs, standardised.

    Attributes:
        factors: (M, 4) the positions of the inputs that are multiplied, then −1.
        error_logits: z, or None for an average of fits, which has none of its own.
        selected: whether each is in the best step of the path.
    """

    names: pd.Index
    factors: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    coefficients: np.ndarray
    t: np.ndarray
    expected_errors: np.ndarray
    error_logits: np.ndarray | None
    selected: np.ndarray

    @property
    def even(self) -> np.ndarray:
        """Which are even powers or products of two inputs."""
        return (self.factors >= 0).sum(axis=1) % 2 == 0

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        """x·β from scaled inputs, (P, rows). A feature with a missing factor adds nothing."""
        first, *later = self.factors.T
        slopes, scores = self.coefficients / self.deviations, np.empty(inputs.shape[1])
        step = max(64, _BLOCK_NUMBERS // max(1, len(slopes)))
        for start in range(0, len(scores), step):
            block = inputs[:, start : start + step]
            values = block[first]
            for factor in later:
                values[factor >= 0] *= block[factor[factor >= 0]]
            values -= self.means[:, None]
            values[np.isnan(values)] = 0
            scores[start : start + step] = slopes @ values
        return scores


class SelectionPath(NamedTuple):
    """The steps of the selection, of which `best` was chosen.

    Attributes:
        names: of the features that passed the screening.
        coefficients: (steps, names), zero once a feature is dropped.
        sizes: the number of features in each step.
    """

    names: list[str]
    coefficients: np.ndarray
    sizes: np.ndarray
    observation_log_likelihoods: np.ndarray
    error_log_likelihoods: np.ndarray
    stabilised: np.ndarray
    best: int


@dataclass(frozen=True, eq=False)
class RelrModel:
    """logit P(class ≤ k) = thresholds[k] − x·β − the earlier model's logit.

    Attributes:
        cases: how many it was fitted to.
        prior: the earlier model that this one updates.
        sample_digest: of its training cases, once it has been saved without them.
    """

    classes: pd.Index
    roles: RelrRoles
    reader: InputReader
    scales: InputScales
    features: Features
    thresholds: np.ndarray
    selection: str | None
    path: SelectionPath
    cases: int
    observation_log_likelihood: float
    prior: RelrModel | None
    sample_digest: str | None = None

    def __post_init__(self) -> None:
        require_distinct([*self.constants, *self.features.names.to_list()])

    @property
    def constants(self) -> dict[str, float]:
        """The intercept of two classes, or the thresholds between more, by name."""
        if len(self.thresholds) == 1:
            return {INTERCEPT: -float(self.thresholds[0])}
        names = (f"{low}|{high}" for low, high in pairwise(self.classes))
        return dict(zip(names, self.thresholds.tolist(), strict=True))

    @cached_property
    def error_logits(self) -> np.ndarray:
        """z by feature. For an average, the values that balance the errors within each parity."""
        features = self.features
        if features.error_logits is not None:
            return features.error_logits
        logits = features.expected_errors * features.coefficients
        for parity in (features.even, ~features.even):
            if parity.any():
                bound = np.abs(logits[parity]).max() + 1
                logits[parity] += optimize.brentq(_imbalance, -bound, bound, (logits[parity],))
        return logits

    def scores(self, frame: Frame) -> np.ndarray:
        """Each row's x·β, plus the earlier model's logit."""
        scores = self.features.scores(self.scales.apply(self.reader.read(frame)))
        return scores if self.prior is None else scores + self.prior.logits(frame)

    def logits(self, frame: Frame) -> np.ndarray:
        """The scores with any intercept, which a later fit takes as its offsets."""
        return self.scores(frame) + self.constants.get(INTERCEPT, 0)

    def probabilities(self, frame: Frame) -> np.ndarray:
        """The probability of each class, (rows, classes)."""
        scores = pad(self.scores(frame), padded_size(len(frame)))
        return np.exp(unpad(class_log_probabilities(self.thresholds, scores), len(frame)))

    def case_rows(self, frame: Frame) -> CaseRows:
        """The cases that have weight, as this model reads them."""
        counted = np.flatnonzero(self.roles.sampling(frame).mass)
        column = frame.column(self.roles.outcome)
        codes, labels = outcome_labels(column, naming("row", frame.index))
        outcomes = self.classes.get_indexer(labels)[codes]
        inputs = self.reader.read(frame).T[counted]
        return CaseRows.of(frame.index[counted], inputs, outcomes[counted])


def _imbalance(bias: float, logits: np.ndarray) -> float:
    """The expected number of positive errors less that of negative ones."""
    return np.tanh((logits + bias) / 2).sum()
