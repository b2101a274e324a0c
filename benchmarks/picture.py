"""Draw the README's picture from the tables in docs/benchmarks.md: `python -m benchmarks.picture`."""

import io
from itertools import takewhile

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.__main__ import PAGE

STYLES = {
    "anchorboosting": {"marker": "x", "color": "#999999"},
    "CatBoost's defaults": {"marker": "s", "color": "#e69f00"},
    "causalshift": {"marker": "o", "color": "#0072b2"},
    "causalshift, adapted with 10 labels": {"marker": "o", "color": "#0072b2", "facecolors": "white"},
}


def published(key: str) -> pd.DataFrame:
    after = PAGE.read_text("utf-8").partition(f"<!-- {key} -->\n")[2].splitlines()
    lines = [line[2:-2].replace(" | ", "|") for line in takewhile(lambda line: line.startswith("|"), after)]
    return pd.read_csv(io.StringIO("\n".join(lines)), sep="|", skiprows=[1], index_col=0)


def main() -> None:
    losses = published("suite.tables").rename(columns={"blend": "causalshift"}).sort_values("causalshift")
    losses["causalshift, adapted with 10 labels"] = losses["causalshift"] * published("adapting.tables")["10 labels"]
    figure = Figure((8, 4.2), layout="constrained")
    ax = figure.subplots()
    ax.axvline(1, color="black", linewidth=0.8, label="LightGBM's defaults")
    for name, style in STYLES.items():
        ax.scatter(losses[name], np.arange(len(losses)), s=32, label=name, zorder=2 + (name == "causalshift"), **style)
    ax.set_yticks(np.arange(len(losses)), losses.index.str.replace("_", " "))
    ax.set_xlabel("Loss in new environments, relative to LightGBM's (lower is better)")
    ax.grid(axis="y", color="#eeeeee")
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, fontsize=8.5, frameon=False)
    figure.savefig(PAGE.parent / "images" / "suite.png", dpi=110)


if __name__ == "__main__":
    main()
