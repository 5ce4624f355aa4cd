"""The container: a zip archive of one JSON document and some NumPy arrays."""

import io
import json
import os
import uuid
import zipfile
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._version import __version__
from .migrate import MIGRATIONS
from .schema import build, describe, parameter_names
from .values import Decoder, Encoder

#: A new version needs an entry in `MIGRATIONS`, and new files in the tests.
VERSION = 2

_MANIFEST = "model.json"
#: What a file that is not what `save` wrote can lead to, here and in the libraries.
_SYMPTOMS = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def save(model: Any, path: str | os.PathLike | BinaryIO) -> None:
    """Write a fitted model to a file that every later release can open.

    Parameters
    ----------
    model : estimator
        A fitted gpuens model.
    path : str, path-like or binary file object
        Where to write. At a path, the file appears whole or not at all, and an existing one stays
        until then. A file object must be open for writing.

    Raises
    ------
    TypeError
        If the model holds code, such as a loss of your own, a callable or a fitted member from
        another library. Pickle such a model instead.

    Examples
    --------
    >>> import gpuens, os, tempfile
    >>> model = gpuens.RandomForestRegressor().fit([[0], [1]], [5, 5])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gpuens.save(model, os.path.join(folder, "forest.gpuens"))
    ...     os.listdir(folder)
    ['forest.gpuens']
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"save takes a model and then a path, not a {type(model).__name__} first.")
    check_is_fitted(model)
    encoder = Encoder(describe)
    manifest = {
        "format": "gpuens",
        "version": VERSION,
        "written_by": __version__,
        "model": encoder.encode(model),
    }
    if not isinstance(path, str | os.PathLike):
        _write(_binary(path, "write"), manifest, encoder.arrays)
        return
    target = Path(path).resolve()
    unfinished = target.with_name(f".{uuid.uuid4().hex}.unfinished")
    try:
        with open(unfinished, "xb") as file:
            _write(file, manifest, encoder.arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            unfinished.chmod(target.stat().st_mode)
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)


def _binary(file: Any, method: str) -> BinaryIO:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(f"path must be a path or a binary file, not a {type(file).__name__}.")
    return file


def _write(file: BinaryIO, manifest: dict[str, Any], arrays: list[np.ndarray]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)


def load(path: str | os.PathLike | BinaryIO) -> Any:
    """Read a model that `save` wrote.

    No code from the file is run, and no GPU is needed.

    Parameters
    ----------
    path : str, path-like or binary file object
        The file to read. A file object must be open for reading.

    Returns
    -------
    estimator
        The fitted model, which can go on with `warm_start` if it has that parameter.

    Raises
    ------
    ValueError
        If the file is damaged, is not from `save`, or has a newer format.

    Examples
    --------
    >>> import gpuens, os, tempfile
    >>> model = gpuens.RandomForestRegressor().fit([[0], [1]], [5, 5])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gpuens.save(model, os.path.join(folder, "forest.gpuens"))
    ...     gpuens.load(os.path.join(folder, "forest.gpuens")).predict([[3]])
    array([5.])
    """
    if not isinstance(path, str | os.PathLike):
        # An archive is read from its end, and a stream may not be able to seek.
        return _read(io.BytesIO(_binary(path, "read").read()), "The file")
    with open(path, "rb") as file:
        return _read(file, str(path))


def _read(file: BinaryIO, name: str) -> Any:
    try:
        with zipfile.ZipFile(file) as archive:
            if damaged := archive.testzip():
                raise ValueError(f"the checksum of {damaged} is wrong")
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] != "gpuens" or manifest["version"] < 1:
                raise ValueError("it names another format")
            if manifest["version"] <= VERSION:
                return _read_model(archive, manifest["model"], manifest["version"])
    except _SYMPTOMS as error:
        raise ValueError(
            f"{name} is damaged, or is not a file from gpuens.save: {error}"
        ) from error
    raise ValueError(
        f"{name} has format {manifest['version']}, from gpuens {manifest.get('written_by')}. "
        f"This release reads formats up to {VERSION}: upgrade gpuens."
    )


def _read_model(archive: zipfile.ZipFile, encoded: Any, version: int) -> Any:
    def read_array(number: int) -> np.ndarray:
        with archive.open(f"{number}.npy") as entry:
            return np.lib.format.read_array(entry, allow_pickle=False)

    document = Decoder(read_array).decode(encoded)
    for earlier in range(version, VERSION):
        document = MIGRATIONS[earlier](document, parameter_names)
    model = build(document)
    check_is_fitted(model)
    return model
