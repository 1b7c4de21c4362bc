"""Draws the field's table in docs/performance.md as the README's chart.

python3 bench/chart.py < docs/performance.md > docs/speed.svg
"""

import math
import re
import sys
from dataclasses import dataclass

# The workload, five times, the best peer, and the ratio to it.
ROW = re.compile(r"^\| `(\w+)` \|(?:[ \d.]+\|){5} ([A-Za-z+]+) \| ([\d.]+)x \|", re.MULTILINE)
WIDTH, TOP, ROW_HEIGHT, BAR_HEIGHT = 720, 64, 16, 11
# The right ends of the names, the span of the bars, and the left ends of the peers.
X_OF_NAMES, X_OF_LEAST, X_OF_MOST, X_OF_PEERS = 170, 220, 580, 632
TICKS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)
# The chart has its own background, so that it can be read on any page.
STYLE = """<style>
text { font: 12px sans-serif; fill: #1f2328 }
.page { fill: #ffffff } .stripe { fill: #f3f5f7 } .note { fill: #59636e }
.ahead { fill: #2b7bba } .behind { fill: #c2410c }
.tick { stroke: #d1d9e0 } .tie { stroke: #59636e }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .page { fill: #0d1117 } .stripe { fill: #171d26 } .note { fill: #9198a1 }
  .ahead { fill: #58a6ff } .behind { fill: #ff8a5c }
  .tick { stroke: #3d444d } .tie { stroke: #9198a1 }
}
</style>"""


@dataclass
class Row:
    name: str
    peer: str
    ratio: float


@dataclass
class Scale:
    least: float
    most: float

    def x_of(self, ratio: float) -> float:
        share = math.log(max(ratio, self.least) / self.least) / math.log(self.most / self.least)
        return round(X_OF_LEAST + share * (X_OF_MOST - X_OF_LEAST), 1)


def text(x: float, y: float, words: str, anchor: str = "start", kind: str = "") -> str:
    style = f' class="{kind}"' if kind else ""
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}"{style}>{words}</text>'


def rectangle(x: float, y: float, width: float, height: float, kind: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{height}" class="{kind}"/>'


def axis(scale: Scale, bottom: int) -> list[str]:
    parts = []
    for tick in TICKS:
        if scale.least <= tick <= scale.most:
            x, kind = scale.x_of(tick), "tie" if tick == 1 else "tick"
            parts.append(f'<path d="M{x} {TOP - 3}V{bottom + 3}" class="{kind}"/>')
            parts += [text(x, y, f"{tick}x", "middle", "note") for y in (TOP - 8, bottom + 17)]
    return parts


def bar(scale: Scale, y: int, row: Row) -> list[str]:
    left, right = sorted((scale.x_of(1), scale.x_of(row.ratio)))
    label, baseline = f"{row.ratio:.{2 if row.ratio < 10 else 1}f}x", y + 12
    loses = row.ratio < 1
    kind = "behind" if loses else ""
    return [
        text(X_OF_NAMES, baseline, row.name, "end", kind),
        rectangle(left, y + 2.5, right - left, BAR_HEIGHT, kind or "ahead"),
        text(left - 4 if loses else right + 4, baseline, label, "end" if loses else "start", kind),
        text(X_OF_PEERS, baseline, row.peer, kind="note"),
    ]


def chart(rows: list[Row]) -> list[str]:
    ratios = [row.ratio for row in rows]
    scale = Scale(max(min(*ratios, 0.5), TICKS[0]), max(*ratios, 2))
    bottom = TOP + len(rows) * ROW_HEIGHT
    tops, height = range(TOP, bottom, ROW_HEIGHT), bottom + 28
    title = "The best peer's time divided by Weft's, on a logarithmic scale"
    count = f"Weft is behind on {sum(ratio < 1 for ratio in ratios)} of {len(rows)} workloads"
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    return [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size}>',
        STYLE,
        rectangle(0, 0, WIDTH, height, "page"),
        text(WIDTH / 2, 18, title, "middle"),
        text(WIDTH / 2, 35, count, "middle", "behind" if min(ratios) < 1 else "note"),
        text(X_OF_PEERS, TOP - 8, "Best peer"),
        *(rectangle(0, y, WIDTH, ROW_HEIGHT, "stripe") for y in tops[::2]),
        *axis(scale, bottom),
        *(part for y, row in zip(tops, rows) for part in bar(scale, y, row)),
        "</svg>",
    ]


def main() -> None:
    rows = [Row(name, peer, float(ratio)) for name, peer, ratio in ROW.findall(sys.stdin.read())]
    if not rows:
        sys.exit("chart.py: standard input has no table of the field")
    print(*chart(sorted(rows, key=lambda row: -row.ratio)), sep="\n")


if __name__ == "__main__":
    main()
