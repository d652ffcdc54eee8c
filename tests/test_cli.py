import errno
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

import jaxinfo as ji
from jaxinfo.cli import app
from tests.support import ROOT, TRIP_MODEL

LAYOUT = ["--case", "individual", "--alternative", "mode", "--reference", "car"]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def figures(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout, parse_constant=pytest.fail)


@pytest.fixture
def saved(trips, tmp_path):
    trips.to_csv(tmp_path / "trips.csv", index=False)
    return tmp_path / "trips.csv"


def test_importing_and_asking_for_help_load_no_jax():
    script = (
        "import sys, jaxinfo.cli; jaxinfo.cli.app(['fit', '--help'], standalone_mode=False); "
        "assert not {'jax', 'pandas', 'numpy'} & set(sys.modules)"
    )
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=ROOT, text=True)
    assert found.returncode == 0 and "--hold-out" in found.stdout


def test_the_demo():
    text = run("demo").stdout
    assert "-189.5252" in text and "2,000 bootstrap replicates" in text and "34.9%" in text


def csv_with(change, **options):
    return lambda table, path: path.write_text(
        change(table.to_csv(index=False, **options)), "utf-8"
    )


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t[1].parquet", pd.DataFrame.to_parquet),
        ("t.dta", pd.DataFrame.to_stata),
        ("t.xlsx", lambda t, path: t.to_excel(path, startrow=3, startcol=1)),
        ("index.csv", pd.DataFrame.to_csv),
        ("german.csv", csv_with(lambda text: "\ufeff" + text, sep=";", decimal=",")),
        ("tabs.txt", csv_with(lambda text: text.replace("\n", "\r\n"), sep="\t")),
        ("title.csv", csv_with(lambda text: "Travel survey\n\n" + text + "\n\n")),
        ("padded.csv", csv_with(lambda text: "Travel survey,,,\n,,,\n" + text + ",,,,\n")),
        ("spaces.csv", csv_with(lambda text: text.replace(",", " , ").replace("\n5 ,", "\n\n5 ,"))),
    ],
)
def test_files_as_people_save_them_give_the_same_fit(trips, tmp_path, name, save):
    save(trips.assign(gc=trips["gc"] / 4), tmp_path / name)
    found = figures("fit", tmp_path / name, TRIP_MODEL, *LAYOUT)
    assert found["log_likelihood"] == pytest.approx(-189.525153)
    assert found["coefficients"]["gc"]["estimate"] == pytest.approx(-0.0109273 * 4, rel=1e-5)


@pytest.mark.parametrize(
    ("change", "extra", "message"),
    [
        (lambda text: text.replace(",70,", ",#DIV/0!,", 1), [], "#DIV/0!"),
        (lambda text: text.replace(",70,", ",,", 1), [], "'gc' has missing"),
        (lambda text: text.replace("invc", "gc"), [], "Several columns are named 'gc'"),
        (lambda text: text.replace("air", "avión"), [], "not utf-8"),
        (lambda text: text + "1,air,0,69,59,100,70,35,1,0.14,1\n", [], "repeated within case 1"),
        (lambda text: text.replace(",70,", ",70,5,", 1), [], "more cells than column names"),
        (lambda text: text.replace("air", "Air", 1), [], "several ways: 'Air', 'air'"),
        (lambda text: "", [], "empty"),
        (lambda text: text.partition("\n")[0], [], "no rows"),
        (str, ["--panel", "individal"], "Did you mean 'individual'"),
        (str, ["--moment", "gc"], "NAME=VALUE"),
        (str, ["--moment", "Intercept:air=1.5"], "strictly between 0 and 1"),
        (str, ["--hold-out", "absent.csv"], "no file"),
    ],
)
def test_an_error_is_one_line_and_leaves_the_output_alone(saved, change, extra, message):
    saved.write_bytes(change(saved.read_text()).encode("latin-1"))
    (page := saved.with_name("report.html")).write_text("earlier")
    result = run("fit", saved, TRIP_MODEL, *LAYOUT, *extra, "--html", page)
    assert result.exit_code == 1 and not result.stdout
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert page.read_text() == "earlier" and len(list(saved.parent.iterdir())) == 2


@pytest.mark.parametrize("name", ["fit", "relr", "balance", "test"])
def test_every_command_takes_a_sheet_and_rows_to_skip(name, tmp_path):
    rows = [["by", "me", "today"], ["y", "0", "1"], ["vote", "share", "share"]]
    rows += [[n % 3 % 2, 0.2 + n / 50, 0.8 - n / 50] for n in range(30)]
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        pd.DataFrame({"a": [1], "b": [2]}).to_excel(book, sheet_name="Other")
        pd.DataFrame(rows).to_excel(book, sheet_name="Data", header=False, index=False)
    words = {
        "fit": ["y ~ 1"],
        "relr": ["--outcome", "y", "--features", "0", "--degree", 1, "--selection", "none"],
        "balance": ["~ y", "--moment", "y=0.5"],
        "test": ["--choice", "y"],
    }[name]
    arguments = [name, path, *words, "--sheet", "Data", "--skip-rows", 1]
    assert "--skip-under-header 1" in run(*arguments).stderr
    result = figures(*arguments, "--skip-under-header", 1)
    if name == "balance":
        assert result["balance"]["y"]["before"] == pytest.approx(1 / 3)
    else:
        assert result["information_test"]["cases"] == 30


