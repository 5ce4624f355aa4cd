import doctest
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gpuens
from gpuens.__main__ import main

from .extras import require

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PACKAGE = Path(gpuens.__file__).parent
SOURCES = sorted(PACKAGE.rglob("*.py"))
WITH_EXAMPLES = [path for path in SOURCES if ">>>" in path.read_text()]


def module_name(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def require_what_it_imports(code):
    if re.search(r"(import|from) onnxruntime", code):
        require("onnxruntime")


def test_importing_loads_no_compiler():
    code = "import sys, gpuens; assert not {'cupy', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)


def test_a_fit_needs_no_cupy():
    code = (
        "import sys; sys.modules['cupy'] = None; import gpuens, numpy as np;"
        "X = np.arange(2000)[:, None]; y = X[:, 0] > 99;"
        "assert gpuens.RandomForestClassifier().fit(X, y).score(X, y) == 1"
    )
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True, timeout=300)


@pytest.mark.parametrize("name", gpuens.__all__)
def test_each_public_name_has_an_example(name):
    public = getattr(gpuens, name)
    for each in [getattr(public, inner) for inner in getattr(public, "__all__", [])] or [public]:
        assert ">>>" in each.__doc__


def test_examples_are_found_in_private_modules_and_subpackages():
    names = set(map(module_name, WITH_EXAMPLES))
    assert {"gpuens._estimators.tree", "gpuens.export", "gpuens.dask._fitting"} <= names
    assert len(names) >= 20


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # Dask's sockets
@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=module_name)
def test_the_examples_in_docstrings(path, tmp_path, monkeypatch):
    source = path.read_text()
    require_what_it_imports(source)
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(importlib.import_module(module_name(path)))
    assert results.failed == 0
    assert results.attempted == len(re.findall(r"^ *>>> ", source, re.M))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_in_the_docs(page):
    for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_the_examples_in_the_docs(page, tmp_path, monkeypatch):
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
    assert code
    require_what_it_imports(code)
    # From a file, since the translator reads a kernel's source.
    (tmp_path / "example.py").write_text(code)
    monkeypatch.chdir(tmp_path)
    spec = importlib.util.spec_from_file_location("example", tmp_path / "example.py")
    spec.loader.exec_module(importlib.util.module_from_spec(spec))


def test_the_demonstration(capsys):
    main(["--rows", "200", "--device", "cpu"])
    header, *_ = lines = capsys.readouterr().out.splitlines()
    assert "on cpu" in header
    for name in ("RandomForestClassifier", "ExtraTreesRegressor"):
        (line,) = (each for each in lines if each.startswith(name))
        ours, theirs = map(float, re.findall(r" s +(\S+)", line))
        assert ours == pytest.approx(theirs, abs=0.15)
