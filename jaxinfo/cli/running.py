"""Running a command: its result goes to standard output, and all else to standard error."""

import contextlib
import importlib.util
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import typer

from jaxinfo.errors import DataError, EstimationError
lazy from jaxinfo.cli.findings import Findings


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

    def deliver(self, findings: Findings) -> None:
        """Write the files, and print the report."""
        text = findings.as_json() if self.json else findings.as_text()
        findings.save(self.html, self.table)
        _print(text)


@contextlib.contextmanager
def running(destination: Destination) -> Iterator[Callable[[Findings], None]]:
    """Give the function that delivers a command's findings, and turn an error into one line."""
    try:
        destination.check()
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"Warning: {message}")
            yield destination.deliver
    except (DataError, EstimationError) as error:
        _say(f"Error: {error}")
        raise typer.Exit(1) from None


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "replace").decode(encoding), flush=True)
    except BrokenPipeError:
        raise  # the reader has seen enough, and typer exits quietly
    except OSError as error:
        with contextlib.suppress(OSError):
            sys.stdout.close()  # or Python would try to flush it again at exit
        raise DataError(f"Cannot write to standard output: {error.strerror}.") from None


def _say(message: str) -> None:
    print("".join(c if c.isprintable() else " " for c in message), file=sys.stderr)
