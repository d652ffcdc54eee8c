"""What each command computes, from tables that have been read."""

import re
import time
from typing import Any

import pandas as pd

import jaxinfo as ji
from jaxinfo.cli.findings import Findings
from jaxinfo.cli.options import pairs
from jaxinfo.data.formulas import parse_formula
from jaxinfo.data.frames import Frame
from jaxinfo.data.wide import columns_by_position
from jaxinfo.report.tables import Report

type Resampling = tuple[int, int]
"""Replicates and seed."""


def demo(replicates: int, seed: int) -> Findings:
    """The model of the README."""
    layout = {"case": "individual", "alternative": "mode", "reference": "car"}
    trips, started = ji.datasets.travel_mode(), time.perf_counter()
    found = logit(
        "choice ~ gc + ttme | hinc", trips, None, layout, "choice_sets", (replicates, seed)
    )
    about = "gc is generalised cost, ttme is waiting time and hinc is household income."
    title = "How 210 travellers chose between air, train, bus and car (Greene and Hensher 1997)"
    took = f"This took {time.perf_counter() - started:.1f} s, mostly to load and compile."
    found.reports = [Report(title, about), *found.reports, Report(took)]
    return found


def lengthened(
    formula: str, tables: list[Any], roles: dict, alternatives: list[str] | None, varying: dict
) -> tuple[list[Any], dict]:
    """Wide tables in long layout, and the roles that their columns then have."""
    if not alternatives or roles["case"] or roles["alternative"]:
        raise ji.DataError("Wide data needs --alternatives, and has no --case or --alternative.")
    outcome = parse_formula(formula, ()).outcome
    layout = {
        "choice": outcome and outcome.expr,
        "alternatives": pairs(alternatives, "--alternatives")
        if "=" in alternatives[0]
        else alternatives,
        "varying": varying,
        "available": roles["available"],
    }
    long = [None if table is None else ji.wide_to_long(table, **layout) for table in tables]  # type: ignore[arg-type]
    return long, roles | {"case": "case", "alternative": "alternative", "available": None}


def logit(
    formula: str, table: Any, held_out: Any, options: dict, null: str, resampling: Resampling
) -> Findings:
    """`jaxinfo fit`."""
    fit = ji.fit_logit(formula, table, **options)
    figures = {"formula": formula, "coefficients": fit.table(), "information": fit.information()}
    figures |= {"log_likelihood": fit.log_likelihood, "aic": fit.aic, "bic": fit.bic}
    found = Findings([fit.summary()], figures, table=fit.predict)
    if held_out is not None or not pd.isna(fit.log_likelihood):
        _add_test(found, fit.information_test(held_out, null), held_out is not None)
        found.plots["Where the uncertainty goes"] = lambda axes: ji.plot.ladder(
            ji.information_ladder({"the null": null, "model": fit}, data=held_out), axes
        )
        found.plots["Calibration"] = lambda axes: ji.plot.calibration(fit, held_out, ax=axes)
    result = _add_bootstrap(found, fit, resampling)
    found.plots["Coefficients"] = lambda axes: ji.plot.coefficients(
        result or fit, axes, scaled=True
    )
    return found


