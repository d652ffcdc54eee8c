"""A quick, seeded slice of the calibration study. Bounds are three standard errors wide."""

import pytest

from benchmarks.calibration.populations import Population
from benchmarks.calibration.trials import coverage, rates, size


@pytest.mark.parametrize(("index", "sampling"), [(0.01, "simple"), (0.2, "panel")])
def test_default_intervals_cover(index, sampling):
    found = rates(coverage, Population(250, 3, index, sampling), 100)
    assert min(found["I*"], found["U²"], found["All coefficients"]) > 0.884


@pytest.mark.parametrize(("coefficients", "sampling"), [(20, "simple"), (3, "panel")])
def test_true_hypotheses_are_seldom_rejected_and_a_false_one_often(coefficients, sampling):
    found = rates(size, Population(250, coefficients, 0.2, sampling), 60)
    assert found.pop("Power: overconfident") > 0.65 and found.pop("Data sets") == 60
    assert max(found.values()) < 0.135
