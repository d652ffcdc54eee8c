"""A user's arrays as a sample, without copying their attributes."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxinfo.core.attributes import Attributes, Centres
from jaxinfo.data import cells
from jaxinfo.data.arrays import PARTS, Arrays, read_attributes, read_observations
from jaxinfo.data.choices import ChoiceReader
from jaxinfo.data.encoding import INTERCEPT
from jaxinfo.data.layouts import Slots, naming
from jaxinfo.data.sampling import Sampling
from jaxinfo.errors import DataError
from jaxinfo.families.protocol import Family
from jaxinfo.models.logit.model import ChoiceModel
from jaxinfo.models.logit.samples import Sample
from jaxinfo.runtime.padding import pad, padded_cases
from jaxinfo.runtime.stores import Store, gathered

_TYPICAL_CASES = 63


def array_sample(
    attributes: Attributes,
    chosen: np.ndarray,
    sampling: Sampling,
    centres: Centres,
    family: Family,
    **stored: Any,
) -> Sample:
    """`stored` is passed to the `Store`."""
    count, width = len(chosen), len(centres.specific)
    size = padded_cases(count, sum(np.prod(a.shape[1:]) for a in attributes if a is not None))
    store = Store(attributes, pad(chosen, size, np.int32), centres, **stored)
    sizes = np.zeros(0)
    if attributes.generic is not None:
        sizes = typical_attributes(store, np.abs)[0].max(axis=0)
    rows = np.arange(count)
    cases, slots = pd.RangeIndex(count), Slots.shared(pd.RangeIndex(width), 0)
    return Sample(cases, rows, slots, store, True, False, sampling, None, sizes, rows, family)


def typical_attributes(store: Store, of: Callable = np.asarray) -> list[Any]:
    """Of each part, the medians `of` a spread of cases, where they are finite and available."""
    rows = np.linspace(0, store.count - 1, _TYPICAL_CASES).astype(int)
    *parts, available = store.some(rows).arrays

    def median(values: np.ndarray) -> np.ndarray:
        usable = np.isfinite(values)
        if values.ndim == 3 and available is not None:
            usable &= available[..., None]
        ordered = np.sort(np.where(usable, values, np.inf), axis=0)
        middle = np.take_along_axis(ordered, usable.sum(axis=0, keepdims=True) // 2, axis=0)[0]
        return np.nan_to_num(middle.astype(float), posinf=0)

    found = jax.tree.map(lambda part: median(of(part)), parts)
    return gathered(found, np.median) if store.distributed else found


def require_finite_attributes(sample: Sample, reader: ChoiceReader, size: int) -> None:
    """Raise if a number that is used is missing or infinite. `size` counts the multipliers."""
    if np.isfinite(sample.base_means(size)).all():
        return
    store, step = sample.store, sample.store.chunk_cases
    for first in range(0, len(sample), step):
        rows = slice(first, min(first + step, len(sample)))
        arrays, _ = store.cut(rows, rows.stop - first)
        for part, values, encoder in zip(PARTS, arrays, reader.encoders, strict=False):
            for k, name in enumerate(name for name in encoder.names if name != INTERCEPT):
                column = np.asarray(values)[..., k]
                if column.ndim == 2:
                    column = np.where(sample.available[rows], column, 0).sum(axis=1)
                where = naming("case", sample.cases[rows])
                cells.require_finite(column, f"The {part} attribute {name!r}", where)
    raise DataError("Some values are too large, or are missing among another host's cases.")


def read_new_arrays(arrays: Arrays, model: ChoiceModel, observed: bool) -> Sample:
    """Cases to predict, or to test on if `observed`."""
    reader, centres = model.reader, model.coefficients.centres
    attributes, cases, width = read_attributes(arrays)
    expected = [sum(name != INTERCEPT for name in encoder.names) for encoder in reader.encoders]
    found = [0 if part is None else part.shape[-1] for part in attributes[:3]]
    known = len(centres.specific)
    if reader.formula.outcome is not None:
        raise DataError("This model was fitted to a table, so it needs a table, not arrays.")
    if reader.generic_only and width is not None:
        known, centres = width, centres._replace(specific=np.zeros((width, 0)))
    if found != expected or width not in (None, known):
        raise DataError(
            f"The model has {known} alternatives, and {expected} generic, individual and specific "
            f"attributes. These arrays have {width or known} and {found}."
        )
    chosen, sampling = np.zeros(len(cases), np.int32), Sampling(len(cases))
    if observed:
        chosen, sampling = read_observations(arrays, attributes.available, cases, known)
    elif attributes.available is not None:
        chosen = attributes.available.argmax(axis=1)
    sample = array_sample(attributes, chosen, sampling, centres, model.family)
    size = found[0] + len(centres.individual) * (known - 1) + found[2] * known
    require_finite_attributes(sample, reader, size)
    return sample
