"""The file that holds a saved model, and writing any file whole or not at all.

A model's file is one JSON object: ``format``, ``version``, ``kind``, and the ``model`` itself.
"""

import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path

from jaxinfo.data.stored_values import Json, Stored, reading_stored, typed
from jaxinfo.errors import DataError

FORMAT = "jaxinfo model"
VERSION = 1


def write_whole(path: str | os.PathLike, content: bytes) -> None:
    """Write beside the file and then rename, so that a failure leaves what was there."""
    target = Path(path).resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        partial.unlink(missing_ok=True)


def write_model(path: str | os.PathLike, kind: str, content: Mapping[str, Json]) -> None:
    """Write a model of this kind as strict JSON, whole or not at all."""
    document = {"format": FORMAT, "version": VERSION, "kind": kind, "model": dict(content)}
    write_whole(path, json.dumps(document, indent=1, allow_nan=False).encode() + b"\n")


def read_model(path: str | os.PathLike) -> tuple[str, Stored]:
    """The kind and the content that `write_model` was given.

    Raises:
        DataError: the file is missing, damaged, not a model, or from a newer release.
    """
    try:
        text = Path(path).read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        if json.dumps(FORMAT).encode() in text:
            raise DataError(f"The saved model {path} is damaged or cut short: {error}.") from None
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{path} is not a saved jaxinfo model. `fit.save` writes those.")
    with reading_stored():
        version = typed(document["version"], int)
        if version > VERSION:
            raise DataError(
                f"{path} was saved by a newer jaxinfo, in format {version}. This release reads "
                f"format {VERSION}. Upgrade jaxinfo."
            )
        if version < 1:
            raise ValueError(f"there is no format {version}")
        return typed(document["kind"], str), typed(document["model"], dict)
