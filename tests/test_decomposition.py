"""Information by term, by component and by alternative."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxinfo as ji
from tests.support import LONG, drawn_counts, fit_trips, newton_logit, simulate


def fit_generic(cases, slopes):
    data, x, chosen = simulate(cases, slopes)
    terms = " + ".join(f"x{k}" for k in range(len(slopes)))
    return ji.fit_logit(f"choice ~ {terms} | 0", data, **LONG), x, chosen


def test_shapley_values_of_travelmode(trip_fit):
    table = trip_fit.importance()
    assert list(table.index) == ["constants", "gc", "ttme", "hinc"]
    assert_allclose(table["shapley"], [0.025292, 0.026568, 0.243619, 0.053505], atol=1e-6)
    assert_allclose(table[["partial", "shapley"]].sum(), trip_fit.information().index)


def test_partial_values_follow_the_order(trips, trip_fit):
    steps = ["choice ~ 1", "choice ~ 1 | hinc", "choice ~ gc | hinc", "choice ~ gc + ttme | hinc"]
    indices = [fit_trips(trips, formula).information().index for formula in steps]
    table = trip_fit.importance(["hinc"])
    assert_allclose(table["partial"].cumsum(), indices)
    assert table.loc["hinc", "alone"] == pytest.approx(indices[1] - indices[0])
    assert trip_fit.information_value(["gc", "hinc"]) == pytest.approx(indices[2])
    grouped = trip_fit.importance({"person": "hinc", "trip": ["gc", "ttme"]})
    assert grouped.loc["trip", "partial"] == pytest.approx(indices[3] - indices[1])
    with pytest.raises(ji.DataError, match="Did you mean 'hinc'"):
        trip_fit.importance(["hnic"])


@pytest.mark.parametrize(
    "options",
    [
        {"prior": "pop_share"},
        {"moments": {"gc": 100}},
        {"fixed": {"gc": -0.01}},
        {"formula": "choice ~ 1"},
    ],
)
def test_values_sum_to_the_index_in_every_kind_of_model(options, trips):
    fit = fit_trips(trips, **options)
    assert_allclose(fit.importance()[["partial", "shapley"]].sum(), fit.information().index)


def test_many_subsets_at_once_match_separate_fits():
    fit, x, chosen = fit_generic(2000, [2.0, -1.0, 0.5, 0, 0, 1.0, 0.2, -0.3])
    table = fit.importance()

    def index(columns):
        return 1 + newton_logit(x[..., columns], chosen)[1] / 2000 / np.log(3)

    assert_allclose(table["alone"], [index([k]) for k in range(8)], atol=1e-8)
    assert_allclose(table["partial"].cumsum(), [index(range(k + 1)) for k in range(8)], atol=1e-8)
    sampled = fit.importance(orders=40)
    assert ((sampled["shapley"] - table["shapley"]).abs() < 4 * sampled["shapley_error"]).all()
    assert sampled["shapley"].sum() == pytest.approx(fit.information().index)


def test_importance_is_refitted_in_each_replicate(trips, trip_fit):
    replicates = trip_fit.bootstrap_importance(10).extend(5).replicates
    for replicate, counts in zip(replicates.to_numpy(), drawn_counts(210, 15), strict=True):
        exact = fit_trips(trips.assign(f=counts[trips["individual"] - 1]), frequencies="f")
        assert_allclose(replicate, exact.importance().T.to_numpy().ravel(), atol=2e-5)


def test_components_follow_the_papers_equations():
    fit, x, _ = fit_generic(2000, [0.2, -0.1, 0.1])
    centred = (x - x.mean(axis=1, keepdims=True)).reshape(-1, 3)
    eigenvalues, vectors = np.linalg.eigh(centred.T @ centred / len(centred))
    values = ((fit.coefficients.to_numpy() @ vectors) ** 2 * eigenvalues)[::-1] / (2 * np.log(3))
    table = fit.components()
    assert_allclose(
        table[["eigenvalue", "value", "share"]].T,
        [eigenvalues[::-1], values, values / values.sum()],
    )
    assert_allclose(fit.component_loadings().abs(), np.abs(vectors[:, ::-1]))
    assert_allclose(table["quadratic_index"], table["exact_index"], rtol=0.05)


@pytest.mark.parametrize("standardize", [False, True])
def test_components_ignore_the_reference_and_the_origin(standardize, trips):
    trips = trips[(trips["choice"] == 1) | (trips.index % 9 > 0)]
    fit = fit_trips(trips, "choice ~ gc | hinc | invt")
    moved = trips.eval(f"hinc = hinc * {10 if standardize else 1} + 500")
    other = fit_trips(moved, "choice ~ gc | hinc | invt", reference="bus")
    pd.testing.assert_frame_equal(*(f.components(standardize=standardize) for f in (fit, other)))
    pd.testing.assert_frame_equal(fit.attribute_shares(), other.attribute_shares())


def test_tied_components_of_a_multinomial_logit_are_merged():
    fits = [ji.fit_logit("PID ~ age + educ", ji.datasets.anes96(), reference=r) for r in (0, 3)]
    assert list(fits[0].components()["dimensions"]) == [6, 6]
    pd.testing.assert_frame_equal(fits[0].components(), fits[1].components())


def test_sum_to_zero_coding(trips, trip_fit):
    table = trip_fit.sum_to_zero()
    pd.testing.assert_frame_equal(
        table, fit_trips(trips, reference="air").sum_to_zero(), check_like=True
    )
    income = table["estimate"].filter(like="hinc").sort_index()
    assert income.sum() == pytest.approx(0, abs=1e-15)
    assert income["hinc:air"] - income["hinc:car"] == pytest.approx(
        trip_fit.coefficients["hinc:air"]
    )
    assert_allclose(trip_fit.attribute_shares().loc["hinc"], income**2 / (income**2).sum())


def test_component_logit_keeps_information_not_variance():
    data, x, chosen = simulate(2000, [0.0, 1.0, 0.0])
    data["x0"] *= 10
    data["x2"] *= 5
    fit = ji.fit_logit("choice ~ x0 + x1 + x2 | 0", data, **LONG)
    reduced, loading = fit.component_logit(1), fit.component_loadings()["PC3"].to_numpy()
    assert reduced.kept == fit.component_logit(0.9).kept == ["PC3"]
    slope, _, p = newton_logit((x * [10, 1, 5] @ loading)[..., None], chosen)
    assert_allclose(reduced.coefficients, slope * loading)
    assert_allclose(reduced.predict(), p)


def test_every_component_gives_the_whole_model(trip_fit):
    assert_allclose(trip_fit.component_logit(5).coefficients, trip_fit.coefficients, rtol=1e-7)


def test_components_are_found_again_in_each_replicate(trips, trip_fit):
    counts = drawn_counts(210, 2)[1]
    exact = fit_trips(trips.assign(f=counts[trips["individual"] - 1]), frequencies="f")
    replicate = trip_fit.bootstrap_components(10).replicates.loc[1]
    assert_allclose(replicate.filter(like="share[PC"), exact.components()["share"], atol=1e-4)
    assert replicate["share[hinc:air]"] == pytest.approx(
        exact.attribute_shares().loc["hinc", "air"], abs=1e-4
    )
    replicate = trip_fit.component_logit(2).bootstrap(10).replicates.loc[1]
    assert_allclose(replicate[:8], exact.component_logit(2).coefficients, rtol=1e-6)
