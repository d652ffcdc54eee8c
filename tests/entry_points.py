"""Every way that data enters the package, with one calling form for each kind of data."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from typer.testing import CliRunner

import jaxinfo as ji
from jaxinfo.cli import app
from tests.support import TRIP_LAYOUT, TRIP_MODEL, fit_trips

PLAIN_RELR = {"degree": 1, "interactions": False, "selection": None}
MODES = ["car", "air", "bus", "train"]


class CommandError(ji.DataError, ji.EstimationError):
    """A command's message, which may stand for either kind of error."""


def command(name, table, *arguments, save=None, **options):
    """A command's JSON, with its --output as "table". Frames among the options become files."""
    with tempfile.TemporaryDirectory() as folder:

        def as_text(key, value):
            if not isinstance(value, pd.DataFrame):
                return str(value)
            path = Path(folder, f"{key}.csv")
            path.write_text(save(value) if save else value.to_csv(index=False), "utf-8")
            return str(path)

        output = Path(folder, "output.csv")
        words = [name, as_text("data", table), *arguments, "--json"]
        words += ["--output", str(output)] * (name != "test")
        for key, value in options.items():
            words += [f"--{key.replace('_', '-')}", as_text(key, value)]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        if result.exit_code:
            assert result.stderr.count("\n") == 1 and not result.stdout and not output.exists()
            raise CommandError(result.stderr)
        return json.loads(result.stdout) | {"table": output.exists() and pd.read_csv(output)}


def as_arrays(trips, **roles):
    """TravelMode's attributes by case, with NaN for absent rows."""

    def wide(name):
        return trips.pivot(index="individual", columns="mode", values=name)[MODES].astype(float)

    available = wide(roles.pop("available")) == 1 if "available" in roles else wide("gc").notna()
    by_case = trips.groupby("individual").first()
    return ji.Arrays(
        wide("choice").fillna(0).to_numpy().argmax(axis=1),
        np.dstack([wide("gc"), wide("ttme")]),
        by_case[["hinc"]].to_numpy(float),
        available=available.to_numpy() | (wide("gc").isna() & (wide("choice") == 1)).to_numpy(),
        **{role: by_case[name].to_numpy() for role, name in roles.items()},
    )


def as_wide(trips, available=None):
    """TravelMode with a row per case, and the arguments that make it long again."""
    varying = {"gc": "gc.{alt}", "ttme": "ttme.{alt}"}
    trips = trips.assign(on=1 if available is None else trips[available])
    wide = trips.pivot(index="individual", columns="mode", values=[*varying, "on"])
    wide.columns = [".".join(pair) for pair in wide]
    wide = wide.fillna({f"on.{mode}": 0 for mode in MODES})
    chosen = trips[trips["choice"] == 1].set_index("individual")
    chosen = chosen.drop(columns=[*varying, "on", "choice"]).rename(columns={"mode": "choice"})
    layout = {"alternatives": MODES, "varying": varying, "available": "on.{alt}"}
    return wide.join(chosen), layout


def _long_frame(trips, **roles):
    return fit_trips(trips, **roles).predict()[MODES].to_numpy()


def _long_command(trips, formula=TRIP_MODEL, **roles):
    return command("fit", trips, formula, **TRIP_LAYOUT | roles)["table"][MODES].to_numpy()


def _long_arrays(trips, **roles):
    fit = ji.fit_arrays(as_arrays(trips, **roles), names=["gc", "ttme", "hinc"])
    return fit.predict().to_numpy()


def _wide_frame(trips, available=None, **roles):
    wide, layout = as_wide(trips, available)
    long = ji.wide_to_long(wide, choice="choice", **layout)
    return _long_frame(long, case="case", alternative="alternative", **roles)


def _wide_command(trips, available=None, **roles):
    wide, layout = as_wide(trips, available)
    varying = [word for pair in layout["varying"].items() for word in ("--varying", "=".join(pair))]
    layout = {"alternatives": ",".join(MODES), "available": layout["available"]}
    found = command("fit", wide, TRIP_MODEL, *varying, **layout, **roles)
    return found["table"][MODES].to_numpy()


LONG_TABLES = {"fit_logit": _long_frame, "jaxinfo fit": _long_command}
CHOICE_FITS = LONG_TABLES | {
    "fit_arrays": _long_arrays,
    "wide_to_long": _wide_frame,
    "jaxinfo fit, wide": _wide_command,
}
"""From long TravelMode data and roles to fitted probabilities, cases × `MODES`."""


def _clean(roles):
    """TravelMode, with harmless values in every column that has a role."""
    columns = {roles[r]: 1 for r in ("available", "weights", "frequencies", "prior") if r in roles}
    trips = ji.datasets.travel_mode().assign(**columns)
    return trips.assign(**{roles["panel"]: trips["individual"]}) if "panel" in roles else trips


def _held_out_command(trips, formula=TRIP_MODEL, **roles):
    found = command("fit", _clean(roles), formula, **TRIP_LAYOUT | roles, hold_out=trips)
    return found["information_test"]["usefulness"]


