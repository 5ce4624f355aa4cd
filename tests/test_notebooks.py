from pathlib import Path

import pytest

from .extras import require

ROOT = Path(__file__).parents[1]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_it_runs_and_draws(path, tmp_path, monkeypatch):
    nbclient, nbformat = require("nbclient"), require("nbformat")
    notebook = nbformat.read(path, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "clear its outputs"
    monkeypatch.setenv("GPUENS_SMALL", "1")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=300)
    outputs = [each for cell in notebook.cells for each in cell.get("outputs", [])]
    assert sum("image/png" in each.get("data", {}) for each in outputs) >= 2
    assert not [each for each in outputs if "Warning" in each.get("text", "")]
    # Without the runtime, the notebook has run all but the lines that serve its models.
    if "import onnxruntime" in path.read_text():
        require("onnxruntime")
        assert not [each for each in outputs if "ONNX Runtime" in each.get("text", "")]
