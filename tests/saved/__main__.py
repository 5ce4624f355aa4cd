import gzip
import json
from pathlib import Path

import numpy as np

import gpuens
from gpuens._storage.files import VERSION

from ..helpers import outputs
from ..models import fit
from . import examples, shap_values_of, table
from .rare import rare_models, report

folder = Path(__file__).parent / f"format_{VERSION}"
folder.mkdir()
expected = {}
for name, model in examples().items():
    X, y = table(model)
    fitted = fit(model, X, y)
    gpuens.save(fitted, folder / f"{name}.gpuens")
    expected[name] = outputs(fitted, X)
np.savez_compressed(folder / "outputs.npz", **expected)

(folder / "rare").mkdir()
X, y = table(gpuens.RandomForestRegressor())
reports = {}
for name, (model, own) in rare_models(X, y, table(gpuens.RandomForestClassifier())[1]).items():
    gpuens.save(model, folder / "rare" / f"{name}.gpuens")
    reports[name] = report(model, own)
(folder / "rare" / "reports.json.gz").write_bytes(gzip.compress(json.dumps(reports).encode()))
np.savez_compressed(folder / "shap.npz", **shap_values_of(folder))
