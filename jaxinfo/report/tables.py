"""Reports made of tables and sentences, as plain text and as HTML."""

import html
import io
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

type Section = pd.DataFrame | Mapping[str, Any] | str
_PROSE_WIDTH = 88
_RULE_UNDER_HEADER = box.Box("    \n" * 2 + " -- \n" + "    \n" * 5, ascii=True)
# Notebooks would otherwise typeset whatever lies between two dollar signs in the labels.
_NO_MATH = "tex2jax_ignore mathjax_ignore"


class Report(str):
    """Text that prints as it stands in a terminal, and shows as tables in a notebook.

    Args:
        sections: tables, lists of named facts, and sentences.
    """

    heading: str
    sections: tuple[Section, ...]

    def __new__(cls, title: str, *sections: Section) -> Report:
        report = super().__new__(cls, _as_text(title, sections))
        report.heading, report.sections = title, sections
        return report

    def __getnewargs__(self) -> tuple[Any, ...]:
        return (self.heading, *self.sections)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        body = "".join(map(_as_html, self.sections))
        return f'<div class="{_NO_MATH}"><h3>{html.escape(self.heading)}</h3>{body}</div>'


class Summarised:
    """A result that shows its summary when printed or displayed."""

    def summary(self) -> Report:
        """A report that prints well in a terminal and in a notebook."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def cell(value: Any) -> str:
    """A value as it stands in a table."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        return f"{value:,}"
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if number != number:
            return "n/a"
        return f"{number:,.2f}" if 1e3 <= abs(number) < 1e9 else f"{number:.5g}"
    return label(value)


def label(value: Any) -> str:
    """Text with its control characters spelt out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def _grid(section: pd.DataFrame | Mapping[str, Any]) -> tuple[list[str] | None, list[list[str]]]:
    if not isinstance(section, pd.DataFrame):
        return None, [[label(name), cell(value)] for name, value in section.items()]
    corner = ", ".join(str(name) for name in section.index.names if name is not None)
    header = [label(name) for name in [corner, *section.columns]]
    rows = section.itertuples(name=None)
    return header, [[label(name), *map(cell, values)] for name, *values in rows]


def _as_text(title: str, sections: tuple[Section, ...]) -> str:
    output = io.StringIO()
    console = Console(file=output, width=10_000, color_system=None, force_jupyter=False)
    console.print(Text(label(title)))
    for section in sections:
        console.print()
        if isinstance(section, str):
            console.print(Text(label(section)), width=_PROSE_WIDTH)
            continue
        header, rows = _grid(section)
        table = Table(
            box=_RULE_UNDER_HEADER, show_header=bool(header), show_edge=False, pad_edge=False
        )
        for position, name in enumerate(header or ["", ""]):
            table.add_column(Text(name), justify="right" if position and header else "left")
        for row in rows:
            table.add_row(*map(Text, row))
        console.print(table)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def _as_html(section: Section) -> str:
    if isinstance(section, str):
        return f"<p>{html.escape(section)}</p>"
    header, rows = _grid(section)

    def tags(tag: str, texts: list[str]) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    head = f"<thead><tr>{tags('th', header)}</tr></thead>" if header else ""
    body = "".join(f"<tr>{tags('th', row[:1])}{tags('td', row[1:])}</tr>" for row in rows)
    return f"<table>{head}<tbody>{body}</tbody></table>"
