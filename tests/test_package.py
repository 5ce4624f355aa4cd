import ast
import doctest
import importlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gpuens
from gpuens.__main__ import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_importing_loads_no_compiler():
    code = "import sys, gpuens; assert not {'cupy', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_fit_needs_no_cupy():
    code = (
        "import sys; sys.modules['cupy'] = None; import gpuens, numpy as np;"
        "X = np.arange(2000)[:, None]; y = X[:, 0] > 99;"
        "assert gpuens.RandomForestClassifier().fit(X, y).score(X, y) == 1"
    )
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True)


def test_only_the_backend_imports_a_compiler():
    for path in Path(gpuens.__file__).parent.rglob("*.py"):
        if path.parent.name != "backend":
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    assert not re.search("cupy|numba", ast.unparse(node)), path


@pytest.mark.parametrize("name", gpuens.__all__)
def test_each_public_name_has_an_example(name):
    public = getattr(gpuens, name)
    for each in [getattr(public, inner) for inner in getattr(public, "__all__", [])] or [public]:
        assert ">>>" in each.__doc__


@pytest.mark.parametrize(
    "name", [each.name for each in pkgutil.iter_modules(gpuens.__path__) if each.name[0] != "_"]
)
def test_the_examples_in_docstrings(name):
    assert doctest.testmod(importlib.import_module(f"gpuens.{name}")).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_and_links_in_the_docs(page, tmp_path, monkeypatch):
    text = page.read_text()
    for target in re.findall(r"\]\(([\w./]+)[#)]", text):
        assert (page.parent / target).exists(), target
    # From a file, since the translator reads a kernel's source.
    (tmp_path / "example.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", text, re.S)))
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
