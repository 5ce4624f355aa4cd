import datetime as dt
import gzip
import io
import json
import pickle
import subprocess
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge

import gpuens
from gpuens._storage.files import VERSION

from ..helpers import make_data, outputs
from ..models import fit
from ..properties import for_all, st
from ..saved import examples, shap_values_of, table
from ..saved.rare import rare_models, report
from ..test_losses import OwnSquares

SAVED = Path(__file__).parents[1] / "saved"
EXAMPLES = examples()


def round_trip(model, folder):
    gpuens.save(model, folder / "model")
    return gpuens.load(folder / "model")


def public_state(model):
    """Every public attribute, as text."""
    with np.printoptions(precision=9, threshold=10**6):
        names = [name for name in dir(model) if name.endswith("_") and name[0] != "_"]
        return repr(model), {
            name: repr(getattr(model, name, None))
            for name in names
            if name not in ("tree_", "model_")
        }


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_model_comes_back_whole(name, tmp_path):
    X, y = table(EXAMPLES[name])
    model = fit(EXAMPLES[name], X, y)
    loaded = round_trip(model, tmp_path)
    assert np.array_equal(outputs(loaded, X), outputs(model, X))
    assert public_state(loaded) == public_state(model)


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.gpuens")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_files_of_every_format_open(path):
    model = gpuens.load(path)
    X, y = table(model)
    with np.load(path.with_name("outputs.npz")) as expected:
        np.testing.assert_allclose(outputs(model, X), expected[path.stem], 1e-12)
    assert public_state(model)[1].keys() == public_state(fit(model, X, y))[1].keys()
    if (
        getattr(model, "warm_start", None) is False
        and hasattr(model.model_.predictor, "trees")
        and "Ranker" not in path.stem
    ):
        assert len(model.set_params(warm_start=True, n_estimators=4).fit(X, y)) >= 3


def rare_examples():
    X, y = table(gpuens.RandomForestRegressor())
    return rare_models(X, y, table(gpuens.RandomForestClassifier())[1])


@pytest.mark.parametrize("folder", sorted(SAVED.glob("*/rare")), ids=lambda p: p.parent.name)
def test_rare_files_of_every_format_open_whole(folder, tmp_path):
    expected = json.loads(gzip.decompress((folder / "reports.json.gz").read_bytes()))
    inputs = {name: X for name, (_, X) in rare_examples().items()}
    assert len(expected) >= 20
    for name, recorded in expected.items():
        model = gpuens.load(folder / f"{name}.gpuens")
        for each in (model, round_trip(model, tmp_path)):
            found = report(each, inputs[name])
            assert {key: found[key] for key in recorded} == recorded, name


@pytest.mark.parametrize("folder", sorted(SAVED.glob("format_*")), ids=lambda p: p.name)
def test_files_of_every_format_keep_their_shap_values(folder):
    found = shap_values_of(folder)
    with np.load(folder / "shap.npz") as expected:
        assert len(expected) >= 25
        for name in expected:
            np.testing.assert_allclose(found[name], expected[name], 1e-12, 1e-13, err_msg=name)


def test_a_warm_start_goes_on_from_an_old_file_as_from_a_new_one():
    for name in ("forest-resumed", "bagging-resumed", "boosting-resumed", "boosting-stopped"):
        X, y = table(gpuens.RandomForestClassifier())
        old, new = (
            gpuens.load(SAVED / f"format_{version}" / "rare" / f"{name}.gpuens")
            .set_params(warm_start=True, n_estimators=7)
            .fit(X, y)
            for version in (1, VERSION)
        )
        assert len(old) == len(new), name
        np.testing.assert_allclose(old.predict_proba(X), new.predict_proba(X), 1e-6)


def test_odd_states_of_format_1_open(tmp_path):
    """Release 0.1.0 wrote them from models of this X, some with edited attributes."""
    X = np.arange(8.0)[:, None]
    member, labelled, spare, bare = (
        round_trip(gpuens.load(SAVED / "format_1" / "odd" / f"{name}.zip"), tmp_path)
        for name in ("member-of-two-values", "regressor-with-classes", "spare-labels", "no-errors")
    )
    assert member.n_outputs_ == 2 and np.array_equal(member.predict(X), np.c_[X, -X])
    assert labelled.classes_ == ["own"] and np.array_equal(labelled.predict(X), X[:, 0])
    assert spare.predict(X).tolist() == [*"aaaabbbb"]
    assert bare.predict(X).tolist() == [0] * 4 + [1] * 4


def test_binary_files_serve_as_paths_do():
    model, buffer = gpuens.DecisionTreeRegressor().fit([[0], [1]], [3, 4]), io.BytesIO()
    gpuens.save(model, buffer)
    assert gpuens.load(io.BytesIO(buffer.getvalue())).predict([[1]]) == 4
    echo = "import gpuens, sys; gpuens.save(gpuens.load(sys.stdin.buffer), sys.stdout.buffer)"
    piped = subprocess.check_output([sys.executable, "-c", echo], input=buffer.getvalue())
    assert gpuens.load(io.BytesIO(piped)).predict([[1]]) == 4
    with pytest.raises(TypeError, match="binary"):
        gpuens.save(model, io.StringIO())


def test_what_is_saved_has_not_changed_without_a_new_format(tmp_path):
    def fields(value):
        if not isinstance(value, list | dict):
            return set()
        inner = value.values() if isinstance(value, dict) else value
        return set(value if isinstance(value, dict) else ()).union(*map(fields, inner))

    for name, model in EXAMPLES.items():
        gpuens.save(fit(model, *table(model)), tmp_path / "now")
        paths = tmp_path / "now", SAVED / f"format_{VERSION}" / f"{name}.gpuens"
        now, then = (fields(json.loads(read_entries(path)["model.json"])) for path in paths)
        assert then <= now, name


