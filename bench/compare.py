"""Times Weft and JAX side by side, and checks that their outputs agree.

`./dev bench [--rounds N] [NAME ...]` runs this. Each measurement is a process of its own, and the
sides take turns, so that a change in the machine's load falls on both. The exit status is 1 if
a side fails or the outputs differ. The workload `mcmc` is against NumPyro, in a table of its own.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import compare_mcmc
import jax_bench
from limits import Machine
from verdicts import ComparisonError, agreement, output_error, print_row, time_cells

NAMES = [*jax_bench.WORKLOADS, "mcmc"]
COLUMNS = ["JAX ms", "Weft ms", "ratio", "JAX first", "Weft first", "ratio"]
COLUMNS += ["JAX MB", "Weft MB", "of limit"]

# A child's peak starts at its parent's size, so a small process stands between.
PRINT_PEAK_MEMORY = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


@dataclass
class Timing:
    median_s: float
    first_s: float
    peak_mb: float


def run(side: str, command: list[str], name: str, save: Path) -> Timing:
    save.mkdir(exist_ok=True)
    measured = [sys.executable, "-S", "-c", PRINT_PEAK_MEMORY, *command, "--save", str(save), name]
    result = subprocess.run(measured, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        raise ComparisonError(f"{side} ended with status {result.returncode}")
    record, peak_kb = map(json.loads, result.stdout.splitlines())
    return Timing(record["median_s"], record["first_s"], peak_kb / 1024)


def median_of(timings: list[Timing]) -> Timing:
    return Timing(
        statistics.median(timing.median_s for timing in timings),
        statistics.median(timing.first_s for timing in timings),
        statistics.median(timing.peak_mb for timing in timings),
    )


def compare(weft_program: str, name: str, rounds: int) -> tuple[Timing, Timing, float]:
    """Gives JAX's times, Weft's times and the largest error of an output."""
    jax, weft, errors = [], [], []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as scratch:
            ref, out = Path(scratch, "jax"), Path(scratch, "weft")
            jax.append(run("JAX", [sys.executable, jax_bench.__file__], name, ref))
            weft.append(run("Weft", [weft_program], name, out))
            errors.append(output_error(out, ref, name))
    return median_of(jax), median_of(weft), max(errors)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", usage="%(prog)s [--rounds N] [NAME ...]")
    parser.add_argument("weft_program", help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="turns for each side")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    options = parser.parse_intermixed_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    for name in options.names:
        if name not in NAMES:
            parser.error(f"no workload '{name}'; there are: {', '.join(NAMES)}")
    return options


def print_workloads(weft_program: str, names: list[str], rounds: int) -> bool:
    """Tells whether all of them ran and agree."""
    machine = Machine.measure()
    print(
        f"This machine's CPU: sgemm at {machine.flops_per_s / 1e9:.0f} GFLOP/s, "
        f"memory at {machine.bytes_per_s / 1e9:.1f} GB/s."
    )
    print("Milliseconds for the median call and the first call. A ratio is JAX's over Weft's.")
    print("Then peak resident memory, and Weft's time over the least that those rates allow.")
    print_row("workload", COLUMNS, "outputs")
    ratios = []
    for name in names:
        try:
            jax, weft, error = compare(weft_program, name, rounds)
        except ComparisonError as failure:
            print_row(name, [""] * len(COLUMNS), f"FAILED: {failure}")
            continue
        ratios.append((jax.median_s / weft.median_s, jax.first_s / weft.first_s))
        cells = time_cells(jax.median_s, weft.median_s) + time_cells(jax.first_s, weft.first_s)
        least = machine.least_time(name)
        cells += [f"{jax.peak_mb:.0f}", f"{weft.peak_mb:.0f}"]
        cells.append(f"{weft.median_s / least:.2f}x" if least else "")
        print_row(name, cells, agreement(error))
    if len(ratios) > 1:
        median, first = (f"{statistics.geometric_mean(column):.2f}x" for column in zip(*ratios))
        print_row("geometric mean", ["", "", median, "", "", first])
    return len(ratios) == len(names)


def print_mcmc(weft_program: str, rounds: int) -> bool:
    """Tells whether all chain methods ran and agree."""
    print("NUTS on a logistic regression: 2 chains of 1,000 + 1,000, compilation included.")
    print("Seconds, the least n_eff, and n_eff per second. A ratio is Weft's over NumPyro's.")
    print_row("chain method", compare_mcmc.COLUMNS, "moments")
    all_agree = True
    for method in compare_mcmc.METHODS:
        try:
            cells, distance = compare_mcmc.compare(weft_program, method, rounds)
            agree = distance <= compare_mcmc.TOLERANCE
            verdict = f"{'agree to' if agree else 'FAILED: differ by'} {distance:.1f} errors"
        except subprocess.CalledProcessError as failure:
            cells, agree, verdict = [""] * len(compare_mcmc.COLUMNS), False, f"FAILED: {failure}"
        print_row(method, cells, verdict)
        all_agree &= agree
    return all_agree


def main() -> int:
    options = parse_arguments()
    names = options.names or NAMES
    passed = True
    if workloads := [name for name in names if name != "mcmc"]:
        passed &= print_workloads(options.weft_program, workloads, options.rounds)
    if "mcmc" in names:
        passed &= print_mcmc(str(Path(options.weft_program).with_name("mcmc")), options.rounds)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
