"""The examples in the manual run and print what it shows, and its links lead somewhere.

With REWRITE_DOCS=1, the pages' printed output and pictures are first replaced by what the examples give.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"```python\n(?P<code>[^`]*)```(?:\n\n```text\n(?P<shown>.*?)```)?", re.DOTALL)
NUMBER = re.compile(r"(?<![\w.])[-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?%?")
REWRITE = bool(os.environ.get("REWRITE_DOCS"))


def words_and_numbers(text):
    numbers = [float(each.replace(",", "").replace("%", "e-2")) for each in NUMBER.findall(text)]
    return NUMBER.sub("#", text).split(), numbers


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch, request, capsys):
    text, namespace = page.read_text("utf-8"), {}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")

    def run(example):
        code, shown = example["code"], example["shown"]
        if "datasets.fetch_" in code:
            request.getfixturevalue("data_folder")
        for word, module in (("Engression", "jax"), ("DIV", "jax"), ("dask", "dask")):
            if word in code:
                pytest.importorskip(module)
        exec(code, namespace)
        printed = re.sub(r" +\n", "\n", capsys.readouterr().out)
        if shown is None:
            return example[0]
        if not REWRITE:  # The words must be the same. The numbers may move as they do with another seed.
            words, numbers = words_and_numbers(printed)
            assert words_and_numbers(shown) == (words, pytest.approx(numbers, rel=0.15, abs=0.03)), printed
        return f"```python\n{code}```\n\n```text\n{printed}```"

    rewritten = EXAMPLE.sub(run, text)
    assert len(EXAMPLE.findall(text)) == text.count("```python")
    for picture in tmp_path.glob("*.png"):
        assert f"](images/{picture.name})" in text
        if REWRITE:
            shutil.copy(picture, page.parent / "images")
    if REWRITE:
        page.write_text(rewritten, "utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()


def test_readme_commands(cli, frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame.to_csv("train.csv", index=False)
    frame.drop(columns=["y", "site"]).to_csv("new.csv", index=False)
    for line in re.findall(r"^causalshift (.* .*\.csv.*)", PAGES[0].read_text("utf-8"), re.MULTILINE):
        cli(*shlex.split(line))
    assert {"report.html", "model", "predictions.csv"} <= {path.name for path in tmp_path.iterdir()}
