"""Each kind of awkward or bad input, through every entry point that it concerns."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import jaxinfo as ji
from tests.entry_points import (
    CHOICE_FITS,
    HOLD_OUT,
    LONG_TABLES,
    MODES,
    NEW_CASES,
    PLAIN_RELR,
    PREDICTION_READERS,
    PREDICTION_TESTS,
    ROW_FITS,
    command,
)
from tests.support import LONG, changed, drawn_counts, simulate

LOGITS = ["fit_logit", "fit_arrays", "jaxinfo fit"]
RELRS = ["fit_relr", "RELRClassifier", "jaxinfo relr"]
BALANCERS = ["fit_maxent", "jaxinfo balance"]
TABLE_READERS = ["fit_logit", "jaxinfo fit", *RELRS, *BALANCERS]
COMMANDS = ["jaxinfo fit", "jaxinfo relr", "jaxinfo balance"]


def through(*groups, only=None):
    """Run a test once for each entry point, which it gets as `enter`."""
    every = {name: enter for group in groups for name, enter in group.items()}
    names = list(only or every)
    return pytest.mark.parametrize("enter", [every[name] for name in names], ids=names)


def assert_refused(enter, kind, faults):
    """Each fault is (message, arguments..., keywords)."""
    for message, *arguments, options in faults:
        with pytest.raises(kind, match=message):
            enter(*arguments, **options)


@pytest.fixture
def voters():
    return ji.datasets.anes96()[["vote", "selfLR", "age"]]


@pytest.fixture
def predictions(trips, trip_fit):
    """Probabilities and choices, with a default index."""
    return trip_fit.predict().reset_index(drop=True), trips.query("choice == 1")["mode"].to_numpy()


@through(CHOICE_FITS, NEW_CASES)
def test_row_order_and_the_form_of_ids_do_not_matter(enter, trips):
    expected = enter(trips)
    for relabel in (lambda i: i - 1, lambda i: i * 7, lambda i: f"p{i:03}"):
        other = trips.assign(individual=trips["individual"].map(relabel))
        assert_allclose(
            enter(other.sample(frac=1, random_state=0).iloc[:, ::-1]), expected, 1e-8, 1e-12
        )


@through(PREDICTION_TESTS)
def test_the_order_of_predictions_does_not_matter(enter, predictions):
    p, choices = predictions
    assert enter(p.iloc[::-1, ::-1], choices[::-1]) == pytest.approx(0.348983, abs=1e-6)


@through(CHOICE_FITS, NEW_CASES)
def test_absent_rows_are_unavailable_ones_whose_gaps_are_ignored(enter, trips):
    trips["open"] = (trips["choice"] == 1) | (trips.index % 7 > 1)
    absent = enter(trips[trips["open"]])
    trips.loc[~trips["open"], ["gc", "ttme"]] = np.nan
    assert_allclose(enter(trips, available="open"), absent, rtol=1e-8, atol=1e-12)


@through(PREDICTION_TESTS)
def test_the_null_respects_availability(enter, predictions):
    p, choices = predictions
    available = p.notna().assign(bus=(choices == "bus") | (p.index % 2 == 0))
    p = p[available].div(p[available].sum(axis=1), axis=0)
    chosen = p.to_numpy()[p.index, p.columns.get_indexer(choices)]
    expected = 1 + np.log(chosen).sum() / np.log(available.sum(axis=1)).sum()
    assert enter(p, choices, available=available) == pytest.approx(expected)


@through(CHOICE_FITS, NEW_CASES)
def test_a_gap_in_a_used_attribute_is_named(enter, trips):
    faults = [
        ("'ttme' has (missing|infinite).* case [12]", changed(trips, 5, ttme=value), {})
        for value in (np.nan, np.inf)
    ]
    assert_refused(enter, ji.DataError, faults)


@through(ROW_FITS, only=[*LOGITS, *BALANCERS])
def test_a_gap_in_a_row_is_named(enter, voters):
    faults = [("'age' has missing", changed(voters, 5, age=np.nan), {})]
    faults += [("'age' has infinite", changed(voters, 5, age=-np.inf), {})]
    assert_refused(enter, ji.DataError, faults)


@through(ROW_FITS, only=RELRS)
def test_relr_takes_gaps_in_its_inputs_only(enter, voters):
    assert np.isfinite(enter(changed(voters, 5, age=np.nan))()).all()
    faults = [("'age' has infinite", changed(voters, 5, age=np.inf), {})]
    faults += [("'vote' has missing|y contains NaN", changed(voters, 5, vote=np.nan), {})]
    assert_refused(enter, ValueError, faults)


@through(LONG_TABLES, HOLD_OUT)
def test_a_case_needs_exactly_one_available_choice(enter, trips):
    faults = [
        ("No alternative is chosen in case 1", changed(trips, 3, choice=0), {}),
        ("More than one alternative is chosen in case 1", changed(trips, 0, choice=1), {}),
        ("must hold 0/1", changed(trips, 0, choice=2), {}),
        ("repeated within case 1", changed(trips, 0, mode="bus"), {}),
    ]
    assert_refused(enter, ji.DataError, faults)


@through(CHOICE_FITS, HOLD_OUT)
def test_the_chosen_alternative_must_be_available(enter, trips):
    faults = [
        ("chosen alternative is unavailable in", trips.assign(a=trips.index != 3)),
        ("No alternative is available in", trips.assign(a=trips.index > 3)),
    ]
    assert_refused(enter, ji.DataError, [(*fault, {"available": "a"}) for fault in faults])


@through(LONG_TABLES, HOLD_OUT)
def test_spellings_of_a_chosen_row(enter, trips):
    expected = enter(trips)
    for words in [(False, True), ("No", "YES"), (" no", "yes "), ("FALSE", "True")]:
        assert_allclose(enter(trips.assign(choice=[words[c] for c in trips["choice"]])), expected)


@through(ROW_FITS, only=["fit_logit", "jaxinfo fit", "fit_relr", "jaxinfo relr"])
def test_spellings_of_an_outcome(enter, voters):
    words = np.array([["no", "yes"], ["No", "YES"]])[voters.index % 2, voters["vote"]]
    for spelt in (words, voters["vote"] == 1):
        assert_allclose(enter(voters.assign(vote=spelt))(), enter(voters)())


@through(CHOICE_FITS)
def test_forced_choices_lone_people_and_zero_weights_are_fine(enter, trips):
    trips = trips[(trips["individual"] > 1) | (trips["choice"] == 1)]
    trips = trips.assign(w=(trips["individual"] != 2) * 1, person=trips["individual"] ** 0.5 // 1)
    found = enter(trips, weights="w", panel="person")
    assert_allclose(found[2:], enter(trips.query("individual > 2")), rtol=1e-7)
    assert found[0].max() == 1 and np.isfinite(found).all()


@through(ROW_FITS)
def test_a_row_of_zero_weight_takes_no_part(enter, voters):
    voters = voters.assign(w=(voters.index % 300 != 1) * 1)
    found = np.asarray(enter(voters, weights="w")())[voters["w"] == 1]
    assert_allclose(found, enter(voters.query("w == 1").drop(columns="w"))(), rtol=1e-7)


@through(LONG_TABLES, HOLD_OUT)
def test_weights_and_people_belong_to_whole_cases(enter, trips):
    trips["w"] = trips.index + 1
    faults = [("'w' varies within", trips, {role: "w"}) for role in ("weights", "panel")]
    assert_refused(enter, ji.DataError, faults)


@through(CHOICE_FITS, HOLD_OUT)
def test_a_case_cannot_have_a_negative_weight(enter, trips):
    with pytest.raises(ji.DataError, match="negative in case"):
        enter(trips.assign(w=trips["individual"] - 2), weights="w")


@through(ROW_FITS)
def test_a_row_cannot_have_a_negative_weight(enter, voters):
    with pytest.raises(ji.DataError, match="negative in"):
        enter(voters.assign(w=voters.index - 1), weights="w")


@through(CHOICE_FITS)
def test_units_and_origins_of_attributes_do_not_matter(enter, trips):
    moved = trips.eval("gc = gc * 1e6").eval("hinc = hinc * 1e-6").eval("ttme = ttme + 1e6")
    assert_allclose(enter(moved), enter(trips), rtol=1e-8)


@through(ROW_FITS)
def test_units_and_origins_of_inputs_do_not_matter(enter, voters):
    for change in ("age * 1e6", "age * 1e-6", "age + 1e6"):
        assert_allclose(enter(voters.eval(f"age = {change}"))(), enter(voters)(), rtol=1e-7)


@through(CHOICE_FITS)
def test_a_model_with_no_solution_names_its_cause(enter, trips):
    riders = trips.query("mode == 'bus' and choice == 1")["individual"]
    faults = [
        ("'ttme' does not vary within any case", trips.eval("ttme = hinc")),
        ("'gc', 'ttme' are collinear", trips.eval("ttme = 2 * gc")),
        ("separated by 'ttme'", trips.eval("ttme = choice")),
        ("separated by 'ttme'", trips.eval("ttme = choice * (individual < 4)")),
        ("alternative ('bus'|2) is never chosen", trips[~trips["individual"].isin(riders)]),
    ]
    assert_refused(enter, ji.EstimationError, [(*fault, {}) for fault in faults])


@through(ROW_FITS, only=LOGITS)
def test_a_binary_model_with_no_solution_names_its_cause(enter, voters):
    faults = [
        ("separated by 'age'", voters.eval("age = (vote == 1) * (age > 80) * 1.0"), {}),
        ("'selfLR', 'age' are collinear", voters.eval("age = 3 * selfLR"), {}),
    ]
    assert_refused(enter, ji.EstimationError, faults)


@through(ROW_FITS, only=[*LOGITS, "MaxEntClassifier"])
def test_strong_but_finite_effects_are_fitted(enter, voters):
    utility = 12 * (voters["selfLR"] - 4) + (voters["age"] - 45) / 2
    voters["vote"] = (utility + np.random.default_rng(0).logistic(size=len(voters)) > 0) * 1
    p = np.asarray(enter(voters)())
    assert 0 < p.min() < 1e-12
    assert_allclose(p @ voters.assign(vote=1), voters["vote"] @ voters, rtol=1e-9)


def test_a_command_counts_failed_replicates_and_allows_for_them(voters):
    voters["age"] = voters.index.isin(voters.groupby("vote").head(1).index) * 1.0
    found = command("fit", voters, "vote ~ selfLR + age", bootstrap=60)["bootstrap"]
    assert set(found["failures"]) == {"separated", "singular"}
    assert (found["intervals"]["age"]["lower"], found["intervals"]["age"]["upper"]) == (
        "-inf",
        "inf",
    )


@pytest.mark.parametrize("name", ["fit_logit", "fit_arrays", "fit_relr", "compare_models"])
def test_replicates_draw_people_and_keep_their_weights(name, voters):
    def fit(weights, copies=1, **roles):
        data = voters.assign(w=weights, person=people).loc[voters.index.repeat(copies)]
        data["person"] += 118 * data.groupby(level=0).cumcount()
        columns = {role: data[column] for role, column in {"weights": "w", **roles}.items()}
        if name == "fit_logit":
            return ji.fit_logit("vote ~ selfLR + age", data, weights="w", **roles)
        if name == "fit_arrays":
            return ji.fit_arrays(ji.Arrays(data["vote"], individual=data.iloc[:, 1:3], **columns))
        if name == "fit_relr":
            inputs = {"outcome": "vote", "features": ["selfLR", "age"]}
            return ji.fit_relr(data, **inputs, **PLAIN_RELR, weights="w", **roles)
        return columns

    people, weights = voters.index // 8, 1 + voters.index // 8 % 3
    counts = drawn_counts(118, 2)[1, people].astype(int)
    # RELR's estimate depends on how many people there are, so each copy is a new person.
    redrawn = fit(weights, counts, panel="person") if name == "fit_relr" else fit(weights * counts)
    if name == "compare_models":
        p = np.column_stack([8 - voters["selfLR"], voters["selfLR"]]) / 8
        models, cases = {"usefulness": p, "null": "equal"}, fit(weights, panel="person")
        found = ji.compare_models(models, voters["vote"], replicates=2, **cases)
        expected = ji.information_test(p, voters["vote"], **redrawn)
    else:
        found, expected = fit(weights, panel="person").bootstrap(2), redrawn.information_test()
    assert found.replicates.loc[1, "usefulness"] == pytest.approx(expected.usefulness, abs=2e-4)


def _logit_moments(voters, moments):
    return ji.fit_logit("vote ~ selfLR + age", voters, moments=moments).moments


def _maxent_moments(voters, moments):
    return ji.fit_maxent("~ selfLR + age", voters, moments={"selfLR": 4} | moments).moments


def _fit_command_moments(voters, moments):
    ((name, value),) = moments.items()
    table = command("fit", voters, "vote ~ selfLR + age", moment=f"{name}={value}")["table"]
    return {"age": (table["1"] * voters["age"]).mean()}


def _balance_command_moments(voters, moments):
    ((name, value),) = moments.items()
    words = ["~ selfLR + age", "--moment", "selfLR=4"]
    return {
        "age": command("balance", voters, *words, moment=f"{name}={value}")["balance"]["age"][
            "after"
        ]
    }


@pytest.mark.parametrize(
    "enter", [_logit_moments, _maxent_moments, _fit_command_moments, _balance_command_moments]
)
def test_targets_of_zero_out_of_reach_and_misspelt(enter, voters):
    assert enter(voters.eval("age = age - 45"), {"age": 0})["age"] == pytest.approx(0, abs=1e-10)
    faults = [("must lie strictly between", voters, {"age": value}, {}) for value in (0, 500)]
    assert_refused(enter, ji.EstimationError, faults)
    with pytest.raises(ji.DataError, match="Did you mean 'age'"):
        enter(voters, {"aeg": 40})


@through(CHOICE_FITS, NEW_CASES, only=[*LONG_TABLES, *NEW_CASES])
def test_a_misspelt_column_gets_the_nearest_name(enter, trips):
    with pytest.raises(ji.DataError, match="Did you mean 'ttime'"):
        enter(trips.rename(columns={"ttme": "ttime"}))


@through(ROW_FITS, only=["fit_logit", "jaxinfo fit", "fit_relr", "jaxinfo relr", *BALANCERS])
def test_a_misspelt_role_gets_the_nearest_name(enter, voters):
    with pytest.raises(ji.DataError, match="Did you mean 'age'"):
        enter(voters, weights="aeg")


@through(ROW_FITS, only=["fit_logit", "fit_relr", "RELRClassifier"])
def test_new_rows_get_the_fitted_encoding(enter, voters):
    voters["age"] = np.where(voters["age"] > 50, "old", "young")
    predict, young = enter(voters), (voters["age"] == "young").to_numpy()
    assert_allclose(predict(voters[young].iloc[::-1, ::-1]), np.asarray(predict())[young][::-1])
    with pytest.raises(ji.DataError, match=r"not fitted on.*'child'"):
        predict(voters.assign(age="child"))


@through(NEW_CASES)
def test_an_unseen_alternative_is_never_the_reference(enter, trips):
    with pytest.raises(ji.DataError, match="Unknown: 'ferry'"):
        enter(trips.replace({"mode": {"bus": "ferry"}}))


@through(
    CHOICE_FITS, NEW_CASES, only=[name for name in CHOICE_FITS | NEW_CASES if name != "fit_arrays"]
)
def test_attributes_held_as_text(enter, trips):
    text = trips.assign(ttme=[f"{value},0" for value in trips["ttme"]])
    assert_allclose(enter(text), enter(trips), rtol=1e-8, atol=1e-12)
    faults = [(f"'gc.*{cell}", changed(trips, 5, gc=cell), {}) for cell in ("n/a", "#DIV/0!")]
    assert_refused(enter, ji.DataError, faults)


@through(ROW_FITS, only=TABLE_READERS)
def test_inputs_held_as_text(enter, voters):
    text = voters.assign(age=[f"{value} 000" for value in voters["age"]])
    assert_allclose(enter(text)(), enter(voters)(), rtol=1e-7)
    faults = [(f"'age'.*{cell}", changed(voters, 5, age=cell), {}) for cell in ("n/a", "#DIV/0!")]
    faults += [("could mean 1200 or 1.2", changed(voters, 5, age="1,200"), {})]
    assert_refused(enter, ji.DataError, faults)


@through(ROW_FITS, only=["fit_logit", "jaxinfo fit", "fit_relr", "jaxinfo relr"])
def test_an_outcome_typed_in_two_ways(enter, voters):
    party = np.where(voters["vote"], "Right", np.where(voters.index % 9, "Left", "left."))
    with pytest.raises(ji.DataError, match=r"'Left', 'left\.'"):
        enter(voters.assign(vote=party))


@through(ROW_FITS, only=["fit_logit", "jaxinfo fit", *RELRS])
def test_codes_and_respelt_levels_as_inputs(enter, voters):
    def coded(*labels):
        return voters.assign(age=np.array(labels)[voters["age"] % 3])

    assert_allclose(enter(coded("02139", "10027", "94305"))(), enter(coded("a", "b", "c"))())
    faults = [
        ("'North', 'north'", coded("north", "North", "south"), {}),
        (r"C\(age\)", coded("1.1", "1.10", "1.2"), {}),
        (r"C\(age\)", coded("1", "1,3", "2,3"), {}),
    ]
    assert_refused(enter, ji.DataError, faults)


def test_big_endian_arrays(voters):
    def fit(order):
        y, x = voters["vote"].to_numpy(f"{order}i4"), voters[["age"]].to_numpy(f"{order}f8")
        ones = np.ones((len(y), 2), f"{order}f4")
        by_case = {"weights": x[:, 0], "panel": np.arange(len(y)).astype(f"{order}f8")}
        return ji.fit_arrays(ji.Arrays(y, individual=x, available=ones, **by_case)).coefficients

    assert_allclose(fit(">"), fit("<"))


def test_a_polars_frame_with_text_in_a_classifier(voters):
    inputs = voters[["selfLR"]].assign(age=np.where(voters["age"] > 50, "old", "young"))
    model = ji.estimators.RELRClassifier(**PLAIN_RELR)
    expected = model.fit(inputs, voters["vote"]).predict_proba(inputs)
    inputs = pl.from_pandas(inputs)
    assert_allclose(model.fit(inputs, voters["vote"]).predict_proba(inputs), expected)


def spreadsheet_export(table):
    """Semicolons, decimal commas, a byte-order mark, a title, blank rows and stray spaces."""
    lines = table.to_csv(index=False, sep=";", decimal=",").replace(";", " ; ").splitlines()
    return "\r\n".join(["\ufeffSurvey 2;;", ";;", *lines[:9], "", *lines[9:], ";;"])


@through(ROW_FITS, only=COMMANDS)
def test_a_spreadsheets_file_gives_the_clean_result(enter, voters):
    voters["age"] /= 8
    assert_allclose(enter(voters, save=spreadsheet_export)(), enter(voters)())


def test_a_spreadsheets_predictions_give_the_clean_result(predictions):
    found = PREDICTION_TESTS["jaxinfo test"](*predictions, save=spreadsheet_export)
    assert found == pytest.approx(0.348983, abs=1e-6)


@through(PREDICTION_READERS)
def test_impossible_predictions_name_their_cases(enter, predictions):
    p, choices = predictions
    assert choices[0] == "car"

    def first(*values):
        return changed(p, 0, **dict(zip(MODES, values, strict=True)))

    faults = [
        ("0 for the chosen alternative in case [01],", first(0, 0.5, 0.5, 0), choices, {}),
        ("do not sum to 1 in case [01]:", first(0.5, 0.5, 0.5, 0), choices, {}),
        ("negative in case [01]", first(0.5, 0.7, -0.2, 0), choices, {}),
        ("missing values, in case [01]", first(0.5, np.nan, 0.5, 0), choices, {}),
        ("negative in case [01]", p, choices, {"weights": np.arange(210) - 1}),
        ("unavailable in cases", p, choices, {"available": p.notna().assign(car=False)}),
    ]
    assert_refused(enter, ji.DataError, faults)


@pytest.mark.parametrize("cases, alternatives", [(1_000_000, 2), (1000, 2000)])
def test_memory_grows_with_the_rows(cases, alternatives):
    frame, x, chosen = simulate(cases, [1.0, -1.0], alternatives)
    tracemalloc.start()
    fit = ji.fit_logit("choice ~ x0 + x1 | 0", frame, **LONG)
    same = ji.fit_arrays(ji.Arrays(chosen, x), constants=False)
    test = ji.information_test(fit.predict(), chosen)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * frame.memory_usage().sum()
    assert_allclose(same.coefficients, [1, -1], atol=0.15)
    assert test.usefulness == pytest.approx(same.information().index)


def test_memory_grows_with_the_replicates_and_not_their_weights(trip_fit):
    trip_fit.bootstrap(2)
    tracemalloc.start()
    result = trip_fit.bootstrap(20_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * result.replicates.to_numpy().nbytes < 20_000 * 210 * 8


@through(ROW_FITS, only=TABLE_READERS)
def test_an_id_as_a_category_is_refused_before_it_is_allocated(enter):
    rows = np.arange(100_002)
    table = pd.DataFrame({"vote": rows % 2, "name": np.char.add("p", (rows // 2).astype(str))})
    tracemalloc.start()
    with pytest.raises(ji.DataError, match="'name' has 50,001 levels"):
        enter(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8


@pytest.mark.parametrize("name", ["fit", "relr", "balance", "test"])
def test_labels_stay_text_in_every_commands_report_and_table(name, voters, predictions, tmp_path):
    odd, page = "=<b>$[bold]$", tmp_path / "report.html"
    voters = voters.assign(vote=np.where(voters["vote"], odd, "other"), age=voters["age"] > 50)
    voters["age"] = voters["age"].map({True: odd, False: "young"})
    if name == "test":
        p, choices = predictions
        table = p.assign(took=choices).rename(columns={"bus": odd}).replace({"took": {"bus": odd}})
        command(name, table, choice="took", html=page)
    else:
        words = {
            "fit": ["vote ~ selfLR + age"],
            "relr": [
                "--outcome",
                "vote",
                "--degree",
                "1",
                "--no-interactions",
                "--selection",
                "none",
            ],
            "balance": ["~ selfLR + age"],
        }[name]
        target = {"target": voters[::3]} if name == "balance" else {}
        table = command(name, voters, *words, **target, html=page)["table"]
        assert f"'{odd}" in [*table, *table.get("age", [])]
        assert "&lt;b&gt;$[bold]$" in page.read_text("utf-8")
    assert "<b>" not in page.read_text("utf-8") and "data:image/png" in page.read_text("utf-8")
