"""The Markdown tables of docs/performance.md, made from the rows that compare.py measures."""

import statistics
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

# A workload's `name`, and its `failure` or the figures of its `sides`.
Row = dict[str, Any]

SIDES = {"weft": "Weft", "jax": "JAX", "torch": "PyTorch", "onnx": "onnxruntime", "native": "C++"}


def milliseconds(seconds: float) -> str:
    return np.format_float_positional(1e3 * seconds, 3, fractional=False, trim="-")


def ratio(row: Row, peer: str, key: str = "median_s") -> float:
    return float(row["sides"][peer][key] / row["sides"]["weft"][key])


def best_peer(row: Row) -> str:
    peers: list[str] = [side for side in row["sides"] if side != "weft"]
    return min(peers, key=lambda peer: ratio(row, peer))


def best_ratio(row: Row) -> float:
    return ratio(row, best_peer(row))


def mean(ratios: Iterable[float]) -> str:
    return f"{statistics.geometric_mean(ratios):.2f}x"


def line(cells: Iterable[str]) -> str:
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells)


def heading(columns: list[str]) -> str:
    return line(columns) + "\n|---|" + "--:|" * (len(columns) - 1)


def paragraph(text: str) -> str:
    return textwrap.fill(text, 110)


def field_cells(row: Row) -> list[str]:
    sides, best = row["sides"], best_peer(row)
    cells = [milliseconds(sides[side]["median_s"]) if side in sides else "" for side in SIDES]
    cells += [SIDES[best], f"{ratio(row, best):.2f}x", f"{ratio(row, 'jax'):.2f}x"]
    cells += [f"{sides[side]['peak_mb']:.0f}" for side in ("weft", best)]
    return cells + [milliseconds(sides[side]["first_s"]) for side in ("weft", "jax")]


def field_means(title: str, rows: list[Row]) -> str:
    against_jax = [mean(ratio(row, "jax", key) for row in rows) for key in ("median_s", "first_s")]
    return line([title, mean(map(best_ratio, rows)), *against_jax])


def field_summary(rows: list[Row]) -> str:
    lines = [
        heading(["Geometric mean of", "Over the best peer", "Over JAX", "First call, over JAX"])
    ]
    lines.append(field_means(f"All {len(rows)}", rows))
    behind = [row for row in sorted(rows, key=best_ratio) if best_ratio(row) < 1]
    names = ", ".join(f"`{row['name']}` ({best_ratio(row):.2f}x)" for row in behind)
    verdict = f"Weft is behind on {len(behind)}: {names}." if behind else "Weft is never behind."
    return "\n".join([*lines, "", paragraph(verdict)])


def cells_beside_jax(row: Row) -> list[str]:
    pair = row["sides"]["jax"], row["sides"]["weft"]
    cells = [milliseconds(side["median_s"]) for side in pair] + [f"{ratio(row, 'jax'):.2f}x"]
    cells += [milliseconds(side["first_s"]) for side in pair]
    return cells + [f"{side['peak_mb']:.0f}" for side in pair]


def basics_cells(row: Row) -> list[str]:
    seconds = row["sides"]["weft"]["median_s"]
    return [*cells_beside_jax(row), f"{seconds / row['least_s']:.2f}x" if row["least_s"] else ""]


def basics_summary(rows: list[Row]) -> str:
    calls, firsts = (mean(ratio(r, "jax", key) for r in rows) for key in ("median_s", "first_s"))
    return f"The geometric mean of the ratios is {calls}, and that of the first calls {firsts}."


def sharding_cells(row: Row) -> list[str]:
    cells = [milliseconds(row["sides"][side]["median_s"]) for side in ("weft", "pmap", "jax")]
    return [*cells, f"{1 / ratio(row, 'pmap'):.2f}x", f"{ratio(row, 'jax'):.2f}x"]


def mcmc_cells(row: Row) -> list[str]:
    numpyro, weft = pair = row["sides"]["numpyro"], row["sides"]["weft"]
    cells = [f"{side['seconds']:.2f}" for side in pair]
    cells += [f"{side['n_eff_per_s']:.0f}" for side in pair]
    return cells + [
        f"{weft[key] / numpyro[key]:.2f}x" for key in ("n_eff_per_s", "n_eff_per_cpu_s")
    ]


@dataclass
class Table:
    columns: list[str]
    cells: Callable[[Row], list[str]]
    summary: Callable[[list[Row]], str] | None = None

    def show(self, rows: Iterable[Row]) -> None:
        """Prints each row as soon as it comes."""
        print(heading(self.columns), flush=True)
        timed = []
        for row in rows:
            if "failure" in row:
                cells = [f"FAILED: {row['failure']}"]
            else:
                cells = self.cells(row)
                timed.append(row)
            print(line([f"`{row['name']}`", *cells]), flush=True)
        print(f"\n{self.summary(timed)}\n" if self.summary and len(timed) > 1 else "", flush=True)


FIELD = Table(
    [
        "Workload",
        *(f"{side}, ms" for side in SIDES.values()),
        *("Best peer", "Over the best peer", "Over JAX", "Weft, MB", "Best peer, MB"),
        *("Weft's first call, ms", "JAX's first call, ms"),
    ],
    field_cells,
    field_summary,
)
PAIR_COLUMNS = [
    *("Workload", "JAX, ms", "Weft, ms", "Ratio"),
    *("JAX's first call, ms", "Weft's first call, ms", "JAX, MB", "Weft, MB"),
]
BASICS = Table([*PAIR_COLUMNS, "Over the limit"], basics_cells, basics_summary)
SOLVERS = Table(PAIR_COLUMNS, cells_beside_jax)
SHARDING = Table(
    [
        *("Workload", "Automatic, ms", "`pmap`, ms", "JAX, automatic, ms"),
        *("Time over `pmap`'s", "Speed over JAX"),
    ],
    sharding_cells,
)
SPARSE = Table(BASICS.columns[:-1], cells_beside_jax)
MCMC = Table(
    [
        *("Chain method", "NumPyro, s", "Weft, s", "NumPyro, n_eff/s", "Weft, n_eff/s"),
        *("Ratio", "Ratio per CPU second"),
    ],
    mcmc_cells,
)