def test_rows_skipped_in_one_file_are_not_skipped_in_the_other(saved):
    result = run("fit", saved, TRIP_MODEL, "--hold-out", saved, "--skip-under-header", 4)
    assert "once for each" in result.stderr


def test_windows_leaves_a_formula_as_typed(monkeypatch):
    monkeypatch.setattr(typer.core, "_main", lambda _, **settings: settings)
    assert typer.main.get_command(app).main()["windows_expand_args"] is False


def test_a_full_disk_is_one_line(saved, monkeypatch, capsys):
    class Full(io.StringIO):
        def flush(self):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(sys, "stdout", Full())
    assert app(["fit", str(saved), TRIP_MODEL, *LAYOUT], standalone_mode=False) == 1
    error = capsys.readouterr().err
    assert error == "Error: Cannot write to standard output: No space left on device.\n"


def test_an_input_is_never_overwritten(saved):
    assert "overwrite" in run("fit", saved, TRIP_MODEL, *LAYOUT, "--output", saved).stderr


def test_a_whole_study_with_odd_labels(trips, tmp_path):
    trips = trips.replace({"mode": {"bus": "=<script>$[bold]$"}})
    first, second, page, table = (tmp_path / name for name in ("a.csv", "b.csv", "r.html", "p.csv"))
    trips[:600].to_csv(first), trips[600:].to_csv(second)
    options = ["--hold-out", second, "--bootstrap", 100, "--html", page, "--output", table]
    found = figures(
        "fit", first, "choice ~ gc + ttme", *LAYOUT, *options, "--moment", "Intercept:air=0.2"
    )
    assert found["information_test"]["cases"] == 60 and found["bootstrap"]["replicates"] == 100
    text = page.read_text()
    assert "<script" not in text and "&lt;script&gt;" in text and "http" not in text
    assert text.count("data:image/png") == 3
    predicted = pd.read_csv(table)
    assert predicted["air"].mean() == pytest.approx(0.2) and "'=<script>$[bold]$" in predicted


def test_wide_data(trips, tmp_path):
    wide = trips.pivot(index="individual", columns="mode", values=["gc", "ttme"])
    wide.columns = [".".join(pair) for pair in wide]
    chosen = trips.query("choice == 1").set_index("individual")
    wide.assign(choice=chosen["mode"], hinc=chosen["hinc"]).to_csv(tmp_path / "w.csv")
    layout = [
        "--alternatives",
        "air,train,bus,car",
        "--varying",
        "gc=gc.{alt}",
        "--varying",
        "ttme=ttme.{alt}",
    ]
    assert figures("fit", tmp_path / "w.csv", TRIP_MODEL, *layout)[
        "log_likelihood"
    ] == pytest.approx(-189.525153)


def test_testing_a_file_of_predictions(trips, trip_fit, tmp_path):
    table = (
        trip_fit.predict()
        .add_prefix("p_")
        .assign(took=trips.query("choice == 1")["mode"].to_numpy())
    )
    table.to_csv(path := tmp_path / "p.csv")
    arguments = ["test", path, "--choice", "took", "--probabilities", "p_{alt}"]
    found = figures(*arguments, "--degrees-of-freedom", 8, "--html", tmp_path / "r.html")[
        "information_test"
    ]
    assert (found["usefulness"], found["accuracy"]) == (pytest.approx(0.348983, abs=1e-6), None)
    table.assign(p_air=0.9).to_csv(path)
    assert "do not sum to 1" in run(*arguments).stderr


def test_relr_and_balance(tmp_path):
    voters, page = ji.datasets.anes96(), ["--html", tmp_path / "r.html"]
    voters.loc[::9, "age"] = np.nan
    voters.to_csv(path := tmp_path / "v.csv", na_rep="NA", index=False)
    found = figures("relr", path, "--outcome", "vote", "--bootstrap", 4, *page)
    assert found["coefficients"] == pytest.approx(
        ji.fit_relr(voters, outcome="vote").coefficients.to_dict()
    )
    voters.query("vote == 1").to_csv(target := tmp_path / "t.csv")
    options = [
        "--target",
        target,
        "--outcome",
        "PID",
        "--bootstrap",
        50,
        "--output",
        tmp_path / "w.xlsx",
    ]
    found = figures("balance", path, "~ educ + income", *options, *page)
    effect = voters.query("vote == 1")["PID"].mean() - found["means"]["PID"]
    assert found["effects"]["PID"] == pytest.approx(effect)
    by_size = figures("balance", path, "~ educ", "--target", target, "--target-weights", "popul")
    treated = voters.query("vote == 1")
    expected = np.average(treated["educ"], weights=treated["popul"])
    assert by_size["balance"]["educ"]["target"] == pytest.approx(expected)
    weighted = pd.read_excel(tmp_path / "w.xlsx", engine="openpyxl")
    assert weighted["balancing_weight"] @ voters["educ"] == pytest.approx(
        voters.query("vote == 1")["educ"].mean()
    )
    assert weighted["balancing_weight"] @ voters["PID"] == pytest.approx(found["means"]["PID"])
