"""Several fitted logits in one table."""

from collections.abc import Mapping, Sequence

import pandas as pd

from jaxinfo.errors import DataError
from jaxinfo.models.logit.results import LogitFit
from jaxinfo.report.exports import TextTable

_STARS = (0.05, 0.01, 0.001)


def model_table(
    fits: Mapping[str, LogitFit] | Sequence[LogitFit], *, kind: str | None = None, digits: int = 3
) -> TextTable:
    """A column for each model: coefficients over their standard errors, then measures of fit.

    The result prints as text, and has `to_html`, `to_latex` and `to_frame`.

    Args:
        kind: of standard error, as for `LogitFit.covariance`.
        digits: significant figures of the standard errors; coefficients get as many decimals.
    """
    named = fits if isinstance(fits, Mapping) else {f"({i + 1})": f for i, f in enumerate(fits)}
    if not named or not all(isinstance(fit, LogitFit) for fit in named.values()):
        raise DataError("Give fits from fit_logit, as in {'small': first, 'large': second}.")
    tables = [fit.table(kind) for fit in named.values()]
    labels: list[str] = []
    rows: list[tuple[str, ...]] = []
    for name in dict.fromkeys(name for table in tables for name in table.index):
        pairs = [_cells(t.loc[name], digits) if name in t.index else ("", "") for t in tables]
        labels += [name, ""]
        rows += zip(*pairs, strict=True)
    facts = pd.DataFrame([_facts(fit) for fit in named.values()]).T
    references = [_reference(fit) for fit in named.values()]
    if len(set(references) - {""}) > 1:
        facts.loc["Reference"] = references
    cells = pd.DataFrame([*rows, *facts.to_numpy()], [*labels, *facts.index], list(named))
    return TextTable(
        cells, "Standard errors in parentheses. * p < 0.05, ** p < 0.01, *** p < 0.001"
    )


def _cells(row: pd.Series, digits: int) -> tuple[str, str]:
    estimate, error = row["estimate"], row["standard_error"]
    if not error > 0:
        return f"{estimate:.{digits}g}", "(fixed)" if error == 0 else "(n/a)"
    decimals = max(0, digits - 1 - int(f"{error:e}".partition("e")[2]))
    stars = "*" * sum(row["p_value"] < level for level in _STARS)
    return f"{estimate:.{decimals}f}{stars}", f"({error:.{decimals}f})"


def _reference(fit: LogitFit) -> str:
    return str(fit._model.reader.slots.labels[0]) if fit._model.reader.encoders[1].names else ""


def _facts(fit: LogitFit) -> dict[str, str]:
    figures = {"Log-likelihood": fit.log_likelihood, "AIC": fit.aic, "BIC": fit.bic}
    return (
        {"Cases": f"{fit._known.totals.observations:,.0f}"}
        | {name: f"{value:,.2f}" if value == value else "" for name, value in figures.items()}
        | {"Information index I*": f"{fit.information().index:.4f}"}
    )
