import pickle
import warnings

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import entr, expit, logit

import jaxinfo as ji
from jaxinfo import core
from jaxinfo.runtime.chunks import Plan
from tests.support import drawn_counts, newton_logit, reference_case

PLAIN = {"degree": 1, "interactions": False, "selection": None}
POWERS = {"interactions": False, "selection": None}


def table(cases=120, seed=0):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(generator.normal(size=(cases, 3)), columns=list("abc"))
    logits = frame["a"] - frame["b"] / 2 + frame["a"] * frame["c"]
    return frame.assign(y=(generator.random(cases) < expit(logits)).astype(int))


def features_of(frame, names):
    """The standardised features that these names stand for, their parities, and their t."""
    z = frame.apply(stats.zscore, nan_policy="omit")
    columns, even = [], []
    for name in names:
        if name.startswith("missing("):
            columns.append(frame[name[8:-1]].isna().astype(float))
        else:
            columns.append(z.eval(name.replace("^", "**").replace(":", "*")))
        even.append(":" in name or name[-2:] in ("^2", "^4"))
    x = stats.zscore(np.column_stack(columns), nan_policy="omit")
    fits = [stats.linregress(c[c == c], frame["y"][c == c]) for c in x.T]
    return np.nan_to_num(x), np.array(even), np.array([f.slope / f.stderr for f in fits])


@pytest.mark.parametrize("options", [PLAIN, {"selection": None}, {"selection": "explicit"}])
def test_a_logit_on_augmented_rows_gives_the_same_fit(options):
    frame = table()
    frame.loc[::7, "b"] = np.nan
    fit = ji.fit_relr(frame, outcome="y", **options)
    x, even, t = features_of(frame, fit.t_values.index)
    groups = np.column_stack([~even, even])[:, [(~even).any(), even.any()]]
    extra = np.column_stack([0 * t, np.diag(2 * np.abs(t).sum() / t), groups])
    real = np.column_stack([np.ones(len(x)), x, np.zeros((len(x), groups.shape[1]))])
    rows = np.vstack([real, extra, -extra])
    labels = np.append(frame["y"], np.ones(2 * len(t), int))
    slopes, likelihood, _ = newton_logit(np.stack([0 * rows, rows], axis=1), labels)
    np.testing.assert_allclose(fit.t_values, t, rtol=1e-9)
    np.testing.assert_allclose(fit.coefficients, slopes[: len(t) + 1], rtol=1e-6)
    assert fit.log_likelihood == pytest.approx(likelihood, rel=1e-10)
    np.testing.assert_allclose(fit.predict()[1], expit(real @ slopes), rtol=1e-6)
    assert not fit.stabilised


def test_the_primal_entropy_problem_has_the_same_value():
    frame = table(25)[["a", "y"]]
    fit = ji.fit_relr(frame, outcome="y", **POWERS)
    x, even, t = features_of(frame, fit.t_values.index)
    errors, groups = np.diag(2 * np.abs(t).sum() / t), np.array([~even, even], float)
    matrix = np.block([[np.ones(25), np.zeros(4)], [x.T, 2 * errors], [np.zeros((2, 25)), groups]])
    targets = matrix @ np.append(frame["y"], np.full(4, 0.5))
    copies = np.append(np.ones(25), np.full(4, 2.0))
    found = optimize.minimize(
        lambda p: -copies @ (entr(p) + entr(1 - p)),
        np.full(29, 0.5),
        jac=lambda p: copies * logit(p),
        bounds=[(1e-9, 1 - 1e-9)] * 29,
        constraints=optimize.LinearConstraint(matrix, targets, targets),
        method="SLSQP",
        options={"ftol": 1e-14, "maxiter": 500},
    )
    assert found.fun == pytest.approx(fit.log_likelihood, rel=1e-8)
    np.testing.assert_allclose(found.x[25:], fit.error_probabilities["positive"], atol=1e-6)