def _with_fit(use):
    return lambda trips, **roles: use(fit_trips(_clean(roles), **roles), trips)


def _calibration(*arguments, **cases):
    axes = ji.plot.calibration(*arguments, ax=Figure().subplots(), **cases)
    return np.concatenate([line.get_xydata() for line in axes.lines])


HOLD_OUT = {
    "information_test": _with_fit(lambda fit, data: fit.information_test(data).usefulness),
    "ladder": _with_fit(lambda fit, data: ji.information_ladder(["equal", fit], data=data)),
    "calibration": _with_fit(_calibration),
    "jaxinfo fit --hold-out": _held_out_command,
}
"""From long data with its choices to figures, by a fit of the clean data."""

NEW_CASES = HOLD_OUT | {
    "predict": _with_fit(lambda fit, data: fit.predict(data)[MODES]),
    "shares": _with_fit(lambda fit, data: fit.shares(data, data)),
    "elasticities": _with_fit(lambda fit, data: fit.elasticities("gc", data)),
}


def _formula(voters, roles):
    return " + ".join(name for name in voters if name not in ("vote", *roles.values()))


def _row_logit(voters, **roles):
    fit = ji.fit_logit(f"vote ~ {_formula(voters, roles)}", voters, **roles)
    return lambda new=None: fit.predict(new).iloc[:, 1]


def _row_relr(voters, **roles):
    fit = ji.fit_relr(voters, outcome="vote", **PLAIN_RELR, **roles)
    return lambda new=None: fit.predict(new).iloc[:, 1]


def _row_arrays(voters, **roles):
    def inputs(table):
        return table[["selfLR", "age"]].to_numpy()

    by_case = {role: voters[name] for role, name in roles.items()}
    arrays = ji.Arrays(voters["vote"], individual=inputs(voters), **by_case)
    fit = ji.fit_arrays(arrays, names=["selfLR", "age"])
    return lambda new=voters: fit.predict(ji.Arrays(individual=inputs(new)))[1]


def _row_estimator(make):
    def fit(voters, weights=None):
        names = [name for name in voters if name not in ("vote", weights)]
        model = make().fit(voters[names], voters["vote"], weights and voters[weights])
        return lambda new=voters: model.predict_proba(new[names])[:, 1]

    return fit


def _row_command(name):
    def fit(voters, save=None, **roles):
        plain = ["--outcome", "vote", "--degree", "1", "--no-interactions", "--selection", "none"]
        words = plain if name == "relr" else [f"vote ~ {_formula(voters, roles)}"]
        table = command(name, voters, *words, save=save, **roles)["table"]
        return lambda: table.iloc[:, -1]

    return fit


def _balancing(by_command):
    def fit(voters, save=None, weights=None):
        formula = f"~ {_formula(voters, {'': weights})}"
        prior = {"prior": weights} if weights else {}
        targets = voters[voters.index % 3 == 0]
        if by_command:
            found = command("balance", voters, formula, save=save, target=targets, **prior)
            return lambda: found["table"]["balancing_weight"]
        found = ji.fit_maxent(formula, voters, moments=targets, **prior).probabilities
        return lambda: found

    return fit


ROW_FITS = {
    "fit_logit": _row_logit,
    "fit_arrays": _row_arrays,
    "MaxEntClassifier": _row_estimator(ji.estimators.MaxEntClassifier),
    "jaxinfo fit": _row_command("fit"),
    "fit_relr": _row_relr,
    "RELRClassifier": _row_estimator(lambda: ji.estimators.RELRClassifier(**PLAIN_RELR)),
    "jaxinfo relr": _row_command("relr"),
    "fit_maxent": _balancing(False),
    "jaxinfo balance": _balancing(True),
}
"""From voters, with the outcome "vote", to a function that gives a probability for each row."""


def _tested_by_command(p, choices, available=None, save=None, **cases):
    table = p.add_prefix("p_").assign(took=choices, **cases)
    options = {role: role for role in cases} | {"choice": "took", "probabilities": "p_{alt}"}
    if available is not None:
        table, options["available"] = table.join(available.add_prefix("av_")), "av_{alt}"
    return command("test", table, save=save, **options)["information_test"]["usefulness"]


def _compared(p, choices, **cases):
    found = ji.compare_models({"model": p, "null": "choice_sets"}, choices, replicates=2, **cases)
    return found.intervals().loc["model", "estimate"]


def _laddered(p, choices, **cases):
    return ji.information_ladder(["choice_sets", p], choices, **cases)["usefulness"].iloc[-1]


PREDICTION_TESTS = {
    "information_test": lambda *given, **cases: ji.information_test(*given, **cases).usefulness,
    "information_ladder": _laddered,
    "compare_models": _compared,
    "jaxinfo test": _tested_by_command,
}
"""From a frame of probabilities, the choices and values by case, to U²."""

PREDICTION_READERS = PREDICTION_TESTS | {"calibration": _calibration}
