"""The summary of a fitted logit."""

from typing import Any

import numpy as np
import pandas as pd

from jaxinfo.errors import listing
from jaxinfo.families.logit import Logit
from jaxinfo.models.logit.estimates import KINDS, Known
from jaxinfo.models.logit.model import ChoiceModel
from jaxinfo.report.tables import Report


def logit_summary(
    model: ChoiceModel,
    known: Known,
    table: pd.DataFrame,
    kind: str | None,
    criteria: tuple[float, float],
    profiled: bool,
) -> Report:
    """The model's facts, then its table of coefficients."""
    reader, coefficients, how = model.reader, model.coefficients, known.facts
    alternatives = listing(reader.slots.alternatives.to_list(), 8)
    if reader.encoders[1].names:
        alternatives += f" (reference {listing(reader.slots.labels[:1])})"
    facts: dict[str, Any] = {"Cases": round(known.totals.observations)}
    if reader.formula.response == "ranking":
        facts["Successive choices"] = round(known.totals.cases)
    if how.has_panel:
        facts["People"] = round(known.totals.units)
    facts["Alternatives"] = alternatives
    if not np.isnan(known.log_likelihood):
        facts["Log-likelihood"] = f"{known.log_likelihood:,.4f}"
        facts["AIC, BIC"] = ", ".join(f"{value:,.2f}" for value in criteria)
    facts["Information index I*"] = float(known.information.index)
    facts["Equivalent outcomes"] = float(known.information.equivalent_outcomes)
    facts["Standard errors"] = KINDS[kind or known.default_kind]
    if profiled:
        facts["Limits and p-values"] = "from the profile of the penalised likelihood"
    for title, names in [
        ("External moments", how.external),
        ("Fixed", coefficients.names[~coefficients.free]),
    ]:
        if len(names):
            facts[title] = listing(names, 8)
    if how.optimizer_steps:
        facts["Steps"] = (
            f"{how.optimizer_steps:,} of the optimiser, then {how.newton_steps} of Newton's"
        )
    notes = model.family.remarks(table["estimate"][coefficients.names[coefficients.own]].to_dict())
    if len(unknown := table.index[table["standard_error"].isna()]):
        notes.append(
            f"{listing(unknown)} rests on a single person or case, so nothing measures its error."
        )
    title = (
        "Minimum-discrimination logit"
        if how.has_prior and model.family == Logit()
        else model.family.title
    )
    return Report(f"{title}: {reader.formula.text}", facts, table, *notes)
