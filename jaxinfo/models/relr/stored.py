"""A `RelrModel` as plain JSON, and back. Format 1 has these entries:

``outcome``, ``weights``, ``frequencies``, ``panel``
    The names of those columns, or null.
``classes``, ``thresholds``
    logit P(class ≤ k) = thresholds[k] − score.
``columns``
    Each has a ``name`` and a ``kind``. A ``number`` is one input. A ``categorical`` column is a
    dummy for each of its ``levels``. An ``ordinal`` one is the position of its level, which after
    clamping is replaced by that entry of its ``ranks``. After all these inputs comes a
    missing-status dummy for each column that is ``incomplete``.
``inputs``
    Lists by input. Each is clamped to ``lowest`` and ``highest``, and is then scaled to
    (x − ``origin`` − ``centre``) / ``deviation``, or to 0 if the deviation is 0.
``features``
    Lists by feature. Each is the product of the scaled inputs at the positions ``product_of``. It
    adds ``coefficient`` × (product − ``mean``) / ``deviation`` to the score, unless one of them
    is missing. ``name``, ``t``, ``expected_error``, ``error_logit`` and ``selected`` are reported.
``prior``
    Null, or an earlier model in this format. Its score is added, less its threshold if it has
    only one.
``selection``, ``path``, ``cases``, ``observation_log_likelihood``
    What is reported of the training.
``sample_digest``
    Null, or one hash of the whole training sample, by which `information_test` knows it again.
"""

import numpy as np
import pandas as pd

from jaxinfo.core.relr.features import MAX_DEGREE
from jaxinfo.data.inputs import Variable
from jaxinfo.data.stored_values import (
    Json,
    Stored,
    array_from_json,
    array_to_json,
    label_from_json,
    label_to_json,
    reading_stored,
    typed,
)
from jaxinfo.models.relr.model import Features, InputScales, RelrModel, RelrRoles, SelectionPath
from jaxinfo.models.relr.transforms import InputReader, input_names


def relr_to_json(model: RelrModel) -> dict[str, Json]:
    """The model in the format above."""
    reader, scales = model.reader, model.scales
    columns, position = list[Json](), 0
    for variable in reader.variables:
        columns.append(_column_to_json(variable, scales.ranks.get(position)))
        position += len(variable.names)
    return {role: label_to_json(name) for role, name in model.roles._asdict().items()} | {
        "classes": label_to_json(model.classes),
        "thresholds": array_to_json(model.thresholds),
        "columns": columns,
        "inputs": {
            "lowest": array_to_json(reader.lowest),
            "highest": array_to_json(reader.highest),
            "origin": array_to_json(scales.origins),
            "centre": array_to_json(scales.centres),
            "deviation": array_to_json(scales.deviations),
        },
        "features": _features_to_json(model.features, model.error_logits),
        "prior": None if model.prior is None else relr_to_json(model.prior),
        "selection": model.selection,
        "path": _path_to_json(model.path),
        "cases": model.cases,
        "observation_log_likelihood": array_to_json(model.observation_log_likelihood),
        "sample_digest": model.sample_digest,
    }


def relr_from_json(stored: Stored) -> RelrModel:
    """The inverse of `relr_to_json`. It raises a DataError if `stored` is damaged."""
    with reading_stored():
        classes = _labels(stored, "classes")
        thresholds = _finite(stored, "thresholds", len(classes) - 1)
        if not len(thresholds) or (np.diff(thresholds) < 0).any():
            raise ValueError("its thresholds do not rise from class to class")
        roles = RelrRoles(*(label_from_json(stored[role]) for role in RelrRoles._fields))
        reader, scales = _inputs_from_json(typed(stored["columns"], list), stored["inputs"])
        hash((roles, *(v.name for v in reader.variables)))  # a column's name cannot be a list
        likelihood = array_from_json(stored["observation_log_likelihood"], ())
        return RelrModel(
            classes=classes,
            roles=roles,
            reader=reader,
            scales=scales,
            features=_features_from_json(stored["features"], len(reader.lowest)),
            thresholds=thresholds,
            selection=_text_or_none(stored["selection"]),
            path=_path_from_json(stored["path"]),
            cases=typed(stored["cases"], int),
            observation_log_likelihood=float(likelihood),
            prior=None if stored["prior"] is None else relr_from_json(stored["prior"]),
            sample_digest=_text_or_none(stored["sample_digest"]),
        )


def _column_to_json(variable: Variable, ranks: np.ndarray | None) -> Json:
    column = {"name": label_to_json(variable.name), "incomplete": variable.incomplete}
    if variable.levels is None:
        return column | {"kind": "number"}
    column["levels"] = label_to_json(variable.levels)
    if ranks is None:
        return column | {"kind": "categorical"}
    return column | {"kind": "ordinal", "ranks": array_to_json(ranks)}


