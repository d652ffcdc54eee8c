"""Awkward and bad input to `fit_logit`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxinfo as ji
from tests.support import LONG, fit_trips, newton_logit, simulate


def test_predictions_are_labelled_by_case_and_alternative(trips, trip_fit):
    trips["individual"] = trips["individual"].map("p{:03}".format)
    fit = fit_trips(trips.sample(frac=1, random_state=0))
    assert_allclose(fit.coefficients, trip_fit.coefficients, rtol=1e-9)
    pd.testing.assert_frame_equal(fit.predict(), trip_fit.predict().rename(index="p{:03}".format))


def test_absent_rows_and_an_availability_column_agree(trips):
    trips["open"] = (trips["choice"] == 1) | (trips.index % 7 > 1)
    absent = fit_trips(trips[trips["open"]])
    trips.loc[~trips["open"], ["gc", "ttme"]] = np.nan
    marked = fit_trips(trips, available="open")
    assert_allclose(marked.table(), absent.table(), rtol=1e-9)
    chance = -np.log(trips.groupby("individual")["open"].sum()).sum()
    assert marked.information_test().usefulness == pytest.approx(1 - marked.log_likelihood / chance)
    assert marked.information().index == pytest.approx(1 - marked.log_likelihood / chance)
    assert (marked.predict() == 0).sum().sum() == (~trips["open"]).sum()


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda d: d.assign(f=1.5), {"frequencies": "f"}, "whole numbers"),
        (lambda d: d.assign(q=d.index), {"prior": "q"}, "must be positive"),
        (lambda d: d, {"panel": "individal"}, "Did you mean 'individual'"),
        (lambda d: d, {"reference": "cars"}, "Did you mean 'car'"),
        (lambda d: d, {"moments": {"Intercept:aire": 0.1}}, "Did you mean 'Intercept:air'"),
        (lambda d: d, {"fixed": {"gcc": 0}}, "Did you mean 'gc'"),
        (lambda d: d, {"formula": "choice ~ gc +"}, "Cannot read the formula"),
        (lambda d: d, {"formula": "choice ~ log(ttme)"}, "'log\\(ttme\\)' has infinite"),
        (lambda d: d[:0], {}, "no rows"),
        (lambda d: d, {"formula": "choice ~ I(gc^2)"}, "Write a power"),
        (lambda d: d, {"formula": "choice ~ gc | factor(psize)"}, "Write C"),
        (lambda d: d, LONG, "wide_to_long"),
        (
            lambda d: d.rename(columns={"individual": "case", "mode": "alternative"}),
            {"formula": "choice ~ gc", "case": None, "alternative": None},
            "This is long data",
        ),
    ],
)
def test_bad_data_names_its_cause(spoil, options, message, trips):
    with pytest.raises(ji.DataError, match=message):
        fit_trips(spoil(trips), **options)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("choice ~ gc + hinc", "'hinc' does not vary within any case.*second part"),
        ("choice ~ gc + ttme + I(gc - 2 * ttme) + invc", "'gc', 'ttme', 'I.*' are collinear"),
        ("choice ~ gc | hinc + I(2 * hinc + 1)", "collinear"),
        ("choice ~ gc + I(1.0 * choice)", "separated by 'I"),
        ("choice ~ gc + I(choice * (individual < 4))", "separated by 'I"),
    ],
)
def test_models_with_no_solution_name_their_cause(formula, message, trips):
    with pytest.raises(ji.EstimationError, match=message):
        fit_trips(trips, formula)


def test_strong_but_finite_effects_are_fitted():
    data, x, chosen = simulate(2000, [12.0, -9.0])
    fit = ji.fit_logit("choice ~ x0 + x1 | 0", data, **LONG)
    assert fit.predict().min().min() < 1e-12
    assert_allclose(fit.coefficients, newton_logit(x, chosen)[0], rtol=1e-8)


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e6)])
@pytest.mark.parametrize("column", ["gc", "hinc"])
def test_units_and_origin_do_not_matter(column, scale, shift, trips, trip_fit):
    trips[column] = trips[column] * scale + shift
    fit = fit_trips(trips)
    assert_allclose(fit.predict(), trip_fit.predict(), rtol=1e-8)
    names = [name for name in fit.coefficients.index if name.startswith(column)]
    assert_allclose(fit.coefficients[names] * scale, trip_fit.coefficients[names], rtol=1e-8)
    for kind in ("hessian", "robust"):
        errors = fit.standard_errors(kind)[names] * scale
        assert_allclose(errors, trip_fit.standard_errors(kind)[names], rtol=1e-8)


def test_new_data_uses_the_fitted_encoding(trips):
    trips["party"] = np.where(trips["psize"] > 1, "group", "alone")
    fit = fit_trips(trips, "choice ~ center(gc) + ttme | party")
    new = trips.query("party == 'group'").drop(columns="choice").iloc[::-1, ::-1]
    predicted = fit.predict(new)
    pd.testing.assert_frame_equal(predicted, fit.predict().loc[predicted.index])
    with pytest.raises(ji.DataError, match="not fitted on: 'crowd'"):
        fit.predict(new.assign(party="crowd"))
    with pytest.raises(ji.DataError, match="Unknown: 'ferry'"):
        fit.predict(new.replace({"mode": {"bus": "ferry"}}))


def test_a_generic_model_predicts_new_alternatives(trips):
    fit = fit_trips(trips, "choice ~ gc + ttme | 0")
    predicted = fit.predict(trips.replace({"mode": {"bus": "ferry"}}))
    assert_allclose(predicted["ferry"], fit.predict()["bus"])


def test_the_reference_is_the_first_label_or_category(trips):
    assert "Intercept:air" not in fit_trips(trips, reference=None).coefficients
    trips["mode"] = pd.Categorical(trips["mode"], ["train", "air", "bus", "car"])
    assert "Intercept:train" not in fit_trips(trips, reference=None).coefficients


@pytest.mark.parametrize("labels_are_shared", [True, False])
def test_very_many_alternatives(labels_are_shared):
    data, x, chosen = simulate(40, [1.0, -1.0], alternatives=2000 if labels_are_shared else 50)
    if not labels_are_shared:
        data["alternative"] = np.arange(len(data))
    fit = ji.fit_logit("choice ~ x0 + x1 | 0", data, **LONG)
    assert_allclose(fit.coefficients, newton_logit(x, chosen)[0], rtol=1e-8)
    assert fit.information_test().usefulness == pytest.approx(fit.information().index)
    assert not fit.bootstrap(20).failures


def test_labels_stay_text(trips):
    trips["mode"] = trips["mode"].replace({"air": "<b>[bold]air", "bus": "\x1b[31m$bus$"})
    summary = fit_trips(trips).summary()
    assert "Intercept:<b>[bold]air" in summary and "\x1b" not in summary
    assert "<b>" not in summary._repr_html_() and "&lt;b&gt;" in summary._repr_html_()


def test_the_data_is_neither_changed_nor_kept(trips):
    before = trips.copy()
    fit = fit_trips(trips)
    pd.testing.assert_frame_equal(trips, before)
    expected = fit.predict()
    trips.loc[:, "gc"] = 0
    pd.testing.assert_frame_equal(fit.predict(), expected)


def test_results_survive_pickling(trips):
    fit = fit_trips(trips, "choice ~ log(gc) + ttme | C(psize > 1)")
    results = (fit, fit.bootstrap(20), fit.information_test(), fit.summary())
    copies = pickle.loads(pickle.dumps(results))
    assert list(map(str, copies)) == list(map(str, results))
    pd.testing.assert_frame_equal(copies[0].predict(trips), fit.predict())


def test_wide_to_long():
    wide = pd.DataFrame(
        {"pick": [1, 2], "bus_fare": [2.0, 3.0], "has_car": [0, 1], "age": [30, 40]}
    )
    layout = {"alternatives": {"bus": 1, "car": 2}, "varying": {"fare": {"bus": "bus_fare"}}}
    long = ji.wide_to_long(wide, choice="pick", available={"car": "has_car"}, **layout)
    assert long.to_dict("list") == {
        "case": [0, 1, 1],
        "alternative": ["bus", "bus", "car"],
        "pick": [True, False, True],
        "fare": [2.0, 3.0, 0.0],
        "age": [30, 40, 40],
    }
    with pytest.raises(ji.DataError, match="holds 3, in row 1"):
        ji.wide_to_long(wide.assign(pick=[1, 3]), choice="pick", **layout)
    with pytest.raises(ji.DataError, match="two columns named 'case'"):
        ji.wide_to_long(wide.assign(case=1), choice="pick", **layout)
