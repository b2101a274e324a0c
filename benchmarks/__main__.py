"""Run the benchmarks. With --write, the tables that docs/benchmarks.md shows are replaced there."""

import argparse
import re
from importlib import import_module
from pathlib import Path

SUITES = (
    "suite",
    "adapting",
    "diagnosing",
    "blend",
    "shifts",
    "stability",
    "linear",
    "glm",
    "survival",
    "boosting",
    "ipp",
    "iv",
    "icp",
    "engression",
    "neural",
    "div",
    "robustness",
    "scale",
    "files",
    "interfaces",
)
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def markdown(rows: list[dict[str, object]]) -> str:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        return str(value)

    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([cell(row.get(name, "")) for name in names] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"suites ({', '.join(SUITES)}) or suite.table; by default all")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--tiny", action="store_true", help="small inputs, only to show that the code runs")
    mode.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.names or SUITES:
        suite, _, only = name.partition(".")
        module = import_module(f"benchmarks.{suite}")
        for table in [getattr(module, only)] if only else module.TABLES:
            key, text = f"{suite}.{table.__name__}", markdown(list(table(arguments.tiny)))
            print(f"{key}\n{text}\n", flush=True)
            before, marker, after = PAGE.read_text("utf-8").partition(f"<!-- {key} -->\n")
            if arguments.write and marker:
                PAGE.write_text(before + marker + text + "\n" + re.sub(r"\A(\|.*\n)*", "", after), "utf-8")


if __name__ == "__main__":
    main()
