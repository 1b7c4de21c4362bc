"""Draws the ratios in docs/performance.md as the README's chart.

python3 bench/chart.py < docs/performance.md > docs/speed.svg
"""

import math
import re
import sys

# A row of the first table: the workload, two times, and the ratio.
ROW = re.compile(r"^\| `(\w+)` \| [\d.]+ \| [\d.]+ \| ([\d.]+)x \|", re.MULTILINE)
ROW_HEIGHT, TOP, WIDTH = 20, 34, 720
X_OF_TIE, DECADE_WIDTH = 210, 170


def x_of(ratio: float) -> float:
    return round(X_OF_TIE + DECADE_WIDTH * math.log10(ratio), 1)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{words}</text>'


def bar(row: int, name: str, ratio: float) -> str:
    y = TOP + row * ROW_HEIGHT
    left, right = sorted((X_OF_TIE, x_of(ratio)))
    colour = "#2b7bba" if ratio >= 1 else "#c8553d"
    label = f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.2g}x"
    return (
        text(X_OF_TIE - 30, y + 12, name, "end")
        + f'<rect x="{left}" y="{y}" width="{right - left:.1f}" height="15" fill="{colour}"/>'
        + text(right + 5, y + 12, label)
    )


def main() -> None:
    ratios = {name: float(ratio) for name, ratio in reversed(ROW.findall(sys.stdin.read()))}
    if not ratios:
        sys.exit("chart.py: standard input has no table of workloads")
    bottom = TOP + len(ratios) * ROW_HEIGHT
    size = f'width="{WIDTH}" height="{bottom + 24}"'
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    print(f'<rect {size} fill="white"/>')
    print(text(X_OF_TIE, 20, "JAX's time divided by Weft's, on a logarithmic scale"))
    for tick in (1, 10, 100):
        print(f'<path d="M{x_of(tick)} {TOP - 4}V{bottom}" stroke="#ccc"/>')
        print(text(x_of(tick), bottom + 14, f"{tick}x", "middle"))
    for row, name in enumerate(sorted(ratios, key=lambda name: -ratios[name])):
        print(bar(row, name, ratios[name]))
    print("</svg>")


if __name__ == "__main__":
    main()