def predictions(
    table: Any,
    choice: str,
    template: str,
    labels: list[str] | None,
    available: str | None,
    roles: dict,
    settings: dict,
) -> Findings:
    """`jaxinfo test`."""
    frame = Frame(table)
    chosen = frame.column(choice).convert_dtypes().map(str, na_action="ignore").to_numpy()
    if labels is None:
        pattern = re.compile(re.escape(template).replace(r"\{alt\}", "(.+)", 1))
        others = [name for name in frame.names if name != choice and name not in roles.values()]
        labels = [m[m.lastindex or 0] for name in others if (m := pattern.fullmatch(str(name)))]
    if len(labels) < 2:
        raise ji.DataError(f"Fewer than two columns match --probabilities {template!r}.")

    def by_alternative(template: str) -> pd.DataFrame:
        columns = columns_by_position(template, labels).values()
        return pd.concat(map(frame.column, columns), axis=1, keys=labels)

    def labelled(values: Any) -> Any:
        return None if values is None else pd.Series(values).set_axis(frame.index)

    probabilities = by_alternative(template).set_axis(frame.index)
    cases = {role: labelled(name and frame.column(name)) for role, name in roles.items()}
    offered = None if available is None else by_alternative(available).set_axis(frame.index)
    found = Findings()
    _add_test(
        found,
        ji.information_test(probabilities, chosen, available=offered, **cases, **settings),
        settings["hold_out"],
    )
    found.plots["Calibration"] = lambda axes: ji.plot.calibration(
        probabilities, chosen, weights=cases["weights"], frequencies=cases["frequencies"], ax=axes
    )
    return found


def relr(table: Any, held_out: Any, settings: dict, resampling: Resampling) -> Findings:
    """`jaxinfo relr`."""
    fit = ji.fit_relr(table, **settings)
    names = [
        "coefficients",
        "t_values",
        "log_likelihood",
        "observation_log_likelihood",
        "error_log_likelihood",
        "stabilised",
    ]
    found = Findings(
        [fit.summary()], {name: getattr(fit, name) for name in names}, table=fit.predict
    )
    _add_test(found, fit.information_test(held_out), held_out is not None)
    if result := _add_bootstrap(found, fit, resampling):
        found.figures["bootstrap"]["selection_frequencies"] = result.selection_frequencies
        found.reports.append(
            Report("Most often selected", result.selection_frequencies.head(15).to_frame())
        )
    found.plots["Coefficients against t"] = lambda axes: ji.plot.relr_coefficients(fit, axes)
    if settings["selection"]:
        found.plots["Selection"] = lambda axes: ji.plot.relr_path(fit, axes)
    return found


def balance(
    formula: str,
    table: Any,
    moments: Any,
    weighting: dict[str, Any],
    outcome: str | None,
    resampling: Resampling,
) -> Findings:
    """`jaxinfo balance`."""
    fit = ji.fit_maxent(formula, table, moments=moments, **weighting)
    names = ["multipliers", "entropy", "divergence", "effective_sample_size"]
    found = Findings(
        [fit.summary()], {name: getattr(fit, name) for name in names} | {"balance": fit.balance()}
    )
    weights = fit.probabilities.rename("balancing_weight")
    unnamed_index = not any(table.index.names)
    found.table = lambda: pd.concat([table, weights], axis=1).reset_index(drop=unnamed_index)
    if outcome is not None:
        found.figures["means"] = {outcome: fit.mean(outcome)}
        found.reports.append(Report("Weighted mean", found.figures["means"]))
        if fit.has_effect(outcome):
            found.figures["effects"] = {outcome: fit.effect(outcome)}
            found.reports.append(
                Report("Target's mean less weighted mean", found.figures["effects"])
            )
    _add_bootstrap(found, fit, resampling, outcome=[outcome] * (outcome is not None))
    found.plots["Balance"] = lambda axes: ji.plot.balance(fit, axes)
    return found


def _add_test(found: Findings, test: Any, held_out: bool) -> None:
    report = test.summary()
    found.reports.append(Report(report.heading + ", on hold-out data" * held_out, *report.sections))
    found.figures["information_test"] = vars(test) | {"hold_out": held_out}


def _add_bootstrap(found: Findings, fit: Any, resampling: Resampling, **options: Any) -> Any:
    replicates, seed = resampling
    if not replicates:
        return None
    result = fit.bootstrap(replicates, seed=seed, **options)
    found.reports.append(result.summary())
    facts = {"replicates": len(result), "seed": seed, "failures": result.failures}
    found.figures["bootstrap"] = facts | {"intervals": result.intervals()}
    return result
