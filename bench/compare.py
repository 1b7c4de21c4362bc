"""Times Weft beside its peers, checks that their outputs agree, and prints tables in Markdown.

`./dev bench` runs this. Each measurement is a process of its own, and the sides take turns, so that
a change in the machine's load falls on all. The exit status is 1 if a side fails or outputs differ.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import tables
from limits import Machine
from sides import Programs, Workload, measure
from tables import Row
from verdicts import ComparisonError

FIELD_SUITES = ["science", "gradbench", "models"]
SUITES = ["field", *FIELD_SUITES, "basics", "sharding", "solvers", "sparse", "mcmc"]


@dataclass
class Comparison:
    programs: Programs
    rounds: int
    json_file: Path | None
    rows: list[Row] = field(default_factory=list)

    def write_json(self) -> None:
        if self.json_file:
            self.json_file.write_text(json.dumps(self.rows, indent=1) + "\n")

    def add_row(self, row: Row, measure_sides: Callable[[], object]) -> Row:
        try:
            row["sides"] = measure_sides()
        except (ComparisonError, subprocess.CalledProcessError) as failure:
            row["failure"] = str(failure)
        self.rows.append(row)
        self.write_json()
        return row

    def add_workload(self, workload: Workload, **more: float) -> Row:
        return self.add_row(
            {"suite": workload.suite, "name": workload.name, **more},
            lambda: measure(workload.name, self.programs.sides_of(workload), self.rounds),
        )

    def show_field(self, workloads: list[Workload]) -> None:
        print("## The field\n")
        tables.FIELD.show(map(self.add_workload, workloads))

    def show_basics(self, workloads: list[Workload]) -> None:
        machine = Machine.measure()
        print("## The basics\n")
        print(
            f"The machine ran `sgemm` at {machine.flops_per_s / 1e9:.0f} GFLOP/s, "
            f"and memory at {machine.bytes_per_s / 1e9:.1f} GB/s.\n"
        )
        tables.BASICS.show(
            self.add_workload(workload, least_s=machine.least_time(workload.name))
            for workload in workloads
        )

    def show_mcmc(self) -> None:
        import compare_mcmc  # Only here, because NumPyro takes seconds to import.

        def add_method(method: str) -> Row:
            program = str(Path(self.programs.weft).with_name("mcmc"))
            return self.add_row(
                {"suite": "mcmc", "name": method},
                lambda: compare_mcmc.compare(program, method, self.rounds),
            )

        print("## MCMC\n")
        tables.MCMC.show(map(add_method, compare_mcmc.METHODS))


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev bench")
    for flag in "--weft", "--native", "--peers-python":
        parser.add_argument(flag, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="turns for each side")
    parser.add_argument("--json", type=Path, metavar="FILE", help="gets all figures, as they come")
    suites = ", ".join(SUITES)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"a workload, or one of {suites}")
    return parser


def main() -> int:
    parser = make_parser()
    options = parser.parse_intermixed_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    programs = Programs(options.weft, options.native, options.peers_python)
    workloads = programs.workloads()
    known = SUITES + [workload.name for workload in workloads]
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no suite or workload '{unknown[0]}'; there are: {', '.join(known)}")
    names = set(options.names or SUITES)
    if "field" in names:
        names.update(FIELD_SUITES)
    chosen = [workload for workload in workloads if {workload.name, workload.suite} & names]

    comparison = Comparison(programs, options.rounds, options.json)
    try:
        comparison.write_json()
    except OSError as error:
        parser.error(f"cannot write {options.json}: {error.strerror}")
    if of_field := [workload for workload in chosen if workload.suite in FIELD_SUITES]:
        comparison.show_field(of_field)
    if basics := [workload for workload in chosen if workload.suite == "basics"]:
        comparison.show_basics(basics)
    if sharded := [workload for workload in chosen if workload.suite == "sharding"]:
        print("## Sharding\n")
        tables.SHARDING.show(map(comparison.add_workload, sharded))
    if solved := [workload for workload in chosen if workload.suite == "solvers"]:
        print("## Solvers\n")
        tables.SOLVERS.show(map(comparison.add_workload, solved))
    if sparse := [workload for workload in chosen if workload.suite == "sparse"]:
        print("## Sparse derivatives\n")
        tables.SPARSE.show(map(comparison.add_workload, sparse))
    if "mcmc" in names:
        comparison.show_mcmc()
    failed = [row["name"] for row in comparison.rows if "failure" in row]
    print(f"FAILED: {', '.join(failed)}" if failed else "All outputs agree.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
