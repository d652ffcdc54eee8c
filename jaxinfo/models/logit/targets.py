"""The moments that a logit must meet: the sample's, external ones, or a mix."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxinfo.backend.threads import on_threads
from jaxinfo.core import sums
from jaxinfo.data.choices import ChoiceData, ChoiceReader
from jaxinfo.data.encoding import INTERCEPT
from jaxinfo.data.named import values_by_name
from jaxinfo.errors import DataError, listing
from jaxinfo.models.logit.coefficients import Coefficients
from jaxinfo.models.logit.samples import Sample
from jaxinfo.runtime.passes import Passes


class Targets(NamedTuple):
    """Moments in the solver's order, as means per case of the uncentred features.

    Attributes:
        known_means: the first of `at_base`. A design has lost those of its generic attributes.
        external: (K,) the user's targets; NaN for the others.
        gaps: (n, E) each external target minus each case's feature at its base alternative.
        pulls: (E, K) from those gaps to the targets of the centred features.
    """

    known_means: np.ndarray
    external: np.ndarray
    gaps: np.ndarray
    pulls: np.ndarray

    @property
    def any_external(self) -> bool:
        """Whether some target comes from outside the sample."""
        return bool(len(self.pulls))

    def at_base(self, sample: Sample, coefficients: Coefficients) -> np.ndarray:
        """(K,) the means over the base alternatives: the sample's moments, if observed."""
        if len(self.known_means) == len(self.external):
            return self.known_means
        means = Passes(sample.store, sample.weights)(sums.chosen, np.zeros(len(self.external)))[0]
        means[: len(self.known_means)] = self.known_means
        return coefficients.uncentred_means(means)

    def shift(self, weights: np.ndarray) -> np.ndarray | None:
        """The centred targets minus the base alternatives' means, for `core.Problem`."""
        if not self.any_external:
            return None
        return weights[: len(self.gaps)] @ self.gaps / weights.sum() @ self.pulls


def read_targets(
    moments: Mapping[str, float] | None,
    reader: ChoiceReader,
    data: ChoiceData,
    sample: Sample,
    coefficients: Coefficients,
) -> Targets:
    """Check the external moments, and measure the sample's."""
    names = coefficients.names
    external = external_moments(
        lambda known: values_by_name(moments, known, "moment"), reader, coefficients
    )
    given = ~np.isnan(external)
    if data.chosen is None and (lacking := ~given & coefficients.free).any():
        raise DataError(
            f"The formula has no left side, so every moment must be given in `moments`. "
            f"Missing: {listing(names[lacking])}."
        )
    base, gaps = sample.base[: len(sample)], []
    rows = data.filling[np.arange(len(base)), base] if data.generic or given.any() else base
    shares = sample.weights[: len(base)] / sample.weights.sum()
    means = np.array(on_threads(lambda column: np.sum(shares * column.take(rows)), data.generic))
    for values, positions, first_slot in _features_at_base(data, rows) if given.any() else ():
        for offset in np.flatnonzero(given[positions]):
            owned = True if first_slot is None else base == first_slot + offset
            gaps.append(external[positions][offset] - values * owned)
    pulls = coefficients.uncentring()[given] if gaps else np.zeros((0, len(names)))
    return Targets(means, external, np.reshape(gaps, (len(gaps), len(base))).T, pulls)


def _features_at_base(
    data: ChoiceData, rows: np.ndarray
) -> Iterator[tuple[np.ndarray, slice, int | None]]:
    """Each attribute's values, its multipliers, and the first slot to own one of them."""
    width, start = data.filling.shape[1], 0
    at: np.ndarray | slice
    for columns, at, first_slot, count in (
        (data.generic, rows, None, 1),
        (data.individual, slice(None), 1, width - 1),
        (data.specific, rows, 0, width),
    ):
        for column in columns:
            yield column[at], slice(start, start := start + count), first_slot


def external_moments(
    read: Callable[[pd.Index], np.ndarray], reader: ChoiceReader, coefficients: Coefficients
) -> np.ndarray:
    """Targets along the last axis, in the solver's order; NaN where none is given.

    The reference has no constant, so its share, if given, is checked or settles the last one.

    Args:
        read: gives the user's values for some names.
    """
    names, constants = coefficients.names, coefficients.constants
    reference = f"{INTERCEPT}:{reader.slots.alternatives[reader.slots.codes[0, 0]]}"
    with_reference = constants.any() and reference not in names
    values = read(names.insert(len(names), reference) if with_reference else names)
    external, given = values[..., : len(names)], ~np.isnan(np.atleast_2d(values)[0])
    if (both := given[: len(names)] & ~coefficients.free).any():
        raise DataError(f"{listing(names[both])} cannot be both fixed and given a target moment.")
    if not (with_reference and given[-1]):
        return external
    unknown = constants & ~given[:-1]
    rest = 1 - values[..., -1:] - np.nansum(external[..., constants], axis=-1, keepdims=True)
    if unknown.sum() > 1:
        raise DataError(
            f"{reference!r} is the reference's share, so it can be given only with the other "
            f"shares. Add {listing(names[unknown])}, or choose another `reference`."
        )
    if not unknown.any() and abs(worst := max(rest.flat, key=abs)) > 1e-6:
        raise DataError(f"The shares in `moments` must sum to 1, but sum to {1 - worst:.8g}.")
    external[..., unknown] = rest
    return external
