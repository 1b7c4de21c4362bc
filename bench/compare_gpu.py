"""Times Weft beside JAX or PyTorch on a GPU, at one precision, and checks that their outputs agree.

The GPU bundle runs this. A peer takes seconds to start, so each side runs all the workloads in one
process. The exit status is 1 if a side fails or the outputs differ.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from limits import BYTES, FLOPS, Machine
from sizes import LARGE
from tables import milliseconds
from verdicts import F32_BOUND, ComparisonError, output_error

PEERS = {"jax": "JAX", "torch": "PyTorch"}
# TF32 keeps 11 bits of each operand, and the sides round different products.
TOLERANCES = {"f32": F32_BOUND, "tf32": 3e-2}

Records = dict[str, dict[str, Any]]


def run(command: list[str], save: Path, options: argparse.Namespace) -> Records:
    """Gives the times by workload, of as many as the side has finished."""
    save.mkdir()
    flags = ["--save", str(save), "--seconds", "0.25", "--precision", options.precision]
    result = subprocess.run([*command, *flags, *options.names], stdout=subprocess.PIPE, text=True)
    return {record["name"]: record for record in map(json.loads, result.stdout.splitlines())}


def card_limits(sides: list[Records]) -> Machine | None:
    """The best rates that either side reaches in one pass over memory and in one large product."""
    memory, product = (
        [side[name]["median_s"] for side in sides if name in side]
        for name in ("card_memory", "card_product")
    )
    if not memory or not product:
        return None
    return Machine(FLOPS["card_product"] / min(product), BYTES["card_memory"] / min(memory))


def agreement(error: float) -> str:
    return f"agree to {error:.0e}" if error else "equal"


def print_row(name: str, cells: list[str], last: str = "") -> None:
    print(f"{name:<29}{''.join(f'{cell:>11}' for cell in cells)}  {last}".rstrip(), flush=True)


def time_cells(peer_s: float, weft_s: float) -> list[str]:
    return [milliseconds(peer_s), milliseconds(weft_s), f"{peer_s / weft_s:.2f}x"]


def print_heading(peer: str, precision: str, card: Machine | None) -> None:
    print(f"Both sides multiply in {precision}. A ratio is {peer}'s time over Weft's.")
    if card:
        print(
            f"This card: products at {card.flops_per_s / 1e12:.0f} TFLOP/s, "
            f"memory at {card.bytes_per_s / 1e9:.0f} GB/s."
        )
    columns = [f"{peer} ms", "Weft ms", "ratio", "its first", "Weft first", "ratio", "of limit"]
    print_row("workload", columns, "outputs")


def compare(options: argparse.Namespace, scratch: Path) -> bool:
    """Tells whether all workloads ran and agree."""
    ref, out = scratch / "peer", scratch / "weft"
    script = Path(__file__).with_name(f"{options.peer}_bench.py")
    peer = run([sys.executable, "-B", str(script)], ref, options)
    weft = run([options.weft_program], out, options)
    card = card_limits([peer, weft])
    print_heading(PEERS[options.peer], options.precision, card)
    ratios, all_agree = [], True
    for name in options.names:
        if name not in peer or name not in weft:
            print_row(name, [], f"FAILED: {'its peer' if name in weft else 'Weft'} did not run it")
            all_agree = False
            continue
        try:
            verdict = agreement(output_error(out, ref, name, TOLERANCES[options.precision]))
        except ComparisonError as failure:
            verdict, all_agree = f"FAILED: {failure}", False
        theirs, ours = peer[name], weft[name]
        cells = time_cells(theirs["median_s"], ours["median_s"])
        cells += time_cells(theirs["first_s"], ours["first_s"])
        least = card.least_time(name) if card and name in LARGE else 0
        print_row(name, [*cells, f"{ours['median_s'] / least:.2f}x" if least else ""], verdict)
        if not name.startswith("card_"):
            ratios.append(theirs["median_s"] / ours["median_s"])
    if len(ratios) > 1:
        print_row("geometric mean", ["", "", f"{statistics.geometric_mean(ratios):.2f}x"])
    return all_agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weft_program")
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("precision", choices=TOLERANCES)
    parser.add_argument("names", nargs="+", metavar="NAME")
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if compare(parser.parse_args(), Path(scratch)) else 1


if __name__ == "__main__":
    sys.exit(main())
