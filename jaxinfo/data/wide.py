"""Reshaping wide choice data, which has one row per case and a column per alternative."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxinfo.data import cells
from jaxinfo.data.frames import Frame
from jaxinfo.data.layouts import naming
from jaxinfo.errors import DataError, listing, unknown_name

type Columns = str | Mapping[Any, Hashable]


def wide_to_long(
    data: Any,
    *,
    choice: Hashable | None = None,
    alternatives: Iterable[Any] | Mapping[Any, Any],
    varying: Mapping[str, Columns],
    available: Columns | None = None,
) -> pd.DataFrame:
    """One row per case and available alternative, ready for `fit_logit`.

    The result has the columns ``case`` (the wide row's position) and ``alternative``, the
    choice as booleans, the varying attributes, and every other column repeated. Unavailable
    alternatives get no row.

    Args:
        data: a pandas, polars or Arrow table.
        choice: the column that says which alternative was chosen, or None if there is none.
        alternatives: their labels, or a map from each label to its code in `choice`.
        varying: for each attribute, a template such as ``"price.{alt}"``, or a map from some
            alternatives to columns, with zero for the rest.
        available: a template or map of 0/1 columns. Alternatives left out of a map are always
            available.

    >>> wide = {"mode": ["bus"], "cost.bus": [2], "cost.car": [5]}
    >>> costs = {"cost": "cost.{alt}"}
    >>> wide_to_long(wide, choice="mode", alternatives=["bus", "car"], varying=costs)
       case alternative   mode  cost
    0     0         bus   True     2
    1     0         car  False     5
    """
    frame = Frame(data)
    if not isinstance(varying, Mapping):
        raise DataError('`varying` maps attributes to their columns, as in {"cost": "cost.{alt}"}.')
    labels = list(alternatives)
    codes = list(alternatives.values()) if isinstance(alternatives, Mapping) else labels
    if len(set(map(str, labels))) < len(labels) or len(set(map(str, codes))) < len(codes):
        raise DataError(
            f"The alternatives and their codes must be distinct: {listing(labels, 12)}."
        )
    sources = {name: columns_by_position(spec, labels) for name, spec in varying.items()}
    switches = {} if available is None else columns_by_position(available, labels)
    where = naming("row", frame.index)

    offered = np.ones((len(frame), len(labels)), dtype=bool)
    for slot, name in switches.items():
        offered[:, slot] = cells.flags(frame.column(name), where)
    if not offered.any(axis=1).all():
        raise DataError(f"No alternative is available in {where(np.flatnonzero(~offered.any(1)))}.")
    case, position = np.nonzero(offered)
    long = {"case": case, "alternative": pd.Index(labels).array.take(position)}
    if choice is not None:
        chosen = _chosen_positions(frame.column(choice), codes, where)
        if (missing := ~offered[np.arange(len(frame)), chosen]).any():
            raise DataError(
                f"The chosen alternative is unavailable in {where(np.flatnonzero(missing))}. "
                "Correct the availability, or drop those rows."
            )
    used = {choice, *(name for found in [*sources.values(), switches] for name in found.values())}
    kept = [name for name in frame.names if name not in used]
    names = pd.Index([*long, *([] if choice is None else [choice]), *sources, *kept])
    if names.has_duplicates:
        raise DataError(
            f"The long data would have two columns named {listing(names[names.duplicated()])}. "
            "Rename that column of the wide data first."
        )

    columns: dict[Hashable, Any] = dict(long.items())
    if choice is not None:
        columns[choice] = chosen[case] == position
    zeros = pd.Series(np.zeros(len(frame), dtype=int))
    for name, found in sources.items():
        parts = [frame.column(found[p]) if p in found else zeros for p in range(len(labels))]
        columns[name] = pd.concat(parts).array.take(position * len(frame) + case)
    columns |= {name: frame.column(name).array.take(case) for name in kept}
    return pd.DataFrame(columns, copy=False)


def columns_by_position(spec: Columns, labels: list[Any]) -> dict[int, Hashable]:
    """The column of each alternative, from a template or a map."""
    if isinstance(spec, str):
        if "{alt}" not in spec:
            raise DataError(
                f"The template {spec!r} needs {{alt}} where the alternative's label goes."
            )
        return {p: spec.replace("{alt}", str(label)) for p, label in enumerate(labels)}
    for label in spec:
        if label not in labels:
            raise unknown_name("alternative", label, labels)
    return {labels.index(label): name for label, name in spec.items()}


def _chosen_positions(column: pd.Series, codes: list[Any], where: cells.Where) -> np.ndarray:
    def key(code: Any) -> str:
        # 1, 1.0 and "1" are one code: files and users disagree about types.
        return str(int(code) if isinstance(code, float) and code.is_integer() else code)

    by_key = {key(code): position for position, code in enumerate(codes)}
    indices, found = cells.labels(column, where)
    positions = np.array([by_key.get(key(code), -1) for code in found])
    if (positions < 0).any():
        cells.refuse_respellings(column, indices, found)
        raise DataError(
            f"Column {column.name!r} holds {listing(found[positions < 0].to_list())}, in "
            f"{where(np.flatnonzero(positions[indices] < 0))}, but the alternatives are "
            f"{listing(codes, 12)}."
        )
    return positions[indices]
