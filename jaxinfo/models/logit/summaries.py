"""The summary of a fitted logit."""

from typing import Any

import numpy as np
import pandas as pd

from jaxinfo.data.choices import ChoiceReader
from jaxinfo.errors import listing
from jaxinfo.models.logit.estimates import KINDS, Estimate
from jaxinfo.report.tables import Report


def logit_summary(
    reader: ChoiceReader,
    estimate: Estimate,
    table: pd.DataFrame,
    kind: str | None,
    criteria: tuple[float, float],
) -> Report:
    """The model's facts, then its table of coefficients."""
    sample, coefficients = estimate.sample, estimate.coefficients
    alternatives = listing(reader.slots.alternatives.to_list(), 8)
    if reader.encoders[1].names:
        alternatives += f" (reference {listing(reader.slots.labels[:1])})"
    facts: dict[str, Any] = {"Cases": int(estimate.totals.cases)}
    if sample.sampling.panel is not None:
        facts["People"] = int(estimate.totals.units)
    facts["Alternatives"] = alternatives
    if sample.observed:
        facts["Log-likelihood"] = f"{estimate.log_likelihood:,.4f}"
        facts["AIC, BIC"] = ", ".join(f"{value:,.2f}" for value in criteria)
    facts["Information index I*"] = float(estimate.information.index)
    facts["Equivalent outcomes"] = float(estimate.information.equivalent_outcomes)
    facts["Standard errors"] = KINDS[kind or estimate.default_kind]
    for title, names in [
        ("External moments", coefficients.names[~np.isnan(estimate.targets.external)]),
        ("Fixed", coefficients.names[~coefficients.free]),
    ]:
        if len(names):
            facts[title] = listing(names, 8)
    if steps := int(estimate.solution.optimizer_steps):
        facts["Steps"] = (
            f"{steps:,} of the optimiser, then {int(estimate.solution.steps)} of Newton's"
        )
    model = "Minimum-discrimination" if sample.has_prior else "Maximum-entropy"
    notes = []
    if len(unknown := table.index[table["standard_error"].isna()]):
        notes.append(
            f"{listing(unknown)} rests on a single person or case, so nothing measures its error."
        )
    return Report(f"{model} logit: {reader.formula.text}", facts, table, *notes)
