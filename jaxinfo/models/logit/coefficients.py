"""A logit's coefficients: their names, and how they relate to the solver's multipliers."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from jaxinfo.core.attributes import Centres
from jaxinfo.data.choices import ChoiceData, ChoiceReader
from jaxinfo.data.encoding import INTERCEPT, MAX_COEFFICIENTS, require_distinct
from jaxinfo.data.named import values_by_name
from jaxinfo.errors import DataError
from jaxinfo.families.protocol import Family, Specification


@dataclass(frozen=True)
class Coefficients:
    """The solver works on centred attributes, so that a large offset costs no precision.

    Only the constants differ from the user's coefficients. Arrays here are in the solver's
    order; `order` gives the one shown to users, with the constants first.

    Attributes:
        names, terms: of each multiplier, and the formula term that it belongs to.
        constants: which are the alternatives' constants.
        free: which are estimated.
        pinned: the values of the others, with zero for the free ones.
        offsets: (constants, K) what each multiplier adds to each constant.
        own_starts: of the family's own parameters, which come last.
    """

    names: pd.Index
    terms: np.ndarray
    constants: np.ndarray
    free: np.ndarray
    pinned: np.ndarray
    centres: Centres
    offsets: np.ndarray
    own_starts: np.ndarray

    @property
    def size(self) -> int:
        """The number of the formula's multipliers."""
        return len(self.names) - len(self.own_starts)

    @property
    def own(self) -> np.ndarray:
        """Which are the family's own parameters."""
        return np.arange(len(self.names)) >= self.size

    @property
    def starts(self) -> np.ndarray:
        """Where the solver begins."""
        return np.where(self.free, np.pad(self.own_starts, (self.size, 0)), self.pinned)

    @property
    def of_the_formula(self) -> Coefficients:
        """Without the family's own parameters."""
        parts = {
            name: getattr(self, name)[: self.size]
            for name in ("names", "terms", "constants", "free", "pinned")
        }
        return replace(self, **parts, offsets=self.offsets[:, : self.size], own_starts=np.zeros(0))

    @cached_property
    def order(self) -> np.ndarray:
        """The multiplier behind each row of a table."""
        return np.argsort(~self.constants, kind="stable")

    @cached_property
    def shown(self) -> pd.Index:
        """The names, in the order of a table."""
        return pd.Index(self.names.to_numpy()[self.order].tolist())

    def uncentring(self, power: int = 1) -> np.ndarray:
        """The matrix from multipliers to coefficients, or with a power of −1 its inverse."""
        matrix = np.eye(len(self.names))
        matrix[self.constants] += power * self.offsets
        return matrix

    @property
    def readout(self) -> np.ndarray:
        """The matrix from multipliers to coefficients in the order of a table."""
        return self.uncentring()[self.order]

    def values(self, multipliers: np.ndarray) -> np.ndarray:
        """`readout` times a vector or a matrix, with no K × K product."""
        values = multipliers.copy()
        values[self.constants] += self.offsets @ multipliers
        return values[self.order]

    def uncentred_means(self, means: np.ndarray) -> np.ndarray:
        """From the centred features' means to the user's. The reference has the share left over."""
        found, specific = means - means[self.constants] @ self.offsets, self.centres.specific
        found[len(found) - specific.size :: len(specific)] += specific[0]
        return found


def lay_out_coefficients(
    reader: ChoiceReader,
    family: Family,
    find_centres: Callable[[], Centres],
    fixed: Mapping[str, float] | None,
) -> Coefficients:
    """Name the coefficients, pin the fixed ones and centre the attributes if that is free."""
    generic, individual, specific = reader.encoders
    labels = reader.slots.labels
    width = len(labels)
    size = len(generic.names) + len(individual.names) * (width - 1) + len(specific.names) * width
    if not size:
        raise DataError(f"The formula {reader.formula.text!r} has no coefficients.")
    if size > MAX_COEFFICIENTS:
        raise DataError(
            f"The model would have {size:,} coefficients for its {width:,} alternatives; the limit "
            f"is {MAX_COEFFICIENTS:,}. Is an id used as a category? `| 0` removes the constants."
        )
    binary = width == 2 and reader.roles.case is None
    named = list(zip(generic.names, generic.terms, strict=True))
    for encoder, owners in [(individual, labels[1:]), (specific, labels)]:
        for name, term in zip(encoder.names, encoder.terms, strict=True):
            named += [(name if binary else f"{name}:{label}", term) for label in owners]
    levels = {name: found.to_list() for name, found in reader.levels.items()}
    own = family.parameters(Specification(reader.slots.alternatives.to_list(), levels))
    named += [(name, name) for name in own]
    names = pd.Index([name for name, _ in named], np.dtype(object))  # far quicker than strings
    require_distinct(name for name, _ in named)
    terms = np.array([term for _, term in named], dtype=object)
    constants = terms == INTERCEPT
    given = values_by_name(fixed, names, "fixed coefficient")
    free = np.isnan(given)

    centres = Centres(np.zeros(len(individual.names)), np.zeros((width, len(specific.names))))
    offsets = np.zeros((constants.sum(), len(names)))
    if constants.any() and free[constants].all():
        centres = find_centres()
        each = np.eye(width)
        by_individual = np.kron(centres.individual, each[1:, 1:])
        by_specific = ((each[1:] - each[:1])[:, None] * centres.specific.T).reshape(width - 1, -1)
        offsets[:, len(generic.names) : size] = -np.hstack([by_individual, by_specific])
    return Coefficients(
        names,
        terms,
        constants,
        free,
        np.nan_to_num(given),
        centres,
        offsets,
        np.array([*own.values()], float),
    )


def spread_of(values: np.ndarray) -> np.ndarray:
    """Some hundreds of the values, from evenly spaced rows."""
    return values[:: max(1, len(values) // 500)]


def typical(values: np.ndarray) -> float:
    """One of the middle values. Unlike a mean, it ignores outliers and keeps a dummy 0 or 1."""
    return np.sort(values)[len(values) // 2] if len(values) else 0.0


def round_centre(values: np.ndarray) -> float:
    """The median, rounded to the values' spread so that a saved model holds no case's own value."""
    middle = typical(values)
    spread = typical(np.abs(values - middle))
    if not 0 < spread < math.inf:
        return middle
    return middle - math.remainder(middle, 2.0 ** math.floor(math.log2(spread)))


def typical_values(data: ChoiceData) -> Centres:
    """The medians of a spread of cases."""

    def median(values: np.ndarray) -> float:
        return round_centre(spread_of(values))

    individual = np.array([0.0, *map(median, data.individual[1:])])
    by_slot = [rows[rows >= 0] for rows in data.filling.T] if data.specific else data.filling.T
    specific = np.array([[median(column[rows]) for column in data.specific] for rows in by_slot])
    return Centres(individual, specific)