@pytest.mark.parametrize("selection", [None, "explicit", "averaged"])
def test_positive_and_negative_errors_balance_within_each_parity(selection):
    fit = ji.fit_relr(table(), outcome="y", selection=selection)
    totals = fit.error_probabilities.groupby(fit.table()["parity"]).sum()
    np.testing.assert_allclose(totals["positive"], totals["negative"], atol=1e-8)


def test_the_core_likelihood_is_differentiable_in_weights_and_stationary_at_the_fit(float64):
    frame = table()
    x, y, weights = frame[list("abc")].to_numpy(), frame["y"].to_numpy(), np.ones(120)
    found = core.solve_relr(core.make_relr_problem(x, y)).parameters

    def likelihood(parameters, weights):
        return core.relr_log_likelihood(parameters, core.make_relr_problem(x, y, weights), weights)

    by_parameter, by_weight = jax.jit(jax.grad(likelihood, (0, 1)))(found, weights)
    assert np.abs(np.concatenate(by_parameter)).max() < 1e-8
    nudge = 1e-5 * np.eye(120)[3]
    difference = likelihood(found, weights + nudge) - likelihood(found, weights - nudge)
    assert by_weight[3] == pytest.approx(float(difference) / 2e-5, rel=1e-6)


def test_the_ordinal_observation_likelihood_reproduces_housing(float64):
    case, frame = reference_case("housing")
    x = pd.DataFrame({name: frame.eval(rule) for name, rule in case["regressors"].items()})
    levels, expected = case["layout"]["levels"], np.array(list(case["coefficients"].values()))
    y, counts = frame["Sat"].map(levels.index).to_numpy(), frame["Freq"].to_numpy(float)
    logits = x.to_numpy(float) @ expected[2:]
    found = core.observation_log_likelihood(expected[:2], logits, y, counts)
    assert found == pytest.approx(case["loglik"], rel=1e-10)
    # With enough cases the errors' likelihood has no say.
    data = x.assign(Sat=frame["Sat"], n=frame["Freq"] * 10**8)
    fit = ji.fit_relr(data, outcome="Sat", ordered=levels, frequencies="n", **PLAIN)
    slopes = fit.coefficients[2:] / np.sqrt(np.diag(np.cov(x.T * 1.0, aweights=counts, ddof=0)))
    np.testing.assert_allclose(slopes, expected[2:], rtol=1e-6)
    first = list(case["fitted_first3"][0].values())
    np.testing.assert_allclose(fit.predict().iloc[0], first, rtol=1e-6)


def chapter_sample(seed, signs, intercept=0.0, noise=0.0):
    generator = np.random.default_rng(seed)
    x = stats.zscore(generator.random(1000))
    powers = stats.zscore(x[:, None] ** np.arange(1, 5))
    logits = powers @ signs + intercept + generator.uniform(-noise, noise, 1000)
    return pd.DataFrame({"x": x, "y": (logits >= 0).astype(int)}), powers


def test_the_chapters_figures():
    def fits(*settings):
        samples = [chapter_sample(seed, *settings) for seed in range(30)]
        return [ji.fit_relr(frame, outcome="y", **POWERS) for frame, _ in samples], samples

    found, samples = fits([1, 1, 1, 1], -np.log(0.29))
    t = np.mean([fit.t_values for fit in found], axis=0)
    np.testing.assert_allclose(t, [15, 25, 6.6, 21.5], rtol=0.06)
    assert np.mean([frame["y"].mean() for frame, _ in samples]) == pytest.approx(0.51, abs=0.01)
    correlation = np.corrcoef(samples[0][1].T)
    assert min(correlation[0, 2], correlation[1, 3]) > 0.9 > 9 * abs(correlation[0, 1])

    found, samples = fits([1, 0, -1, 0])
    t = np.mean([fit.t_values for fit in found], axis=0)
    np.testing.assert_allclose(t[[0, 2]], [8.7, -3.1], atol=0.5)
    assert np.mean([(f["x"] ** 3).std() for f, _ in samples]) == pytest.approx(1.97, abs=0.02)

    found, samples = fits([1, 1, 1, 1], -np.log(0.29), 2)
    relr = np.array([fit.coefficients[1:] for fit in found])
    rows = [np.insert(powers, 0, 1, axis=1) for _, powers in samples]
    plain = [
        newton_logit(np.stack([0 * x, x], axis=1), frame["y"])[0][1:]
        for x, (frame, _) in zip(rows, samples, strict=True)
    ]
    assert (relr.mean(axis=0)[:2] > relr.mean(axis=0)[2:]).all()
    assert (relr.std(axis=0) < np.std(plain, axis=0) / 1.5).all()


