"""What a command found, as text, JSON, a page of HTML and a table."""

import base64
import html
import io
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from jaxinfo.data.stored_files import write_whole
from jaxinfo.report.exports import export_table
from jaxinfo.report.tables import Report

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }
th, td { padding: 0.15rem 0.8rem; border-bottom: 1px solid #ddd; text-align: right }
th:first-child { text-align: left } tbody th { font-weight: normal } img { max-width: 100% }
"""


@dataclass
class Findings:
    """Reports to read, the same figures for programs, and what is made only when asked for.

    Attributes:
        plots: by caption, a function that draws on the axes that it is given.
    """

    reports: list[Report] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)
    plots: dict[str, Callable[[Any], Any]] = field(default_factory=dict)
    table: Callable[[], pd.DataFrame] = pd.DataFrame

    def as_text(self) -> str:
        """For a terminal."""
        return "\n\n".join(self.reports)

    def as_json(self) -> str:
        """Strict JSON: NaN is null, and an infinite limit is "inf" or "-inf"."""
        return json.dumps(_plain(self.figures), indent=2, allow_nan=False)

    def save(self, page: Path | None, table: Path | None) -> None:
        """Write the files that were asked for."""
        content = self._as_html() if page else ""
        if table:
            rows = self.table()
            numbered = rows.index.name is None and rows.index[0] == 1
            export_table(rows.rename_axis("row") if numbered else rows, table)
        if page:
            write_whole(page, content.encode())

    def _as_html(self) -> str:
        parts = [report._repr_html_() for report in self.reports]
        for caption, draw in self.plots.items():
            figure, picture = Figure(figsize=(7, 4.5), layout="constrained"), io.BytesIO()
            draw(figure.subplots())
            figure.savefig(picture, format="png", dpi=120)
            source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
            parts.append(f'<h3>{caption}</h3><img alt="{caption}" src="{source}">')
        head = f'<meta charset="utf-8"><title>{html.escape(self.reports[0].heading)}</title>'
        page = f"{head}<style>{_STYLE}</style>{''.join(parts)}"
        return f'<!doctype html>\n<html lang="en">{page}</html>\n'


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("index")
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping | pd.Series):
        return {str(key): _plain(item) for key, item in value.items()}
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
