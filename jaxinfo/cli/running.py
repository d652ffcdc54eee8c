"""Running a command: its result goes to standard output, and all else to standard error."""

import importlib
import importlib.util
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import typer

from jaxinfo.errors import DataError, EstimationError


class Destination(NamedTuple):
    """Where a command's findings go, and the files that it reads."""

    json: bool = False
    html: Path | None = None
    table: Path | None = None
    inputs: tuple[Path | None, ...] = ()

    def check(self) -> None:
        """Fail now, and not after a long fit."""
        taken = [path.resolve() for path in self.inputs if path]
        for path in filter(None, (self.html, self.table)):
            if path.resolve() in taken:
                raise DataError(f"Writing {path} would overwrite another file of this command.")
            if path.is_dir() or not path.parent.is_dir():
                raise DataError(f"Cannot write {path}: it must be a file in a folder that exists.")
            taken.append(path.resolve())
        if self.table and self.table.suffix.lower() not in (".csv", ".xlsx"):
            raise DataError("--output must end in .csv or .xlsx.")
        if self.html and not importlib.util.find_spec("matplotlib"):
            raise DataError("--html draws plots, so it needs matplotlib: pip install matplotlib")


def run(destination: Destination, study: Callable[[Any], Any]) -> None:
    """Call `study` with the module `studies`, and deliver the `Findings` that it returns."""
    try:
        destination.check()
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"Warning: {message}")
            findings = study(importlib.import_module("jaxinfo.cli.studies"))
            text = findings.as_json() if destination.json else findings.as_text()
            findings.save(destination.html, destination.table)
    except (DataError, EstimationError) as error:
        _say(f"Error: {error}")
        raise typer.Exit(1) from None
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding))


def _say(message: str) -> None:
    print("".join(c if c.isprintable() else " " for c in message), file=sys.stderr)
