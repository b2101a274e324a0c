import ast
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import causalshift
from causalshift.outcomes.choice import OUTCOMES

LAYERS = "base tables data outcomes numerics validation models stability blend calibration adaptation estimators"
ORDER = [*LAYERS.split(), "diagnosis", "comparison", "report", "datasets", "storage", "cli"]
ROOT = Path(causalshift.__file__).parent


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_point_one_way():
    for path in ROOT.rglob("*.py"):
        package = path.relative_to(ROOT).parts[0].removesuffix(".py")
        for name in imports(path) if not package.startswith("__") else ():
            assert name[0] not in ("jax", "optax"), f"{path} must take JAX from neural.backend"
            if name[0] == "causalshift" and name[1:] not in ([], ["__version__"]):
                assert ORDER.index(name[1]) <= ORDER.index(package), f"{path} imports {name}"


def test_help_loads_nothing_heavy():
    script = "import sys, causalshift.cli as c; c.main(['--help']); assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_every_public_name_is_in_the_reference():
    page = (Path(__file__).parents[1] / "docs" / "reference.md").read_text("utf-8")
    assert [name for name in causalshift.__all__ if not (getattr(causalshift, name) and name in page)] == []


def test_no_package_reaches_into_another():
    """Private attributes are read only from `self`, or within the file that defines them. Nothing asks `hasattr`."""
    for path in ROOT.rglob("*.py"):
        tree = ast.parse(path.read_text("utf-8"))
        defined = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        for node in ast.walk(tree):
            assert getattr(node, "id", None) != "hasattr", f"{path}, line {node.lineno}"
            if isinstance(node, ast.Attribute) and re.fullmatch(r"_[a-z]\w*", node.attr):
                own = ast.unparse(node.value) in ("self", "super()") or node.attr in defined
                assert own or node.attr == "_replace", f"{path}, line {node.lineno}: {node.attr}"
        assert not [name for name in imports(path) if name[0] == "causalshift" and re.match("_[a-z]", name[-1])]


def test_only_the_outcomes_know_which_one_they_are():
    """Elsewhere a comparison with a named outcome would send a new one down another's path."""
    named = {"CONTINUOUS", "COUNTS", "CLASSES", *map(repr, OUTCOMES)}
    found = []
    for path in ROOT.rglob("*.py"):
        if not {"outcomes", "neural"}.isdisjoint(path.relative_to(ROOT).parts):  # a network's columns have own kinds
            continue
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            sides = ast.iter_child_nodes(node) if isinstance(node, ast.Compare | ast.MatchValue) else ()
            parts = [part for side in sides for part in getattr(side, "elts", [side])]
            if any(ast.unparse(part).removesuffix(".name") in named for part in parts):
                found.append(f"{path}, line {node.lineno}")
    assert found == []


@pytest.mark.parametrize("name", causalshift.__all__)
def test_every_public_name_is_documented(name):
    value = getattr(causalshift, name)
    assert value.__doc__
    if inspect.isclass(value):
        for member, attribute in inspect.getmembers(value):
            source = attribute.fget if isinstance(attribute, property) else attribute
            if not member.startswith("_") and getattr(source, "__module__", "").startswith("causalshift"):
                assert source.__doc__, f"{name}.{member}"
    if callable(value) and not (inspect.isclass(value) and issubclass(value, Exception)):
        assert [each for each in inspect.signature(value).parameters if each not in value.__doc__] == []


def test_mypy_knows_what_each_model_has(tmp_path):
    wrong = [
        "cs.DRIG().predict_interval(X)",
        "cs.DRIG().fit(X, X).quantile_effect(1, 0)",
        "cs.Calibrated(cs.DRIG()).path([1])",
        "cs.Engression().fit_moments(X)",
        "cs.compare(X, X).models['DRIG'].magic()",
        "cs.Magic",
    ]
    right = ["cs.IPP().fit(X, X).predict_interval(X)", *(f"cs.{name}" for name in causalshift.__all__)]
    (script := tmp_path / "script.py").write_text("\n".join(["import causalshift as cs; X = [[1.0]]", *wrong, *right]))
    assert (ROOT / "py.typed").exists()
    # Reading the other libraries would take most of the time, and no attribute of a model comes from their types.
    command = [sys.executable, "-m", "mypy", "--no-site-packages", "--ignore-missing-imports", str(script)]
    variables = os.environ | {"MYPYPATH": str(ROOT.parent)}
    printed = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True).stdout
    assert sorted(set(map(int, re.findall(r"script\.py:(\d+): error", printed)))) == [2, 3, 4, 5, 6, 7]
