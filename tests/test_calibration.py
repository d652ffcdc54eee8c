"""A seeded slice of the calibration study. Cells are pooled, so that the bounds can be tight."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.calibration import other_trials
from benchmarks.calibration.designs import DESIGNS
from benchmarks.calibration.records import collect, intervals, rejection
from benchmarks.calibration.summaries import TARGETS, misses, rates
from benchmarks.calibration.trials import simulate

# These share one shape, so they compile once.
SLICE = {"skewed": 40, "30 clusters": 80, "weights": 80}


@pytest.fixture(scope="module")
def records():
    groups = ["coefficients", "bootstrap", "accuracy", "significance"]
    parts = [simulate(DESIGNS[name], range(count), groups) for name, count in SLICE.items()]
    parts.append(other_trials.simulate("target of 100", range(100)))
    return pd.concat(parts, ignore_index=True)


def test_every_design_is_on_target_and_every_method_near_it(records):
    assert records["hit"].isna().groupby(records["method"]).mean().max() < 0.01
    by_design, by_method = (rates(records, [by]).swaplevel() for by in ("design", "method"))
    for measure in ("coverage", "size"):
        assert by_design.loc[measure, "rate"].between(*TARGETS[measure]).all(), by_design
    assert by_method.loc["coverage", "rate"].between(0.92, 0.985).all(), by_method
    assert by_method.loc["size", "rate"].between(0.015, 0.09).all(), by_method
    # Neither wide intervals nor timid tests would be honest ways to meet those.
    assert by_method.loc["coverage", "width"].between(0.8, 1.3).all(), by_method
    assert by_method.loc["power", "rate"].min() > 0.2, by_method


def test_accuracy_in_sample_against_shares_with_a_panel():
    design, generator = DESIGNS["unlabelled"], np.random.default_rng(0)
    tests = [design.fit(design.draw(generator)).information_test(null="shares") for _ in range(300)]
    assert 0.025 <= np.mean([test.accuracy_p_value < 0.05 for test in tests]) <= 0.075


def test_accuracy_on_hold_out_data_with_many_coefficients_for_few_cases():
    design, generator = DESIGNS["crowded"], np.random.default_rng(0)
    pairs = ((design.draw(generator), design.draw(generator)) for _ in range(300))
    tests = [design.fit(training).information_test(new.table) for training, new in pairs]
    assert 0.025 <= np.mean([test.accuracy_p_value < 0.05 for test in tests]) <= 0.075


def test_infinite_and_missing_answers_never_count_as_covering():
    table = pd.DataFrame({"estimate": 0.0, "lower": [-1, 1, -np.inf, np.nan], "upper": 2.0})

    def trial(_):
        yield from intervals("interval", lambda: table, dict.fromkeys(table.index, 0))
        yield rejection("test", "nothing", "size", lambda: np.nan)

    made_up = collect("made up", range(50), trial)
    row = rates(made_up, ["method"]).loc["interval", "coverage"]
    assert (row["rate"], row["unanswered"]) == (0.5, 0.5)
    assert misses(made_up)[["Method", "What"]].to_numpy().tolist() == [
        ["interval", "coverage"],
        ["interval", "no answer"],
        ["test", "no answer"],
    ]
