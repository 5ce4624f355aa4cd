"""The container: a zip archive of one JSON document and some NumPy arrays."""

import json
import os
import uuid
import zipfile
import zlib
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .values import Decoder, Encoder

#: A change to what is saved needs a new version, a migration in `load`, and new files in the tests.
VERSION = 1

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


def save(model: Any, path: str | os.PathLike) -> None:
    """Write a fitted model to a file that every later release can open.

    The file appears whole or not at all. A model that holds code, such as a loss of your own or a
    member from another library, is refused: pickle that instead.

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
    encoder = Encoder()
    manifest = {
        "format": "gpuens",
        "version": VERSION,
        "written_by": import_module("gpuens").__version__,
        "model": encoder.encode(model),
    }
    target = Path(path).resolve()
    unfinished = target.with_name(f".{uuid.uuid4().hex}.unfinished")
    try:
        with open(unfinished, "xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(_MANIFEST, json.dumps(manifest, allow_nan=False))
                for number, array in enumerate(encoder.arrays):
                    with archive.open(f"{number}.npy", "w", force_zip64=True) as entry:
                        np.save(entry, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            unfinished.chmod(target.stat().st_mode)
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)


def load(path: str | os.PathLike) -> Any:
    """Read a model that `save` wrote. No code in the file is run, and it needs no GPU.

    >>> import gpuens, os, tempfile
    >>> model = gpuens.RandomForestRegressor().fit([[0], [1]], [5, 5])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gpuens.save(model, os.path.join(folder, "forest.gpuens"))
    ...     gpuens.load(os.path.join(folder, "forest.gpuens")).predict([[3]])
    array([5.])
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if damaged := archive.testzip():
                    raise ValueError(f"the checksum of {damaged} is wrong")
                manifest = json.loads(archive.read(_MANIFEST))
                if manifest["format"] != "gpuens" or manifest["version"] < 1:
                    raise ValueError("it names another format")
                if manifest["version"] <= VERSION:
                    return _read_model(archive, manifest["model"])
        except _SYMPTOMS as error:
            raise ValueError(
                f"{path} is damaged, or is not a file from gpuens.save: {error}"
            ) from error
    raise ValueError(
        f"{path} has format {manifest['version']}, from gpuens {manifest.get('written_by')}. "
        f"This release reads formats up to {VERSION}: upgrade gpuens."
    )


def _read_model(archive: zipfile.ZipFile, encoded: Any) -> Any:
    def read_array(number: int) -> np.ndarray:
        with archive.open(f"{number}.npy") as entry:
            return np.lib.format.read_array(entry, allow_pickle=False)

    model = Decoder(read_array).decode(encoded)
    check_is_fitted(model)
    return model
