"""Every replicate of a logit is solved, reproducible, and honest about failure."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxinfo as ji
from jaxinfo.runtime.refitter import _WARM_UP_ROWS
from tests.support import LONG, compilations, drawn_counts, fit_trips, newton_logit, simulate

pytestmark = pytest.mark.filterwarnings("ignore::jaxinfo.BootstrapWarning")


def assert_solved(refit, fit, counts, **options):
    """Compare each replicate with `refit(counts)`, an ordinary fit with the same weights."""
    result, errors = fit.bootstrap(len(counts), **options), fit.standard_errors()
    for (_, replicate), status, drawn in zip(
        result.replicates.iterrows(), result.status, counts, strict=True
    ):
        try:
            exact = refit(drawn)
        except ji.EstimationError:
            assert status != "converged"
            continue
        assert status == "converged"
        assert ((replicate[errors.index] - exact.coefficients).abs() <= 1e-3 * errors + 1e-12).all()
        assert replicate["information_index"] == pytest.approx(exact.information().index, abs=2e-5)
        assert replicate["usefulness"] == pytest.approx(exact._estimate.usefulness, abs=2e-5)
    return result


@pytest.mark.parametrize(
    ("cases", "slopes", "alternatives"),
    [(4000, [0.5, -0.5, 1.0], 3), (60, [0.5, -0.5, 1.0], 3), (4000, [9.0, -6.0, 3.0], 3),
     (800, [1.0, 0.0, -1.0], 12)],
)  # fmt: skip
def test_replicates_match_a_textbook_refit(cases, slopes, alternatives):
    data, x, chosen = simulate(cases, slopes, alternatives)
    fit = ji.fit_logit("choice ~ x0 + x1 + x2 | 0", data, **LONG)
    replicates = fit.bootstrap(70, seed=3).replicates.to_numpy()
    for replicate, counts in zip(replicates, drawn_counts(cases, 70, seed=3), strict=True):
        exact, likelihood, _ = newton_logit(x, chosen, counts)
        assert np.max(np.abs(replicate[:3] - exact) / fit.standard_errors()) < 1e-3
        assert_allclose(replicate[3:], 1 + likelihood / cases / np.log(alternatives), atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"formula": "choice ~ gc | hinc | invt"},
        {"formula": "choice ~ gc + ttme | 0", "prior": "pop_share"},
        {"fixed": {"gc": -0.02}},
        {"moments": {"Intercept:air": 0.14, "gc": 100.0}},
    ],
)
def test_replicates_of_every_kind_of_model(options, trips):
    def refit(counts):
        weights = trips["wesml_weight"] * counts[trips["individual"] - 1]
        return fit_trips(trips.assign(w=weights), weights="w", **options)

    trips = trips[(trips["choice"] == 1) | (trips.index % 9 > 0)]
    assert_solved(refit, refit(np.ones(210)), drawn_counts(210, 30))


def test_people_are_resampled_in_a_panel(trips):
    def refit(counts):
        return fit_trips(trips.assign(f=counts[trips["person"]]), frequencies="f")

    trips["person"] = trips["individual"] % 50
    result = assert_solved(refit, fit_trips(trips, panel="person"), drawn_counts(50, 30))
    assert "50 clusters" in result.summary()


def test_a_rare_level_fails_some_replicates_and_widens_its_interval():
    def refit(counts):
        return ji.fit_logit("vote ~ selfLR + rare", voters.assign(f=counts), frequencies="f")

    voters = ji.datasets.anes96()
    voters["rare"] = voters.index.isin(voters.groupby("vote").head(1).index) * 1.0
    result = assert_solved(refit, refit(1), drawn_counts(944, 60))
    assert set(result.failures) == {"separated", "singular"}
    assert "replicates failed" in result.summary()
    intervals = result.intervals()
    assert list(intervals.loc["rare", ["lower", "upper"]]) == [-np.inf, np.inf]
    assert np.isfinite(intervals.drop("rare")).all().all()
    with pytest.warns(ji.BootstrapWarning, match="of 60 replicates failed"):
        refit(1).bootstrap(60)


def test_frequencies_are_resampled_as_cases():
    voters = ji.datasets.anes96()
    table = voters.groupby(["vote", "selfLR"], as_index=False).size()
    for scale in (1, 1000):
        fit = ji.fit_logit("vote ~ selfLR", table.eval(f"n = size * {scale}"), frequencies="n")
        errors = fit.bootstrap(1000).intervals()["standard_error"][:2]
        assert_allclose(errors, fit.standard_errors("robust"), rtol=0.1)


def test_a_replicate_depends_only_on_the_seed_and_its_number(trip_fit):
    long = trip_fit.bootstrap(300, seed=5).replicates
    assert_array_equal(trip_fit.bootstrap(70, seed=5).replicates, long[:70])
    assert_array_equal(trip_fit.bootstrap(70, seed=5).extend(230).replicates, long)
    cramped = trip_fit.bootstrap(20, seed=5, memory=200_000).replicates
    assert ((cramped - long[:20]).abs() / long.std()).max().max() < 1e-3
    assert not np.allclose(trip_fit.bootstrap(70, seed=6).replicates, long[:70])


def test_slightly_fewer_cases_compile_nothing():
    def study(data):
        fit = ji.fit_logit("choice ~ x0 + x1", data, **LONG)
        return fit.summary(), fit.information_test(), fit.bootstrap(len(data) // 50).intervals()

    data = simulate(5130, [0.5, -0.5])[0]
    study(data)
    with compilations() as compiled:
        study(data.query("case < 5000"))
    assert compiled == []


@pytest.mark.parametrize("scheme", ["bayesian", "parametric", ji.schemes.Blocks(4)])
def test_schemes_agree_on_independent_cases(scheme):
    fit = ji.fit_logit("choice ~ x0 + x1 + x2 | 0", simulate(4000, [0.5, -0.5, 1.0])[0], **LONG)
    intervals = fit.bootstrap(1000, scheme=scheme).intervals()
    assert_allclose(intervals["standard_error"][:3], fit.standard_errors(), rtol=0.12)
    assert (intervals["bias"].abs() < 0.25 * intervals["standard_error"]).all()


def test_choice_based_strata_keep_the_shares(trip_fit):
    def air_share(fit):
        return {"air": fit.weights @ fit.probabilities[:, 0] / fit.weights.sum()}

    result = trip_fit.bootstrap(50, scheme=ji.schemes.Strata("choice"), statistics=air_share)
    assert_allclose(result.replicates["air"], 58 / 210, atol=1e-4)


def test_further_statistics_and_every_interval_method(trip_fit):
    result = trip_fit.bootstrap(500, statistics=lambda fit: {"ratio": fit["gc"] / fit["ttme"]})
    assert_allclose(result.replicates["ratio"], result.replicates.eval("gc / ttme"))
    percentile = result.intervals(0.9, "percentile")[["lower", "upper"]]
    assert_allclose(percentile.T, result.replicates.quantile([0.05, 0.95]))
    for method in (None, "basic", "normal", "bca"):
        table = result.intervals(method=method)
        assert table.eval("lower < estimate < upper").all()
    assert list(table) == ["estimate", "standard_error", "bias", "lower", "upper"]


def test_optimism_is_about_akaikes_correction():
    fit = ji.fit_logit("choice ~ x0 + x1 + x2 | 0", simulate(4000, [0.5, -0.5, 1.0])[0], **LONG)
    found = fit.optimism(1000)
    assert found.optimism == pytest.approx(3 / (4000 * np.log(3)), rel=0.15)
    assert found.corrected_usefulness == pytest.approx(found.usefulness - found.optimism)


@pytest.mark.parametrize(
    "options", [{"replicates": 0}, {"replicates": 2.5}, {"seed": -1}, {"scheme": "bayes"}]
)
def test_bad_settings(options, trip_fit):
    with pytest.raises(ji.DataError):
        trip_fit.bootstrap(**options)


def test_progress_goes_to_standard_error(trip_fit, capsys):
    assert isinstance(trip_fit.bootstrap(100, progress=True).status, pd.Series)
    printed = capsys.readouterr()
    assert "100/100" in printed.err and not printed.out


def test_float32_passes_of_a_large_bootstrap_leave_replicates_exact():
    frame, x, chosen = simulate(17_000, [1.0, -0.5, 0.02], alternatives=4)
    frame["x2"], x = frame["x2"] * 1e3 + 1e6, x * [1, 1, 1e3]
    assert x[..., 0].size >= _WARM_UP_ROWS
    fit = ji.fit_logit("choice ~ x0 + x1 + x2 | 0", frame, **LONG)
    found, counts = fit.bootstrap(64).replicates, drawn_counts(len(x), 64)
    for row in (0, 17, 63):
        slopes, likelihood, _ = newton_logit(x, chosen, counts[row])
        assert np.abs((found.iloc[row, :3] - slopes) / fit.standard_errors()).max() < 1e-3
        usefulness = 1 + likelihood / (counts[row].sum() * np.log(4))
        assert_allclose(found["usefulness"].iloc[row], usefulness, atol=1e-8)
