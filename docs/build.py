"""Rewrite api.md from the docstrings, and run the notebooks to refresh their outputs."""

import inspect
import re
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import jaxinfo as ji
from jaxinfo.families.protocol import Cases, Specification
from jaxinfo.models.decomposition.reduced import ComponentLogit
from jaxinfo.models.hauser.results import InformationTest
from jaxinfo.models.logit.results import LogitFit
from jaxinfo.models.logit.views import Replicate
from jaxinfo.models.maxent.densities import DensityFit
from jaxinfo.models.maxent.results import MaxEntFit
from jaxinfo.models.posteriors import Posterior
from jaxinfo.models.relr.results import RelrFit
from jaxinfo.models.resampling.results import Bootstrap
from jaxinfo.report.exports import TextTable

DOCS = Path(__file__).parent
NOTEBOOKS = sorted((DOCS.parent / "notebooks").glob("*.ipynb"))
RESULTS = [LogitFit, MaxEntFit, DensityFit, RelrFit, ComponentLogit, InformationTest]
RESULTS += [ji.Family, Cases, Specification, Bootstrap, Replicate, Posterior, TextTable]


def reference() -> str:
    """The text of api.md."""
    public = {name: getattr(ji, name) for name in ji.__all__}
    lines = ["# API reference", "`python docs/build.py` writes this page from the docstrings."]
    lines.append("## ji")
    for name, value in public.items():
        lines += [] if inspect.ismodule(value) else _entry(f"ji.{name}", value)
    for result in RESULTS:
        lines += [f"## {result.__name__}", _described(result), *_members(result)]
    for name, module in public.items():
        if inspect.ismodule(module):
            lines += [f"## ji.{name}", _described(module)]
            for member in module.__all__:
                lines += _entry(f"{name}.{member}", getattr(module, member))
    return "\n\n".join(lines) + "\n"


def _members(result: type) -> Iterator[str]:
    owners = [vars(base) for base in result.__mro__ if base.__module__.startswith("jaxinfo")]
    for name, value in sorted({k: v for owner in owners[::-1] for k, v in owner.items()}.items()):
        if name[0] != "_" and (
            inspect.isfunction(value) or isinstance(value, property | cached_property)
        ):
            yield from _entry(f"{result.__name__}.{name}", value)


def _entry(name: str, value: Any) -> list[str]:
    parameters = []
    if (
        inspect.isfunction(value)
        or hasattr(value, "__dataclass_fields__")
        or hasattr(value, "_fields")
    ):
        given = inspect.signature(value).parameters.values()
        parameters = [p.replace(annotation=p.empty) for p in given if p.name != "self"]
    signature = inspect.Signature(parameters) if parameters or inspect.isfunction(value) else ""
    return [f"### `{name}{signature}`", _described(value)]


def _described(value: Any) -> str:
    """The prose as it is, and the arguments and examples as preformatted text."""
    prose, *rest = re.split(r"\n\n(?=\w+:\n|>>>)", inspect.getdoc(value) or "", maxsplit=1)
    return "\n\n".join([prose.replace("``", "`"), *(f"```text\n{part}\n```" for part in rest)])


def executed(path: Path) -> Any:
    """A notebook, run from the start."""
    import nbclient
    import nbformat

    return nbclient.execute(nbformat.read(path, 4), cwd=DOCS.parent, record_timing=False)


if __name__ == "__main__":
    import nbformat

    (DOCS / "api.md").write_text(reference(), "utf-8")
    for path in [] if "--api" in sys.argv else NOTEBOOKS:
        nbformat.write(executed(path), path)