@pytest.mark.parametrize(
    "categories",
    [
        pd.cut(range(3), 3),
        pd.cut(pd.date_range("2020-06-01", periods=3), 3),
        pd.period_range("2020-06", periods=3, freq="M"),
        pd.date_range("2020-10-25 00:30", periods=3, freq="h", tz="UTC").tz_convert(
            "Europe/Berlin"
        ),
        pd.date_range("2020-06-01", periods=3, freq="ns"),
        pd.to_datetime(["2020-01-01", "2021-01-01", "2022-01-01"], utc=True),
        [dt.date(2020, 1, 1), dt.time(1), dt.timedelta(3)],
        [Decimal("0.1"), b"x", (1, "a")],
        [2**70, -np.inf, "\ud800\0"],
    ],
    ids=range(9),
)
def test_any_usual_category_survives(categories, tmp_path):
    X = np.fromiter(categories, object)[:, None]
    model = gpuens.DecisionTreeRegressor(categorical_features=[0]).fit(X, [5, 1, 9])
    assert round_trip(model, tmp_path).predict(X).tolist() == [5, 1, 9]


def test_rarer_parts_survive(tmp_path):
    X, y = make_data()
    near = gpuens.KNeighborsRegressor(p=np.inf).fit(sparse.csr_array(X), y)
    forest = gpuens.ExtraTreesRegressor(
        2, random_state=np.random.RandomState(1), monotonic_cst=np.zeros(5)
    )
    model = gpuens.VotingRegressor(
        [("a", FrozenEstimator(near)), ("b", forest), ("c", "drop")]
    ).fit(X, y)
    loaded = round_trip(model, tmp_path)
    assert loaded.named_estimators_.b is loaded.estimators_[1]
    assert np.array_equal(loaded.fit(X, y).predict(X), model.predict(X))


@pytest.mark.parametrize(
    "model",
    [
        gpuens.BaggingRegressor(Ridge()),
        gpuens.GradientBoostingRegressor(loss=OwnSquares(), n_estimators=1),
        gpuens.KNeighborsRegressor(weights=np.exp),
        Ridge(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_code_is_refused_and_the_old_file_stays(model, tmp_path):
    (tmp_path / "model").write_text("old")
    with pytest.raises(NotFittedError):
        gpuens.save(type(model)(), tmp_path / "model")
    with pytest.raises(TypeError, match="Use pickle"):
        gpuens.save(fit(model, *make_data()), tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(*_, **__):
        raise OSError("No space left on device")

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(np, "save", full_disk)
    with pytest.raises(OSError, match="No space"):
        gpuens.save(gpuens.DecisionTreeRegressor().fit([[0]], [0]), tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


FOREST = SAVED / f"format_{VERSION}" / "RandomForestClassifier.gpuens"


def read_entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_entries(path, entries):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


@for_all(
    150, share=st.floats(0, 1, exclude_max=True), truncates=st.booleans(), bit=st.integers(0, 7)
)
def test_damage_is_noticed_or_harmless(tmp_path_factory, share, truncates, bit):
    content, path = bytearray(FOREST.read_bytes()), tmp_path_factory.getbasetemp() / "damaged"
    place = int(share * len(content))
    content[place] ^= 1 << bit
    path.write_bytes(content[:place] if truncates else content)
    try:
        model = gpuens.load(path)
    except ValueError as error:
        assert "is damaged" in str(error)
    else:
        assert pickle.dumps(model) == pickle.dumps(gpuens.load(FOREST))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (b'"version": 2', b'"version": 999', "upgrade gpuens"),
        (b'"RandomForestClassifier"', b'"Popen"', "is damaged"),
        (b'"n_jobs"', b'"predict"', "no parameters"),
        (b'"attributes": ["dict", []]', b'"attributes": ["dict", [["predict", 0]]]', "hides"),
        (b'"validation_seed"', b'"surprise"', "unknown keys"),
    ],
)
def test_a_newer_or_altered_file_is_refused(tmp_path, old, new, complaint):
    entries = read_entries(FOREST)
    entries["model.json"] = entries["model.json"].replace(old, new)
    with pytest.raises(ValueError, match=complaint):
        gpuens.load(write_entries(tmp_path / "model", entries))


def test_no_altered_number_lets_a_kernel_stray(emulate, tmp_path):
    rng, entries, n_refused = np.random.default_rng(0), read_entries(FOREST), 0
    X = table(EXAMPLES["RandomForestClassifier"])[0]
    arrays = {name: np.load(io.BytesIO(each)) for name, each in entries.items() if "npy" in name}
    names = [name for name, array in arrays.items() if array.dtype == np.int64]
    for name in rng.choice(names, 300):
        array, buffer = arrays[name].copy(), io.BytesIO()
        array.reshape(-1)[rng.integers(array.size)] ^= np.int64(1) << rng.choice(
            [0, 1, 2, 5, 32, 33, 36, 63]
        )
        np.save(buffer, array)
        try:
            model = gpuens.load(
                write_entries(tmp_path / "model", {**entries, name: buffer.getvalue()})
            )
        except ValueError:
            n_refused += 1
        else:
            with emulate():  # which faults on any access out of bounds
                model.set_params(device="cuda").apply(X), model.predict_proba(X)
    assert 100 < n_refused < 300
