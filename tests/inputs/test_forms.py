"""Equal values give an identical model, in whatever form they come."""

import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context

from gpuens import RandomForestRegressor
from gpuens.backend import get_device
from gpuens.backend.foreign import on_host

from ..extras import Required, require
from ..helpers import make_data, outputs
from ..models import each_model, fit, has_trees

pl = Required("polars")
pa = Required("pyarrow")
strict = Required("array_api_strict")


def read_only(X):
    return np.frombuffer(X.tobytes()).reshape(X.shape)


def read_only_sparse(X):
    matrix = sparse.csr_array(X)
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.flags.writeable = False
    return matrix


def untidy_sparse(X):
    """Each entry comes in two halves, and the columns backwards."""
    n_rows, n = X.shape
    columns = np.tile(np.arange(n)[::-1].repeat(2), n_rows)
    return sparse.csr_array((X[:, ::-1].repeat(2) / 2, columns, np.arange(n_rows + 1) * 2 * n))


FORMS = {
    "float32": np.float32,
    "float16": np.float16,
    "long double": np.longdouble,
    "int8": np.int8,
    "int64": np.int64,
    "object": lambda X: X.astype(object),
    "big-endian": lambda X: X.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": read_only,
    "misaligned": lambda X: np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
    "list": np.ndarray.tolist,
    "csr": read_only_sparse,
    "untidy csr": untidy_sparse,
    "csc": sparse.csc_matrix,
    "coo": lambda X: sparse.coo_array(X.astype(np.int16)),
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "arrow-backed": lambda X: pd.DataFrame(X).astype("double[pyarrow]"),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "arrow": lambda X: pa.table({f"x{index}": column for index, column in enumerate(X.T)}),
    "array api": lambda X: strict.asarray(X),
}


def whole_numbers(model):
    X, y = make_data(model, n_rows=60)
    return np.round(3 * X), y


@each_model()
def test_every_form_of_x(model):
    X, y = whole_numbers(model)
    expected = outputs(fit(model, X, y), X)
    for name, form in FORMS.items():
        given = form(X.copy())
        before = repr(given), getattr(given, "nnz", None)
        assert np.array_equal(outputs(fit(model, given, y), given), expected), name
        assert (repr(given), getattr(given, "nnz", None)) == before, name


@each_model()
def test_every_form_of_y(model):
    X, y = whole_numbers(model)
    y = y.round()
    expected = outputs(fit(model, X, y), X)
    forms = [list, np.int8, pd.Series, pl.Series, pa.array, strict.asarray, read_only]
    for form in [*forms, lambda y: y.astype(">f8"), lambda y: pd.Series(y, dtype="Int64")]:
        given = form(y.astype(float))
        assert np.array_equal(outputs(fit(model, X, given), X), expected), given


@each_model()
def test_a_memory_map(model, tmp_path):
    X, y = whole_numbers(model)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert np.array_equal(outputs(fit(model, mapped, y), mapped), outputs(fit(model, X, y), X))


@each_model(has_trees)
def test_a_csv_file_as_each_library_reads_it(model):
    rng = np.random.default_rng(0)
    columns = {
        "count": ["1", "20", ""],
        "price": ["0.5", "-inf", "", "7"],
        "flag": ["true", "false", ""],
        "town": ["Bern", "Zürich", "", "$5"],
        "day": ["2024-01-31", "1969-12-31", ""],
        "unused": [""],
    }
    cells = np.column_stack([rng.choice(values, 200) for values in columns.values()])
    text = "\n".join(map(",".join, [columns, *cells])).encode()
    y = (cells[:, :5] == [values[0] for values in columns.values()][:5]).sum(axis=1)
    options = require("pyarrow.csv").ConvertOptions(strings_can_be_null=True)
    frames = [
        pd.read_csv(io.BytesIO(text), parse_dates=["day"]),
        pd.read_csv(io.BytesIO(text), parse_dates=["day"], dtype_backend="numpy_nullable"),
        pd.read_csv(
            io.BytesIO(text), engine="pyarrow", dtype_backend="pyarrow", parse_dates=["day"]
        ),
        pl.read_csv(text, try_parse_dates=True),
        pa.csv.read_csv(io.BytesIO(text), convert_options=options),
    ]
    fitted = [fit(model, frame, y) for frame in frames]
    expected = outputs(fitted[0], frames[0])
    for each in fitted:
        for frame in frames:
            assert np.array_equal(outputs(each, frame), expected)


def through_dlpack(array):
    return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)


@each_model()
def test_arrays_on_a_gpu(gpu, model):
    X, y = whole_numbers(model)
    few = {name: 2 for name in model.get_params() if name.endswith("n_estimators")}
    if has_trees(model):
        few |= {name: [0] for name in model.get_params() if name.endswith("categorical_features")}
    expected, xp = outputs(fit(model, X, y, **few), X), get_device(gpu).xp
    for given in (
        xp.asarray(X.T.astype(np.float32)).T,
        through_dlpack(xp.asarray(X.astype(np.int16))),
    ):
        fitted = fit(model, given, xp.asarray(y), **few)
        assert np.array_equal(outputs(fitted, given), expected)
    assert np.array_equal(outputs(fit(model, given, y, device="cpu", **few), given), expected)


def test_an_array_on_a_gpu_never_visits_the_host(emulate):
    X, y = make_data(n_rows=90, n_features=40)
    with emulate() as costs:
        given = get_device("cuda").xp.asarray(X)
        costs.clear()
        RandomForestRegressor(1, max_depth=1, max_features=1).fit(given, y).predict(given)
        assert costs["matrices_to_device"] == 0 and costs["bytes_to_host"] < X.nbytes / 10


@each_model()
def test_with_array_api_dispatch_results_follow_the_input(model):
    X, y = whole_numbers(model)
    expected = outputs(fit(model, X, y), X)
    with config_context(array_api_dispatch=True):
        fitted = fit(model, strict.asarray(X), strict.asarray(y))
        results = fitted.predict(strict.asarray(X)), outputs(fitted, strict.asarray(X))
    assert {type(each) for each in results} == {type(strict.asarray(X))}
    assert np.array_equal(on_host(results[1]), expected)