@pytest.mark.parametrize("options", [PLAIN, {}])
@pytest.mark.parametrize("kind", ["separated", "exact", "duplicates", "constant", "wide"])
def test_awkward_data_gives_a_finite_sensible_fit(kind, options):
    frame = table(40)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 400))).add_prefix("n")
    frame = {
        "separated": frame.assign(a=frame["a"] + 20 * frame["y"]),
        "exact": frame.assign(a=frame["y"]),
        "duplicates": frame.assign(d=frame["a"], e=7.0, f=np.nan),
        "constant": frame.assign(a=1, b=0.1, c=3),
        "wide": pd.concat([frame, noise], axis=1),
    }[kind]
    fit = ji.fit_relr(frame, outcome="y", **options)
    assert np.abs(fit.coefficients).max() < 12 and np.isfinite(fit.log_likelihood)
    assert fit.predict()[1].mean() == pytest.approx(frame["y"].mean(), abs=1e-6)
    if kind in ("separated", "exact"):
        assert fit.stabilised and (fit.predict().idxmax(axis=1) == frame["y"]).all()
    if kind == "duplicates":
        assert fit.t_values["d"] == pytest.approx(fit.t_values["a"]) and "e" not in fit.t_values


def mixed_table():
    frame = table()
    grades = pd.Categorical(
        np.resize(["low", "high", "high", "mid"], 120), ["low", "mid", "high"], True
    )
    return frame.assign(site=np.resize(["n", "s", None, "e", "s"], 120), grade=grades)


