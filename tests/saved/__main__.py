from pathlib import Path

import numpy as np

import gpuens
from gpuens._storage.files import VERSION

from ..helpers import outputs
from ..models import fit
from . import examples, table

folder = Path(__file__).parent / f"format_{VERSION}"
folder.mkdir()
expected = {}
for name, model in examples().items():
    X, y = table(model)
    fitted = fit(model, X, y)
    gpuens.save(fitted, folder / f"{name}.gpuens")
    expected[name] = outputs(fitted, X)
np.savez_compressed(folder / "outputs.npz", **expected)
