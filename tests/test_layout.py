import ast
import subprocess
import sys
from pathlib import Path

import causalshift

ORDER = ["data", "selection", "linear", "probabilistic", "neural", "robustness", "report", "datasets", "storage", "cli"]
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