def test_raw_columns_get_readable_features_and_the_training_transform():
    frame = mixed_table()
    fit = ji.fit_relr(frame, outcome="y", degree=2, selection=None)
    names = {"site[e]", "site[n]", "site[s]", "missing(site)", "grade^2", "a^2", "a:site[s]"}
    assert names <= set(fit.t_values.index) and "site[e]:site[n]" not in fit.t_values
    rho = stats.spearmanr(frame["grade"].cat.codes, frame["y"]).statistic
    assert fit.t_values["grade"] == pytest.approx(rho * np.sqrt(118 / (1 - rho**2)))
    some = frame.iloc[[6, 1], ::-1].astype({"grade": str})
    pd.testing.assert_frame_equal(fit.predict(some), fit.predict().iloc[[6, 1]])
    edge, beyond = (fit.predict(some.assign(a=a)) for a in (frame["a"].max(), 1e9))
    pd.testing.assert_frame_equal(edge, beyond)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).predict(), fit.predict())
    with pytest.raises(ji.DataError, match="'w'"):
        fit.predict(some.assign(site="w"))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"y": np.arange(120) % 3}, {}, "`ordered`.*fit_logit"),
        ({"y": np.resize(list("xyz"), 120)}, {"ordered": True}, "order of 'y' is not known"),
        ({"y": 1}, {}, "only one class"),
        ({"y": np.resize([0, 1, np.nan], 120)}, {}, "'y' has missing"),
        ({"a": ["1,5"] * 119 + ["#DIV/0!"]}, {}, "'a'.*#DIV/0!"),
        ({"a": np.inf}, {}, "'a'.*infinite"),
        ({"name": [f"p{i}" for i in range(120)]}, {}, "like an id"),
        ({}, {"features": ["a", "bb"]}, "Did you mean 'b'"),
        ({}, {"features": ["a", "y"]}, "cannot be one of"),
        ({}, {"selection": "implict"}, "Did you mean 'implicit'"),
        ({"w": -1}, {"weights": "w"}, "negative"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(ji.DataError, match=message):
        ji.fit_relr(table().assign(**change), outcome="y", **options)


def test_units_and_origins_do_not_matter():
    frame = table()
    moved = frame.assign(a=frame["a"] * 1e-6, b=frame["b"] * 1e6, c=frame["c"] + 1e6)
    first, second = (ji.fit_relr(f, outcome="y") for f in (frame, moved))
    np.testing.assert_allclose(first.coefficients, second.coefficients, rtol=1e-6)


def test_balanced_training_is_calibrated_to_the_population():
    frame = table(2000).query("y == 0 or index % 8 == 0")
    fit = ji.fit_relr(frame, outcome="y", balance=True, **PLAIN)
    weights = len(frame) / 2 / frame["y"].map(frame["y"].value_counts()).to_numpy()
    with jax.enable_x64(True):
        problem = core.make_relr_problem(frame[list("abc")].values, frame["y"].values, weights)
        weighted = core.solve_relr(problem, weights).parameters
        slopes = np.asarray(core.relr_coefficients(weighted, problem))
    intercept = logit(frame["y"].mean()) - np.asarray(weighted.thresholds)
    np.testing.assert_allclose(fit.coefficients, np.append(intercept, slopes), rtol=1e-6)
    assert fit.predict()[1].mean() == pytest.approx(frame["y"].mean(), abs=0.01)


@pytest.mark.parametrize(
    ("selection", "score"),
    [("implicit", "observation_log_likelihood"), ("explicit", "log_likelihood")],
)
def test_selection_keeps_the_best_step_of_its_path(selection, score):
    fit = ji.fit_relr(table(1000), outcome="y", selection=selection)
    assert getattr(fit, score) == pytest.approx(fit.path[score].max())
    assert {"a", "b", "a:c"} <= set(fit.t_values.index)
    assert (fit.path_coefficients != 0).sum(axis=1).tolist() == fit.path["features"].tolist()


def test_screening_in_blocks_finds_one_product_among_many():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(600, 500))).add_prefix("x")
    signal = 2 * frame["x410"] * frame["x493"] + 1.5 * frame["x7"]
    frame["y"] = generator.random(600) < expit(signal)
    fit = ji.fit_relr(frame[:500], outcome="y")
    assert set(fit.coefficients[1:].abs().nlargest(2).index) == {"x7", "x410:x493"}
    assert fit.information_test(frame[500:]).usefulness > 0.15


def test_an_update_takes_the_earlier_logit_as_its_offset():
    first, later = ji.fit_relr(table(), outcome="y", **PLAIN), table(seed=1)
    updated = ji.fit_relr(later, outcome="y", prior=first, **PLAIN)
    own = np.insert(stats.zscore(later[list("abc")]), 0, 1, axis=1) @ updated.coefficients
    np.testing.assert_allclose(logit(updated.predict()[1]), logit(first.predict(later)[1]) + own)
    assert updated.predict()[1].mean() == pytest.approx(later["y"].mean())


def test_only_hold_out_data_gives_p_values():
    fit, held_out = ji.fit_relr(table(), outcome="y"), table(400, seed=1)
    assert np.isnan(fit.information_test(table()).significance_p_value)
    expected = ji.information_test(fit.predict(held_out), held_out["y"], hold_out=True)
    assert fit.information_test(held_out).significance_p_value == expected.significance_p_value


