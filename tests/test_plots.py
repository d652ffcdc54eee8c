import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxinfo as ji
from tests.support import fit_trips

ODD = r"$\bad{$ <b>"


def every_plot():
    """Each plot by name, as a function of the axes."""
    trips, voters = ji.datasets.travel_mode(), ji.datasets.anes96()
    fit = fit_trips(trips.replace({"mode": {"bus": ODD}}))
    result, relr = fit.bootstrap(500), ji.fit_relr(voters, outcome="vote")
    weights = ji.fit_maxent("~ age + educ + income", voters, moments=voters.query("vote == 1"))
    rates, chaos, plot = np.linspace(2.8, 3.99, 800), ji.chaos, ji.plot
    steps = ji.information_ladder({"equal": "equal", "shares": "shares", ODD: fit})
    exponents = chaos.lyapunov_exponent(chaos.logistic, 0.1, 2000, parameters=rates)
    dimension = chaos.information_dimension(chaos.orbit(chaos.henon, [0.1, 0.1], 20_000))
    return {
        "ladder": lambda ax: plot.ladder(steps, ax),
        "importance": lambda ax: plot.importance(fit.bootstrap_importance(100), ax),
        "components": lambda ax: plot.components(fit.bootstrap_components(100), ax),
        "importance table": lambda ax: plot.importance(fit.importance(), ax, measure="alone"),
        "coefficients": lambda ax: plot.coefficients(result, ax),
        "coefficients table": lambda ax: plot.coefficients(fit.elasticities("gc"), ax),
        "replicates": lambda ax: plot.replicates(result, "information_index", ax),
        "calibration": lambda ax: plot.calibration(fit, ax=ax),
        "balance": lambda ax: plot.balance(weights, ax),
        "simplex": lambda ax: plot.simplex(ax, values=[1, 2, 4]),
        "simplex prior": lambda ax: plot.simplex(ax, prior=[0.1, 0.6, 0.3], values=[1, 2, 4]),
        "path_information": lambda ax: plot.path_information([1, 2, 4], 1.8, ax),
        "relr_coefficients": lambda ax: plot.relr_coefficients(relr, ax),
        "relr_path": lambda ax: plot.relr_path(relr, ax),
        "lyapunov": lambda ax: plot.lyapunov(rates, exponents, ax),
        "dimension": lambda ax: plot.dimension(dimension, ax),
    }


def test_every_plot_draws_on_its_axes_and_renders_odd_labels():
    plots = every_plot()
    assert {name.split()[0] for name in plots} == set(ji.plot.__all__)
    for draw in plots.values():
        ax = Figure().subplots()
        assert draw(ax) is ax and ax.has_data()
        ax.figure.savefig(io.BytesIO(), format="png", dpi=30)


def test_the_ladders_bars_are_its_information(trip_fit):
    steps = ji.information_ladder(["equal", "shares", trip_fit])
    widths = [bar.get_width() for bar in ji.plot.ladder(steps, Figure().subplots()).patches]
    assert widths[0] == pytest.approx(np.log(4)) == sum(widths[1:])


def test_scaled_coefficients_are_their_z_values(trip_fit):
    ax = ji.plot.coefficients(trip_fit, Figure().subplots(), scaled=True)
    (points,) = (line for line in ax.lines if line.get_marker() == "o")
    np.testing.assert_allclose(points.get_xdata(), trip_fit.table()["z"][3:])
