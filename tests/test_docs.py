"""The examples in the manual run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch, request):
    text, namespace = page.read_text("utf-8"), {}
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        if "fetch_rpe1" in example:
            request.getfixturevalue("data_folder")
        for word, module in (("Engression", "jax"), ("DIV", "jax"), ("dask", "dask")):
            if word in example:
                pytest.importorskip(module)
        exec(example, namespace)


def test_readme_commands(cli, frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame.to_csv("train.csv", index=False)
    frame.drop(columns=["y", "site"]).to_csv("new.csv", index=False)
    for line in re.findall(r"^causalshift (.* .*\.csv.*)", PAGES[0].read_text("utf-8"), re.MULTILINE):
        cli(*shlex.split(line))
    assert {"report.html", "model", "predictions.csv"} <= {path.name for path in tmp_path.iterdir()}