@pytest.mark.parametrize("options", [PLAIN, {"selection": "explicit"}, {}])
def test_a_replicate_is_a_whole_new_fit(options, monkeypatch):
    frame = table() if options == PLAIN else mixed_table()
    if not options:
        # As on a GPU, where replicates with features of their own are vmapped too.
        monkeypatch.setattr(
            "jaxinfo.models.relr.replicates.plan_chunks", lambda *_, **__: Plan(4, 1)
        )
    with warnings.catch_warnings(action="error"):
        found = ji.fit_relr(frame, outcome="y", **options).bootstrap(6)
    selected = []
    for replicate, counts in enumerate(drawn_counts(120, 6)):
        refit = ji.fit_relr(frame.loc[frame.index.repeat(counts)], outcome="y", **options)
        row = found.replicates.iloc[replicate, :-2]
        np.testing.assert_allclose(
            row, refit.coefficients.reindex(row.index, fill_value=0), atol=1e-4
        )
        selected += refit.table().query("selected").index.to_list()
    expected = pd.Series(selected).value_counts() / 6
    np.testing.assert_allclose(found.selection_frequencies[expected.index], expected)


def test_a_hold_out_sample_may_share_no_training_rows():
    frame = table(240)
    fit = ji.fit_relr(frame[:120], outcome="y")
    for overlapping in (frame[118:], frame[100:].reset_index(drop=True), frame[:60], frame):
        assert np.isnan(fit.information_test(overlapping).significance_p_value)
    new_outcomes = frame[:120].assign(y=frame["y"][120:].to_numpy())
    for fresh in (frame[120:].reset_index(drop=True), new_outcomes):
        assert np.isfinite(fit.information_test(fresh).significance_p_value)


def test_a_person_who_is_recorded_many_times_counts_once():
    people = table(40).assign(who=range(40))
    once = ji.fit_relr(people.drop(columns="who"), outcome="y")
    rows = ji.fit_relr(people.loc[people.index.repeat(3)], outcome="y", panel="who")
    counted = ji.fit_relr(people.assign(n=3), outcome="y", panel="who", frequencies="n")
    for fit in (rows, counted):
        pd.testing.assert_series_equal(fit.coefficients, once.coefficients)
        assert fit.log_likelihood == pytest.approx(once.log_likelihood)
    np.testing.assert_allclose(
        rows.bootstrap(4).replicates, once.bootstrap(4).replicates, atol=1e-8
    )


def test_each_feature_of_a_panel_counts_its_own_units():
    frame = table(40).loc[np.repeat(range(40), 3)].assign(c=np.tile([-1, 0, 1], 40))
    frame["c"] += frame["y"] * 0.2
    panel = ji.fit_relr(frame.assign(who=frame.index), outcome="y", panel="who", **PLAIN)
    units = {"a": 40, "b": 40, "c": 120}
    for name, rho in frame[list(units)].corrwith(frame["y"]).items():
        assert panel.t_values[name] == pytest.approx(
            rho * np.sqrt((units[name] - 2) / (1 - rho**2))
        )


def test_unequal_weights_count_their_effective_size():
    frame = table().assign(w=np.random.default_rng(1).lognormal(size=120))
    fit = ji.fit_relr(frame, outcome="y", weights="w", **PLAIN)
    (aa, ay), (_, yy) = np.cov(frame[["a", "y"]].T, aweights=frame["w"])
    rho, size = ay / np.sqrt(aa * yy), frame["w"].sum() ** 2 / (frame["w"] ** 2).sum()
    assert fit.t_values["a"] == pytest.approx(rho * np.sqrt((size - 2) / (1 - rho**2)))
    counts = drawn_counts(120, 2)[1]
    refit = ji.fit_relr(frame.assign(n=counts), outcome="y", weights="w", frequencies="n", **PLAIN)
    np.testing.assert_allclose(
        fit.bootstrap(2).replicates.iloc[1, :-2], refit.coefficients, atol=1e-3
    )
