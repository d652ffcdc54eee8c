"""The moments that a logit must meet: the sample's, external ones, or a mix."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxinfo.data.choices import ChoiceData, ChoiceReader
from jaxinfo.data.encoding import INTERCEPT
from jaxinfo.data.named import values_by_name
from jaxinfo.errors import DataError, listing
from jaxinfo.families.logit import Logit
from jaxinfo.models.logit.coefficients import Coefficients
from jaxinfo.models.logit.samples import Sample


class Targets(NamedTuple):
    """Moments in the solver's order, as means per case of the uncentred features.

    Attributes:
        external: (K,) the user's targets; NaN for the others.
        gaps: (n, E) each external target minus each case's feature at its base alternative.
        pulls: (E, K) from those gaps to the targets of the centred features.
    """

    external: np.ndarray
    gaps: np.ndarray
    pulls: np.ndarray

    @classmethod
    def of_the_sample(cls, cases: int, size: int) -> Targets:
        """With no external moment, as for maximum likelihood."""
        return cls(np.full(size, np.nan), np.zeros((cases, 0)), np.zeros((0, size)))

    @property
    def any_external(self) -> bool:
        """Whether some target comes from outside the sample."""
        return bool(len(self.pulls))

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
    """Check the external moments, and measure how far each case is from them."""
    names = coefficients.names
    if moments is None and data.chosen is not None:
        return Targets.of_the_sample(len(sample), len(names))
    if sample.family != Logit():
        raise DataError(
            f"{reader.formula.text!r} has no left side, which only a plain logit may lack."
        )
    if sample.sampling.rankings is not None:
        raise DataError("External `moments` are means per choice, so they do not apply to ranks.")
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
    rows = data.filling[np.arange(len(base)), base]
    for values, positions, first_slot in _features_at_base(data, rows):
        for offset in np.flatnonzero(given[positions]):
            owned = True if first_slot is None else base == first_slot + offset
            gaps.append(external[positions][offset] - values * owned)
    pulls = coefficients.uncentring()[given] if gaps else np.zeros((0, len(names)))
    return Targets(external, np.reshape(gaps, (len(gaps), len(base))).T, pulls)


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
    reference = f"{INTERCEPT}:{reader.slots.labels[0]}"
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
