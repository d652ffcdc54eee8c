"""The moments that a logit must meet: the sample's, external ones, or a mix."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from jaxinfo.data.choices import ChoiceData, ChoiceReader
from jaxinfo.data.encoding import INTERCEPT
from jaxinfo.errors import DataError, listing
from jaxinfo.models.logit.coefficients import Coefficients, values_by_name
from jaxinfo.models.logit.samples import base_slots


class Targets(NamedTuple):
    """Moments in the solver's order, as means per case of the uncentred features.

    Attributes:
        at_base: (K,) the means over the base alternatives: the sample's moments, if observed.
        external: (K,) the user's targets; NaN for the others.
        gaps: (n, E) each external target minus each case's feature at its base alternative.
        pulls: (E, K) from those gaps to the targets of the centred features.
    """

    at_base: np.ndarray
    external: np.ndarray
    gaps: np.ndarray
    pulls: np.ndarray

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
    coefficients: Coefficients,
) -> Targets:
    """Check the external moments, and measure the sample's."""
    names = coefficients.names
    external = _external_moments(moments, reader, coefficients)
    given = ~np.isnan(external)
    if (both := given & ~coefficients.free).any():
        raise DataError(f"{listing(names[both])} cannot be both fixed and given a target moment.")
    if data.chosen is None and (lacking := ~given & coefficients.free).any():
        raise DataError(
            f"The formula has no left side, so every moment must be given in `moments`. "
            f"Missing: {listing(names[lacking])}."
        )
    weights = data.sampling.mass / data.sampling.mass.sum()
    base, width = base_slots(data), data.filling.shape[1]
    means, gaps = np.zeros(len(names)), []
    for values, positions, first_slot in _features_at_base(data, base):
        if first_slot is None:
            means[positions] = weights @ values
        else:
            means[positions] = np.bincount(base, weights * values, width)[first_slot:]
        for offset in np.flatnonzero(given[positions]):
            owned = True if first_slot is None else base == first_slot + offset
            gaps.append(external[positions][offset] - values * owned)
    pulls = coefficients.uncentring()[given] if gaps else np.zeros((0, len(names)))
    return Targets(means, external, np.reshape(gaps, (len(gaps), len(base))).T, pulls)


def _features_at_base(
    data: ChoiceData, base: np.ndarray
) -> Iterator[tuple[np.ndarray, slice, int | None]]:
    """Each attribute's values, its multipliers, and the first slot to own one of them."""
    width, start = data.filling.shape[1], 0
    rows = data.filling[np.arange(len(base)), base]
    for columns, at, first_slot, count in [
        (data.generic, rows, None, 1),
        (data.individual, slice(None), 1, width - 1),
        (data.specific, rows, 0, width),
    ]:
        for column in columns:
            yield column[at], slice(start, start := start + count), first_slot


def _external_moments(
    moments: Mapping[str, float] | None, reader: ChoiceReader, coefficients: Coefficients
) -> np.ndarray:
    """The reference has no constant, so its share, if given, is checked or settles the last one."""
    names, constants = coefficients.names, coefficients.constants
    reference = f"{INTERCEPT}:{reader.slots.alternatives[reader.slots.codes[0, 0]]}"
    if not constants.any() or reference in names:
        return values_by_name(moments, names, "moment")
    values = values_by_name(moments, names.insert(len(names), reference), "moment")
    external, share = values[:-1], values[-1]
    if np.isnan(share):
        return external
    unknown = constants & np.isnan(external)
    rest = 1 - share - np.nansum(external[constants])
    if unknown.sum() > 1:
        raise DataError(
            f"{reference!r} is the reference's share, so it can be given only with the other "
            f"shares. Add {listing(names[unknown])}, or choose another `reference`."
        )
    if not unknown.any() and abs(rest) > 1e-6:
        raise DataError(f"The shares in `moments` must sum to 1, but sum to {1 - rest:.8g}.")
    external[unknown] = rest
    return external
