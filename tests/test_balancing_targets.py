"""Targets as shares, counts or another sample, and the errors that they carry."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxinfo as ji
from tests.support import drawn_counts


def people(size, shift=0.0, seed=0):
    generator = np.random.default_rng(seed)
    x, band = generator.normal(shift, size=size), generator.choice(list("abc"), size)
    y, w = 2 * x + generator.normal(size=size), generator.uniform(1, 4, size)
    return pd.DataFrame({"x": x, "band": band, "y": y, "w": w, "site": np.arange(size) // 2})


SAMPLE, TARGET = people(900), people(100, 0.3, 1)


@pytest.mark.parametrize(
    "given", [(0.33, 0.17, 0.49), (33, 17, 49), (33.4, 66.1, 0.4), (9e6, 4e6, 7e5)]
)
def test_every_level_of_a_category_is_normalised(given):
    moments = {"band": pd.Series(given, list("abc")), "x": 0.1}
    fit = ji.fit_maxent("~ band + x", SAMPLE, moments=moments)
    assert_allclose(fit.probabilities.groupby(SAMPLE["band"]).sum(), np.divide(given, sum(given)))
    assert fit.mean("x") == pytest.approx(0.1)


@pytest.mark.parametrize("given", [(0.5, 0.2, 0.1), (0.5, 0.3, 20), (50, 30), (-5, 60, 45)])
def test_shares_that_are_plainly_wrong_are_refused(given):
    with pytest.raises(ji.EstimationError):
        ji.fit_maxent("~ band", SAMPLE, moments={"band": dict(zip("abc", given, strict=False))})


@pytest.mark.parametrize(
    "options",
    [
        {"prior": "w"},
        {"prior": SAMPLE["w"]},
        {"target_weights": "w"},
        {"target_weights": TARGET["w"].values},
    ],
)
def test_a_target_tables_weights(options):
    fit = ji.fit_maxent("~ x", SAMPLE, moments=TARGET, **options)
    x, y = np.average(TARGET[["x", "y"]], axis=0, weights=TARGET["w"])
    assert (fit.mean("x"), fit.effect("y")) == pytest.approx((x, y - fit.mean("y")))


def test_weights_are_ignored_only_on_request():
    target = TARGET.rename(columns={"w": "pweight"})
    with pytest.raises(ji.DataError, match="'pweight' may hold weights"):
        ji.fit_maxent("~ x", SAMPLE, moments=target)
    with pytest.raises(ji.DataError, match="need a table"):
        ji.fit_maxent("~ x", SAMPLE, moments={"x": 0}, target_weights="w")
    fit = ji.fit_maxent("~ x", SAMPLE, moments=target, target_weights=False)
    assert fit.mean("x") == pytest.approx(TARGET["x"].mean())


def test_the_targets_error_reaches_the_mean_and_cancels_in_the_effect():
    fit = ji.fit_maxent("~ x", SAMPLE, moments=TARGET)
    result = fit.bootstrap(1000, outcome=["w", "y"])
    slope, intercept = np.polyfit(SAMPLE["x"], SAMPLE["y"], 1, w=np.sqrt(fit.probabilities))
    own, other = (rows["y"] - slope * rows["x"] - intercept for rows in (SAMPLE, TARGET))
    variance = np.sum((fit.probabilities * own) ** 2)
    expected = np.sqrt(variance + np.array([slope**2 * TARGET["x"].var(), other.var()]) / 100)
    table = result.intervals().loc[["mean(y)", "effect(y)"]]
    assert_allclose(table["standard_error"], expected, rtol=0.07)
    assert table["estimate"].to_list() == pytest.approx([fit.mean("y"), fit.effect("y")])
    extended = pickle.loads(pickle.dumps(fit.bootstrap(50, outcome=["w", "y"]))).extend(50)
    pd.testing.assert_frame_equal(extended.replicates, result.replicates[:100])
    with pytest.raises(ji.DataError, match="BCa"):
        result.intervals(method="bca")


def spread_of_x(target, scheme=None, **options):
    fit = ji.fit_maxent("~ x", SAMPLE, moments=target, **options)
    return fit.bootstrap(600, outcome="x", scheme=scheme).replicates["mean(x)"].std()


def test_the_target_is_resampled_as_it_was_sampled():
    error, copies = TARGET["x"].sem(), TARGET.loc[TARGET.index.repeat(4)]
    clustered = spread_of_x(copies.assign(site=copies.index), ji.schemes.Clusters("site"))
    counted = spread_of_x(TARGET.assign(n=10_000), target_frequencies="n")
    assert (clustered, counted) == pytest.approx((error, error / 100), rel=0.1)
    assert spread_of_x({"x": 0.3}) < 1e-4 > spread_of_x(pd.DataFrame({"x": [0.3]}))


@pytest.mark.parametrize("rare", ["a", "c"])
def test_a_level_that_a_resampled_target_loses_spoils_only_multipliers(rare):
    target = pd.concat([TARGET.query("band != @rare"), TARGET.query("band == @rare")[:1]])
    fit = ji.fit_maxent("~ x + band", SAMPLE, moments=target.assign(y=np.nan))
    with pytest.warns(ji.BootstrapWarning):
        table = fit.bootstrap(200, outcome="y").intervals()
    widths = table["upper"] - table["lower"]
    assert np.isinf(widths["band[c]"]) and widths[["x", "mean(y)"]].max() < 1.5
    assert "effect(y)" not in widths


def test_an_earlier_fit_is_made_again_in_each_replicate():
    def two_steps(rows):
        first = ji.fit_maxent("~ x", rows, moments={"x": 0.3}, prior="w")
        return ji.fit_maxent("~ site", rows, moments={"site": 200}, prior=first)

    result = two_steps(SAMPLE).bootstrap(4, outcome="y")
    errors = result.intervals(method="bca")["standard_error"]
    for replicate, counts in zip(result.replicates.to_numpy(), drawn_counts(900, 4), strict=True):
        exact = two_steps(SAMPLE.loc[SAMPLE.index.repeat(counts.astype(int))])
        expected = [
            *exact.multipliers,
            exact.divergence,
            exact.effective_sample_size,
            exact.mean("y"),
        ]
        assert np.max(np.abs(replicate - expected) / errors) < 5e-3


def test_replicate_weights_stand_in_place_of_the_base_weights():
    table = np.random.default_rng(0).uniform(0.5, 1.5, (900, 3)) * SAMPLE[["w"]].to_numpy()
    fit = ji.fit_maxent("~ x", SAMPLE, moments={"x": 0.3}, prior="w")
    result = fit.bootstrap(outcome="y", scheme=ji.schemes.ReplicateWeights(table))
    exact = [ji.fit_maxent("~ x", SAMPLE, moments={"x": 0.3}, prior=w).mean("y") for w in table.T]
    assert_allclose(result.replicates["mean(y)"], exact, atol=1e-4)
