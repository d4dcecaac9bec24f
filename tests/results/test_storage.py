"""Saved models and pickles."""

import datetime
import decimal
import json
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import released
from numpy.testing import assert_allclose, assert_array_equal
from support import problem

import fastgd

VERSION_1 = Path(__file__).parent.with_name("fixtures") / "v1"
EXPECTED = json.loads((VERSION_1 / "expected.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore:.*predictions are missing")


def again(model, tmp_path):
    model.save(tmp_path / "model.json")
    return fastgd.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))


def assert_as_seen(name, model, expected):
    for part, values in released.observed(name, model).items():
        if np.asarray(values).dtype.kind == "f":
            tolerance = 1e-9 if part.startswith("resumed") else 1e-13
            assert_allclose(values, expected[part], rtol=tolerance, atol=tolerance, err_msg=part)
        else:
            assert values == expected[part], part


@pytest.mark.parametrize("name", EXPECTED)
def test_a_version_1_file_opens_whole_and_saves_again(name, tmp_path):
    model = fastgd.load(VERSION_1 / f"{name}.json")
    for copy in model, *again(model, tmp_path):
        assert_as_seen(name, copy, EXPECTED[name])


@pytest.mark.parametrize("name", released.FITS)
def test_a_new_model_comes_back_whole(name, tmp_path):
    X, y, options = released.FITS[name]
    model = fastgd.fit(X, y, **options)
    for copy in again(model, tmp_path):
        assert_as_seen(name, copy, released.observed(name, model))
        assert (str(copy), str(copy.summary())) == (str(model), str(model.summary()))
        assert_array_equal(copy.predict(X), model.predict(X))


_DAYS = pd.date_range("2020-03-28", periods=2, tz="Europe/Oslo")
KEYS = {
    "tuples": [("a", 1), ("a", 2)],
    "date intervals": list(pd.interval_range(pd.Timestamp("2020-01-01"), periods=2)),
    "zoned intervals": list(pd.interval_range(_DAYS[0], periods=2)),
    "zoned times": list(_DAYS + pd.Timedelta(1, "ns")),
    "dates": [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)],
    "times of day": [datetime.time(9), datetime.time(17, 30)],
    "durations": list(pd.to_timedelta([1, 90], "min")),
    "decimals": [decimal.Decimal("0.1"), decimal.Decimal("0.25")],
    "bytes": [b"a", b"\xff"],
}


@pytest.mark.parametrize("name", KEYS)
def test_what_saves_loads(name, tmp_path):
    X, y, _ = problem(40, 2)
    keys = pd.Series(KEYS[name] * 20)
    model = fastgd.fit_groups(X, y, keys)
    for copy in again(model, tmp_path):
        assert copy.coef.index.tolist() == KEYS[name]
        assert_array_equal(copy.predict(X, keys), model.predict(X, keys))


def test_labels_of_numpys_string_type(tmp_path):
    X, y, loss = problem(40, 2, "binary")
    model = fastgd.fit(X, np.array(["no", "yes"], "T")[y], **loss)
    assert [copy.predict(X).tolist() for copy in again(model, tmp_path)] == [model.predict(X).tolist()] * 2


def test_one_changed_digit_is_noticed_and_new_spacing_is_not(tmp_path):
    model, path = fastgd.fit(*problem(40, 2)[:2]), tmp_path / "model.json"
    model.save(path)
    text, digits = path.read_text(), repr(model.intercept)
    path.write_text(json.dumps(json.loads(text), indent=2, sort_keys=True))
    assert fastgd.load(path).intercept == model.intercept
    path.write_text(text.replace(digits, str((int(digits[0]) + 1) % 10) + digits[1:]))
    with pytest.raises(ValueError, match="damaged.*checksum"):
        fastgd.load(path)


def test_damaged_and_newer_files_are_refused(tmp_path):
    text, path = (VERSION_1 / "frame.json").read_text(), tmp_path / "model.json"
    changes = ('"p": 6', '"p": 5'), ('"Schema"', '"Popen"'), ('"loss"', '"lost"')
    for damaged in text[:200], "[]", *(text.replace(*change) for change in changes):
        path.write_text(damaged)
        with pytest.raises(ValueError, match="damaged"):
            fastgd.load(path)
    path.write_text(json.dumps(json.loads(text) | {"version": 3}))
    with pytest.raises(ValueError, match="newer"):
        fastgd.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("no space left")

    (tmp_path / "model.json").write_text("old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        fastgd.fit(*problem(40, 2)[:2]).save(tmp_path / "model.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


PICKLED = {
    "result": lambda X, y: fastgd.fit(X, y),
    "summary": lambda X, y: fastgd.fit(X, y).summary(),
    "groups": lambda X, y: fastgd.fit_groups(X, y, y > 2),
    "minimum": lambda X, y: fastgd.minimize(lambda x: x @ x, [1.0]),
    "regressor": lambda X, y: fastgd.GDRegressor().fit(X, y),
    "classifier": lambda X, y: fastgd.GDClassifier().fit(X, y > 2),
    "exact learner": lambda X, y: fastgd.GDRegressor().partial_fit(X, y),
    "online learner": lambda X, y: fastgd.GDRegressor(loss="huber").partial_fit(X, y),
    "textbook learner": lambda X, y: fastgd.GDRegressor(learning_rate=0.01, batch_size=7).partial_fit(X, y),
}


@pytest.mark.parametrize("name", PICKLED)
def test_a_pickle_names_no_inner_module(name):
    X, y, _ = problem(40, 2)
    content = pickle.dumps(PICKLED[name](pd.DataFrame(X).assign(kind=["a", "b"] * 20), y))
    assert [text for _, text, _ in pickletools.genops(content) if str(text).startswith("fastgd.")] == []
    assert pickle.loads(content) is not None
