"""How a side of the benchmarks times its workloads. measure.h is its twin in C++.

A side is a program. For each workload that is named, it makes the inputs, calls the workload, and
prints a line of JSON with the `name` and two times. Each call is waited for.

    first_s    The first call, which traces and compiles.
    median_s   The median of the later calls: at least 5, and at least --seconds of them.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sizes import LARGE

LEAST_CALLS = 5

# A call waits for its results, and gives their leaves.
Call = Callable[[], Sequence[Any]]
ToNumpy = Callable[[Any], Any]


def parse_arguments(names: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--list", action="store_true", help="prints the workloads, and runs none")
    parser.add_argument("--save", type=Path, metavar="DIR", help="output K goes to DIR/NAME.K.npy")
    parser.add_argument("--seconds", type=float, default=0.4)
    parser.add_argument("--precision", choices=["f32", "tf32"], default="f32")
    parser.add_argument("--wait", action="store_true", help="prints a line, and waits to read one")
    parser.add_argument("names", nargs="*", metavar="NAME")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in names]:
        parser.error(f"no workload '{unknown[0]}'; there are: {', '.join(names)}")
    return options


def saved_part(name: str, leaf: Any) -> Any:
    """Of a large workload's output, only about a million evenly spread elements are compared."""
    if name not in LARGE:
        return leaf
    elements = leaf.reshape(-1)
    return elements[:: len(elements) >> 20 | 1]


def save(name: str, leaves: Sequence[Any], folder: Path, to_numpy: ToNumpy) -> None:
    """Doubles and integers keep their dtype, and all else becomes float32."""
    folder.mkdir(parents=True, exist_ok=True)
    for k, leaf in enumerate(leaves):
        elements = to_numpy(saved_part(name, leaf))
        if elements.dtype != np.float64 and elements.dtype.kind not in "iu":
            elements = np.asarray(elements, np.float32)
        np.save(folder / f"{name}.{k}.npy", elements)


def measure(name: str, call: Call, options: argparse.Namespace, to_numpy: ToNumpy) -> None:
    def timed(folder: Path | None = None) -> float:
        start = time.perf_counter()
        leaves = call()
        seconds = time.perf_counter() - start
        if folder:
            save(name, leaves, folder, to_numpy)
        return seconds

    first, total = timed(options.save), 0.0
    times: list[float] = []
    while len(times) < LEAST_CALLS or total < options.seconds:
        times.append(timed())
        total += times[-1]
    record = {"name": name, "first_s": first, "median_s": statistics.median(times)}
    print(json.dumps(record), flush=True)


def main(
    workloads: Mapping[str, Callable[[], Call]],
    to_numpy: ToNumpy = np.asarray,
    set_precision: Callable[[str], None] = lambda _: None,
) -> None:
    options = parse_arguments(list(workloads))
    if options.wait:
        print(flush=True)
        if not sys.stdin.readline():
            return
    set_precision(options.precision)
    for name in options.names or [name for name in workloads if name not in LARGE] or workloads:
        if options.list:
            print(json.dumps({"name": name}))
        else:
            measure(name, workloads[name](), options, to_numpy)
