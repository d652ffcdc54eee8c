"""The file of a saved model, and RELR fits that have been through it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

import jaxinfo as ji
from jaxinfo.data.stored_values import array_from_json, array_to_json

FORMAT_1 = Path(__file__).parent / "saved" / "relr-1.json"
PLAIN = {"degree": 1, "interactions": False, "selection": None}
REPORTS = ("coefficients", "t_values", "expected_errors", "error_probabilities", "path")


def voters():
    data = ji.datasets.anes96()
    return pd.DataFrame({
        "vote": data["vote"].map({0: "Clinton", 1: "Dole"}),
        "party": pd.cut(data["PID"], [-1, 1, 4, 6], labels=["left", "centre", "right"]),
        "town": np.where(data["popul"] > 100, "city", np.where(data["popul"], "town", "country")),
        "selfLR": data["selfLR"].where(data.index % 7 > 0),
        "ClinLR": data["ClinLR"],
        "age": data["age"],
    })  # fmt: skip


TRAINING, HELD_OUT = voters()[::2], voters()[1::2]


@pytest.fixture(scope="module")
def fit():
    return ji.fit_relr(TRAINING, outcome="vote")


def reloaded(fit, folder):
    fit.save(folder / "model.json")
    return ji.load(folder / "model.json")


def assert_same(loaded, fit, data):
    assert loaded.predict(data).equals(fit.predict(data))
    for name in (*REPORTS, "path_coefficients", "classes"):
        assert getattr(loaded, name).equals(getattr(fit, name)), name
    assert loaded.table().equals(fit.table())
    assert str(loaded.summary()) == str(fit.summary())


@given(arrays.arrays(float, arrays.array_shapes(min_dims=0, min_side=0, max_side=3)))
def test_arrays_come_back_exactly(values):
    text = json.dumps(array_to_json(values), allow_nan=False)
    restored = array_from_json(json.loads(text), values.shape)
    np.testing.assert_array_equal(restored, values, strict=True)
    assert (np.signbit(restored) == np.signbit(values))[~np.isnan(values)].all()


@pytest.mark.parametrize("stored", [[1.0], [[1.0], [2.0]], [1, "2"], [1, None], [1, True], "ab", 1])
def test_an_array_of_another_shape_or_type_is_damaged(stored):
    with pytest.raises(ji.DataError, match="damaged"):
        array_from_json(stored, (2,))


def test_a_loaded_fit_is_the_same_and_saves_the_same_file(fit, tmp_path):
    loaded = reloaded(fit, tmp_path)
    assert_same(loaded, fit, HELD_OUT.assign(age=HELD_OUT["age"] * 2))
    assert str(loaded.information_test(HELD_OUT)) == str(fit.information_test(HELD_OUT))
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (tmp_path / "model.json").read_text()


def test_ordered_classes_odd_labels_and_a_distant_input_survive(tmp_path):
    data = TRAINING[["party", "ClinLR"]].assign(far=TRAINING["age"] + 1e15, constant=1)
    data[3, "born"] = pd.to_datetime(TRAINING["age"] // 40, unit="D")
    fit = ji.fit_relr(data, outcome="party", categorical=[(3, "born")], **PLAIN)
    loaded = reloaded(fit, tmp_path)
    assert_same(loaded, fit, data)
    chosen = loaded.predict(data).to_numpy()[np.arange(len(data)), data["party"].cat.codes]
    assert np.log(chosen).sum() == pytest.approx(fit.observation_log_likelihood, rel=1e-12)
    ji.fit_relr(data, outcome="party", categorical=[(3, "born")], prior=loaded, **PLAIN)


def test_a_loaded_fit_is_a_prior_and_a_prior_is_saved(fit, tmp_path):
    options = {"outcome": "vote", "features": ["age", "ClinLR"], **PLAIN}
    updated = ji.fit_relr(HELD_OUT, prior=reloaded(fit, tmp_path), **options)
    assert_same(reloaded(updated, tmp_path), ji.fit_relr(HELD_OUT, prior=fit, **options), TRAINING)


def test_a_loaded_fit_gives_no_p_value_for_its_training_sample(fit, tmp_path):
    shuffled = TRAINING.sample(frac=1, random_state=0).reset_index(drop=True)
    assert "RELR was fitted to" in str(reloaded(fit, tmp_path).information_test(shuffled))


def test_the_file_holds_no_cases(tmp_path):
    data = TRAINING[["vote", "age", "ClinLR"]].rename(index="person {}".format)
    lines = []
    for copies in (1, 3):
        ji.fit_relr(data[: 40 * copies], outcome="vote", **PLAIN).save(tmp_path / "model.json")
        text = (tmp_path / "model.json").read_text()
        assert "person" not in text
        lines.append(text.count("\n"))
    assert lines[0] == lines[1]


@pytest.mark.parametrize("method", ["predict", "information_test", "bootstrap"])
def test_what_needs_the_sample_says_so(method):
    with pytest.raises(ji.DataError, match="loaded from a file, which holds no cases"):
        getattr(ji.load(FORMAT_1), method)()


def test_format_1_opens_in_every_release():
    """Never write this file again, nor change these numbers."""
    loaded = ji.load(FORMAT_1)
    expected = [0.0155748813134, 0.0143678130217, 0.0132544180606,
                0.210139169014, 0.0182514325118, 0.0320635473993]  # fmt: skip
    np.testing.assert_allclose(loaded.predict(HELD_OUT[:6])["Dole"], expected, rtol=1e-10)
    assert loaded.log_likelihood == pytest.approx(-149.076295253, rel=1e-10)
    assert {"party", "town[city]", "missing(selfLR)"} <= set(loaded.table().index)
    assert loaded.path_coefficients.shape == (8, 15)
    assert "Regression of vote" in str(loaded.summary())
    assert "RELR was fitted to" in str(loaded.information_test(TRAINING))
    assert "RELR was fitted to" not in str(loaded.information_test(HELD_OUT))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged or cut short"),
        (lambda text: "vote,age\n1,30\n", "not a saved jaxinfo model"),
        (lambda text: '{"version": 1}', "not a saved jaxinfo model"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer jaxinfo, in format 2"),
        (lambda text: text.replace('"relr"', '"forest"'), "kind 'forest'"),
        (lambda text: text.replace('"thresholds"', '"cuts"'), "damaged: it lacks 'thresholds'"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(change, message, tmp_path):
    (tmp_path / "model.json").write_text(change(FORMAT_1.read_text()))
    with pytest.raises(ji.DataError, match=message):
        ji.load(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("part", "entry", "value"),
    [
        ("features", "coefficient", "nan"),
        ("features", "deviation", 0),
        ("features", "product_of", [99]),
        ("features", "product_of", [-1]),
        ("features", "selected", "yes"),
        ("inputs", "highest", 3),
        ("inputs", "origin", None),
        ("columns", 0, None),
    ],
)
def test_an_impossible_entry_is_found_on_loading(part, entry, value, tmp_path):
    document = json.loads(FORMAT_1.read_text())
    stored = document["model"][part][entry]
    stored["ranks" if part == "columns" else 0] = value
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ji.DataError, match="damaged"):
        ji.load(tmp_path / "model.json")


def test_a_missing_file_or_folder_is_named(tmp_path):
    with pytest.raises(ji.DataError, match=r"Cannot read .*absent\.json: No such file"):
        ji.load(tmp_path / "absent.json")
    with pytest.raises(ji.DataError, match=r"Cannot write .*absent"):
        ji.load(FORMAT_1).save(tmp_path / "absent" / "model.json")
