"""How the peers time a workload. main.cc does the same for Weft.

Each prints one JSON line per workload: the first call's time (trace, compile and run) and the
median time of later calls, each call waited for. With --save, DIR/NAME.K.npy holds output leaf K as
float32.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sizes import LARGE

Call = Callable[[], Any]


@dataclass
class Library:
    """What differs between JAX and PyTorch."""

    wait_for: Callable[[Any], object]
    leaves_of: Callable[[Any], list[Any]]
    to_host: Callable[[Any], Any]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--save", type=Path)
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--precision", choices=["f32", "tf32"], default="f32")
    parser.add_argument("names", nargs="*", metavar="NAME")
    return parser.parse_args()


def saved_part(name: str, leaf: Any) -> Any:
    """Of a large workload's output, only about a million evenly spread elements are compared."""
    if name not in LARGE:
        return leaf
    elements = leaf.reshape(-1)
    return elements[:: len(elements) >> 20 | 1]


def report(name: str, call: Call, library: Library, options: argparse.Namespace) -> None:
    def timed() -> tuple[float, Any]:
        start = time.perf_counter()
        result = call()
        library.wait_for(result)
        return time.perf_counter() - start, result

    first, result = timed()
    times: list[float] = []
    deadline = time.perf_counter() + options.seconds
    while len(times) < 7 or time.perf_counter() < deadline:
        times.append(timed()[0])
    if options.save:
        for k, leaf in enumerate(library.leaves_of(result)):
            elements = np.asarray(library.to_host(saved_part(name, leaf)), np.float32)
            np.save(options.save / f"{name}.{k}.npy", elements)
    record = {"name": name, "first_s": first, "median_s": statistics.median(times)}
    print(json.dumps(record), flush=True)
