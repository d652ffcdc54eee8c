"""Logits that take some or all of their moments from outside the sample."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import jaxinfo as ji
from tests.support import LONG, fit_trips, simulate

SHARES = {"Intercept:air": 0.14, "Intercept:train": 0.13, "Intercept:bus": 0.09}


def test_shares_and_means_are_met(trips):
    fit = fit_trips(
        trips, "choice ~ gc | hinc", moments=SHARES | {"Intercept:car": 0.64, "hinc:air": 6}
    )
    p, income = fit.predict(), trips.groupby("individual")["hinc"].first()
    assert_allclose(p.mean()[["air", "train", "bus", "car"]], [0.14, 0.13, 0.09, 0.64])
    assert (p["air"] * income).mean() == pytest.approx(6)
    assert fit.moments["gc"] == pytest.approx(trips.query("choice == 1")["gc"].mean())
    assert fit.information().index != pytest.approx(fit.information_test().usefulness, abs=0.01)
    with pytest.raises(ji.EstimationError, match="robust"):
        fit.standard_errors("hessian")


def test_the_samples_own_moments_need_no_choices(trips, trip_fit):
    fit = fit_trips(trips.drop(columns="choice"), "~ gc + ttme | hinc", moments=trip_fit.moments)
    assert_allclose(fit.coefficients, trip_fit.coefficients, rtol=1e-8)
    assert fit.information().index == pytest.approx(trip_fit.information().index)
    assert "usefulness" not in fit.bootstrap(20).replicates


def test_an_earlier_fit_is_updated_to_new_shares(trips, trip_fit):
    updated = fit_trips(trips, "~ 1", prior=trip_fit, moments=SHARES)
    expected = trip_fit.predict() * np.exp(updated.coefficients.rename(lambda n: n[10:])).reindex(
        ["air", "bus", "car", "train"], fill_value=1
    )
    assert_allclose(updated.predict(trips), expected.div(expected.sum(axis=1), axis=0))
    assert updated.predict()["air"].mean() == pytest.approx(0.14)


def test_a_target_of_zero():
    fit = ji.fit_logit(
        "choice ~ x0 + x1 | 0", simulate(200, [1.0, 1.0])[0], **LONG, moments={"x0": 0}
    )
    assert fit.moments["x0"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("moments", "error", "message"),
    [
        ({"Intercept:air": 1.2}, ji.EstimationError, "between 0 and 1"),
        ({"Intercept:air": 0}, ji.EstimationError, "between 0 and 1"),
        ({"gc": 10}, ji.EstimationError, "'gc' is 10, but must lie"),
        ({"Intercept:air": 0.6, "Intercept:bus": 0.6}, ji.EstimationError, "together.*residual"),
        (SHARES | {"Intercept:car": 0.5}, ji.DataError, "sum to 0.86"),
    ],
)
def test_bad_targets(moments, error, message, trips):
    with pytest.raises(error, match=message):
        fit_trips(trips, moments=moments)


@pytest.mark.parametrize(
    "external", [["x0"], ["x1", "Intercept:1"], ["x0", "x1", "Intercept:1", "Intercept:2"]]
)
def test_errors_match_the_spread_over_samples(external):
    x = simulate(400_000, [0.8, -0.5], seed=999)[1]
    p = softmax(x @ [0.8, -0.5], axis=1)
    means = np.einsum("nj,njk->k", p, x) / len(x)
    truth = pd.Series([*means, 1 / 3, 1 / 3], ["x0", "x1", "Intercept:1", "Intercept:2"])
    fits = [
        ji.fit_logit(
            "choice ~ x0 + x1",
            simulate(500, [0.8, -0.5], seed=s)[0],
            **LONG,
            moments=truth[external],
        )
        for s in range(200)
    ]
    spread = np.std([fit.coefficients for fit in fits], axis=0)
    assert_allclose(np.mean([fit.standard_errors() for fit in fits], axis=0), spread, rtol=0.15)
    resampled = [fit.bootstrap(200).intervals()["standard_error"][:4] for fit in fits[:10]]
    assert_allclose(np.mean(resampled, axis=0), spread, rtol=0.15)


def test_draws_of_the_shares_are_carried_to_the_fit(trips):
    draws = np.random.default_rng(0).dirichlet([3, 3, 2, 12], 100)
    draws = pd.DataFrame(draws, columns=[*SHARES, "Intercept:car"])
    posterior = fit_trips(trips, "choice ~ gc | hinc").posterior(draws)
    for draw in range(12):
        try:
            exact = fit_trips(trips, "choice ~ gc | hinc", moments=draws.loc[draw])
        except ji.EstimationError:
            assert posterior.status[draw] != "converged"
            continue
        expected = [*exact.coefficients, *exact.information()]
        assert_allclose(posterior.draws.loc[draw], expected, rtol=1e-6)
    assert 0 < posterior.infeasible_share < 1 and "infeasible" in posterior.summary()