def _inputs_from_json(columns: list[Stored], inputs: Stored) -> tuple[InputReader, InputScales]:
    variables, ranks, position = [], {}, 0
    for column in columns:
        if (kind := column["kind"]) not in ("number", "categorical", "ordinal"):
            raise ValueError(f"{kind!r:.40} is not a kind of column")
        levels = None if kind == "number" else _labels(column, "levels")
        if levels is not None and kind == "ordinal":
            ranks[position] = _finite(column, "ranks", len(levels))
        name, incomplete = label_from_json(column["name"]), typed(column["incomplete"], bool)
        variables.append(Variable(name, levels, kind == "ordinal", incomplete))
        position += len(variables[-1].names)
    count = len(input_names(variables))
    lowest, highest, origins, centres, deviations = (
        _finite(inputs, key, count)
        for key in ("lowest", "highest", "origin", "centre", "deviation")
    )
    beyond_levels = any(lowest[k] < 0 or highest[k] >= len(table) for k, table in ranks.items())
    if beyond_levels or (lowest > highest).any() or (deviations < 0).any():
        raise ValueError("an input has an impossible range")
    return InputReader(variables, lowest, highest), InputScales(ranks, origins, centres, deviations)


def _features_to_json(features: Features, error_logits: np.ndarray) -> Json:
    return {
        "name": features.names.to_list(),
        "product_of": [[k for k in factors if k >= 0] for factors in features.factors.tolist()],
        "mean": array_to_json(features.means),
        "deviation": array_to_json(features.deviations),
        "coefficient": array_to_json(features.coefficients),
        "t": array_to_json(features.t),
        "expected_error": array_to_json(features.expected_errors),
        "error_logit": array_to_json(error_logits),
        "selected": features.selected.tolist(),
    }


def _features_from_json(stored: Stored, inputs: int) -> Features:
    names = _list_of(str, stored["name"])
    count = len(names)
    factors = np.full((count, MAX_DEGREE), -1)
    for row, product in zip(factors, _list_of(list, stored["product_of"], count), strict=True):
        positions = _list_of(int, product)
        if not 0 < len(positions) <= MAX_DEGREE or not all(0 <= k < inputs for k in positions):
            raise ValueError(f"{positions!r:.40} is not a product of its inputs")
        row[: len(positions)] = positions
    if ((deviations := _finite(stored, "deviation", count)) <= 0).any():
        raise ValueError("a feature's deviation is not positive")
    return Features(
        names=pd.Index(names, dtype=str),
        factors=factors,
        means=_finite(stored, "mean", count),
        deviations=deviations,
        coefficients=_finite(stored, "coefficient", count),
        t=_finite(stored, "t", count),
        expected_errors=array_from_json(stored["expected_error"], (count,)),
        error_logits=array_from_json(stored["error_logit"], (count,)),
        selected=np.array(_list_of(bool, stored["selected"], count), bool),
    )


def _path_to_json(path: SelectionPath) -> Json:
    return {
        "screened": list(path.names),
        "coefficients": array_to_json(path.coefficients),
        "size": path.sizes.tolist(),
        "observation_log_likelihood": array_to_json(path.observation_log_likelihoods),
        "error_log_likelihood": array_to_json(path.error_log_likelihoods),
        "stabilised": path.stabilised.tolist(),
        "best": path.best,
    }


def _path_from_json(stored: Stored) -> SelectionPath:
    names, sizes = _list_of(str, stored["screened"]), _list_of(int, stored["size"])
    steps, best = len(sizes), typed(stored["best"], int)
    if not 0 <= best < steps:
        raise ValueError("its best step is not on its path")
    return SelectionPath(
        names=names,
        coefficients=array_from_json(stored["coefficients"], (steps, len(names))),
        sizes=np.array(sizes, int),
        observation_log_likelihoods=array_from_json(stored["observation_log_likelihood"], (steps,)),
        error_log_likelihoods=array_from_json(stored["error_log_likelihood"], (steps,)),
        stabilised=np.array(_list_of(bool, stored["stabilised"], steps), bool),
        best=best,
    )


def _labels(stored: Stored, key: str) -> pd.Index:
    labels = label_from_json(stored[key])
    if not (isinstance(labels, pd.Index) and labels.is_unique and len(labels)):
        raise ValueError(f"its {key} are not distinct labels")
    return labels


def _finite(stored: Stored, key: str, count: int) -> np.ndarray:
    values = array_from_json(stored[key], (count,))
    if not np.isfinite(values).all():
        raise ValueError(f"its entry {key!r} is not finite")
    return values


def _list_of[T](kind: type[T], stored: object, count: int | None = None) -> list[T]:
    items = [typed(item, kind) for item in typed(stored, list)]
    if count not in (None, len(items)):
        raise ValueError(f"expected {count} entries, not {len(items)}")
    return items


def _text_or_none(stored: object) -> str | None:
    return None if stored is None else typed(stored, str)
