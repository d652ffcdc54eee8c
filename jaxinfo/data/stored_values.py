"""Labels, constants and arrays as plain JSON, from which they come back with their types.

None, booleans, integers, finite floats, text and lists stand for themselves. Anything else is an
object with a ``type``, such as ``{"type": "date", "value": "2020-01-31"}``.
"""

import contextlib
import datetime
import decimal
import fractions
import math
import zoneinfo
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxinfo.errors import DataError

type Json = bool | int | float | str | list[Json] | dict[str, Json] | None
type Stored = Mapping[str, Any]  # an object from a file, whose entries are not yet checked

_FROM_TEXT: Mapping[str, Callable[[str], object]] = frozendict(
    float=float,
    decimal=decimal.Decimal,
    fraction=fractions.Fraction,
    date=datetime.date.fromisoformat,
    time=datetime.time.fromisoformat,
    bytes=bytes.fromhex,
)
_COLLECTIONS = frozendict(tuple=tuple, set=frozenset)
_NOT_FINITE = ("nan", "inf", "-inf")


@contextlib.contextmanager
def reading_stored() -> Iterator[None]:
    """Turn the errors that come of a missing or mistyped entry into a DataError."""
    try:
        yield
    except DataError:
        raise
    except KeyError as error:
        raise DataError(f"The saved model is damaged: it lacks {error}.") from None
    except (
        ArithmeticError,
        AttributeError,
        IndexError,
        RecursionError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise DataError(f"The saved model is damaged: {error}.") from None


def typed[T](value: object, kind: type[T]) -> T:
    """A stored entry, which must be of exactly this type. For use within `reading_stored`."""
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, not {value!r:.40}")
    return value


def array_to_json(values: ArrayLike) -> Json:
    """Floats as nested lists, with "nan", "inf" and "-inf" for what JSON has no number for."""
    floats = np.asarray(values, np.float64)
    cells, special = floats.astype(object), ~np.isfinite(floats)
    cells[special] = [str(value) for value in floats[special].tolist()]
    return cells.tolist()


def array_from_json(stored: object, shape: tuple[int, ...]) -> np.ndarray:
    """The exact inverse of `array_to_json`, as float64. Any other shape or type is a DataError."""
    with reading_stored():
        cells = [stored]
        for length in shape:
            if any(len(typed(row, list)) != length for row in cells):
                raise ValueError(f"an array does not have the shape {shape}")
            cells = [cell for row in cells for cell in typed(row, list)]
        for cell in cells:
            if type(cell) not in (float, int) and cell not in _NOT_FINITE:
                raise TypeError(f"expected a number, not {cell!r:.40}")
        return np.array(cells, object).astype(np.float64).reshape(shape)


def label_to_json(label: object) -> Json:
    """A label, a `pd.Index`, or a constant made of labels and numbers, as strict JSON."""
    match label:
        case None | bool():
            return label
        case np.bool_():
            return bool(label)
        case np.datetime64() | datetime.datetime():
            moment = pd.Timestamp(label)
            zone = getattr(moment.tz, "key", None)  # a fixed offset is in the text
            return _tagged("datetime", moment.isoformat(), unit=moment.unit, zone=zone)
        case np.timedelta64() | datetime.timedelta():
            duration = pd.Timedelta(label)
            return _tagged("duration", int(duration.asm8.astype(np.int64)), unit=duration.unit)
        case int() | np.integer():
            return int(label)
        case float():
            return float(label) if math.isfinite(label) else _tagged("float", str(label))
        case str():
            return str.__str__(label)
        case np.floating() | np.ndarray() if label.dtype.kind in "fiub":
            return _tagged("array", label_to_json(label.tolist()), dtype=label.dtype.name)
        case decimal.Decimal():
            return _tagged("decimal", str(label))
        case fractions.Fraction():
            return _tagged("fraction", str(label))
        case datetime.date():
            return _tagged("date", label.isoformat())
        case datetime.time():
            return _tagged("time", label.isoformat())
        case bytes():
            return _tagged("bytes", label.hex())
        case pd.Period():
            return _tagged("period", label.ordinal, frequency=label.freqstr)
        case pd.Interval():
            ends = label_to_json([label.left, label.right])
            return _tagged("interval", ends, closed=label.closed)
        case pd.Index():
            plain = isinstance(label.dtype, np.dtype) and label.dtype.kind in "fiubO"
            names, dtype = label_to_json(list(label.names)), label.dtype.name if plain else None
            return _tagged("index", label_to_json(label.to_list()), names=names, dtype=dtype)
        case list():
            return [label_to_json(item) for item in label]
        case range():
            return _tagged("range", [label.start, label.stop, label.step])
        case tuple():
            return _tagged("tuple", label_to_json(list(label)))
        case set() | frozenset():
            return _tagged("set", label_to_json(sorted(label, key=repr)))
        case Mapping() if not hasattr(label, "__missing__"):  # its default would be lost
            return _tagged("map", label_to_json([list(pair) for pair in label.items()]))
    raise DataError(
        f"Cannot save {label!r:.60}, a {type(label).__name__}. Use text, numbers or dates, or "
        "plain lists and dicts of them."
    )


def _tagged(kind: str, value: Json, **details: Json) -> Json:
    return {"type": kind, "value": value, **details}


def label_from_json(stored: object) -> Any:
    """The inverse of `label_to_json`. Sets come back frozen."""
    with reading_stored():
        return _restored(stored)


def _restored(stored: object) -> Any:
    match stored:
        case None | bool() | int() | float() | str():
            return stored
        case list():
            return [_restored(item) for item in stored]
        case {"type": str(kind), "value": str(text)} if kind in _FROM_TEXT:
            return _FROM_TEXT[kind](text)
        case {"type": str(kind), "value": list(items)} if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](_restored(items))
        case {"type": "datetime", "value": str(text), "unit": str(unit), "zone": zone}:
            moment = pd.Timestamp(text).as_unit(unit)
            return moment if zone is None else moment.tz_convert(zoneinfo.ZoneInfo(zone))
        case {"type": "duration", "value": int(count), "unit": str(unit)}:
            return pd.Timedelta(np.array(count, f"timedelta64[{unit}]")[()])
        case {"type": "array", "value": values, "dtype": str(dtype)}:
            return np.array(_restored(values), dtype)[()]
        case {"type": "period", "value": int(ordinal), "frequency": str(frequency)}:
            return pd.Period(ordinal=ordinal, freq=frequency)
        case {"type": "interval", "value": [left, right], "closed": str(closed)}:
            return pd.Interval(_restored(left), _restored(right), closed)
        case {"type": "index", "value": list(labels), "names": list(names), "dtype": dtype}:
            if len(names) > 1:
                return pd.MultiIndex.from_tuples(_restored(labels), names=_restored(names))
            dtype = None if dtype is None else np.dtype(dtype)
            return pd.Index(_restored(labels), dtype, name=_restored(names[0]), tupleize_cols=False)
        case {"type": "range", "value": [start, stop, step]}:
            return range(start, stop, step)
        case {"type": "map", "value": list(pairs)}:
            return dict(_restored(pairs))
    raise ValueError(f"{stored!r:.60} is not a label")
