"""Which programs have each workload, and how they take turns at it."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from verdicts import ComparisonError, output_error

HERE = Path(__file__).resolve().parent
ENVIRONMENT = os.environ | {"PYTHONPATH": str(HERE), "PYTHONDONTWRITEBYTECODE": "1"}

# These compute on the same numbers. The others draw their own, so only their shapes are equal.
SIDES_WITH_OUTPUTS = ("weft", "jax", "native")

# A child's peak starts at its parent's size, so a small process stands between.
PRINT_PEAK_MEMORY = """
import os, signal, sys
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""

# Depending on the heap's history, glibc gives freed outputs back to the system after each call,
# which makes some peers up to 4 times slower. This has it keep them.
KEEP_FREED_MEMORY = (
    "env",
    f"MALLOC_TRIM_THRESHOLD_={1 << 32}",
    f"MALLOC_MMAP_THRESHOLD_={1 << 25}",
    f"MALLOC_TOP_PAD_={1 << 28}",
)

Command = tuple[str, ...]
Figures = dict[str, float]


@dataclass
class Workload:
    name: str
    suite: str
    topic: str


@cache
def listing(command: Command) -> list[dict[str, Any]]:
    lines = subprocess.check_output([*command, "--list"], env=ENVIRONMENT).splitlines()
    return [json.loads(line) for line in lines]


@dataclass
class Programs:
    weft: str
    native: str
    peers_python: str

    def workloads(self) -> list[Workload]:
        rows = listing((self.weft,))
        return [Workload(row["name"], row["suite"] or "basics", row["topic"]) for row in rows]

    def sides_of(self, workload: Workload) -> dict[str, Command]:
        if workload.suite == "basics":
            jax = (*KEEP_FREED_MEMORY, sys.executable, str(HERE / "jax_bench.py"))
            return {"weft": (self.weft,), "jax": jax}
        if workload.suite == "sharding":
            jax = (*KEEP_FREED_MEMORY, sys.executable, str(HERE / "sharding_jax.py"))
            return {"weft": (self.weft,), "pmap": (self.weft,), "jax": jax}
        if workload.suite in ("solvers", "sparse"):
            jax = (*KEEP_FREED_MEMORY, sys.executable, str(HERE / f"{workload.suite}_jax.py"))
            return {"weft": (self.weft,), "jax": jax}
        stem = HERE / "field" / workload.topic
        sides = {
            "weft": (self.weft,),
            "jax": (*KEEP_FREED_MEMORY, sys.executable, f"{stem}_jax.py"),
        }
        peers: dict[str, Command] = {"native": (*KEEP_FREED_MEMORY, self.native)}
        for side in "torch", "onnx":
            if Path(script := f"{stem}_{side}.py").exists():
                peers[side] = *KEEP_FREED_MEMORY, self.peers_python, script
        return sides | {
            side: command
            for side, command in peers.items()
            if any(row["name"] == workload.name for row in listing(command))
        }


def start(side: str, command: Command, name: str, folder: Path) -> subprocess.Popen[bytes]:
    """The process prints a line when it has loaded its libraries, and then waits for its turn."""
    save = ["--save", str(folder / side)] if side in SIDES_WITH_OUTPUTS else []
    name += "_by_hand" if side == "pmap" else ""
    watched = [sys.executable, "-S", "-c", PRINT_PEAK_MEMORY, *command, "--wait", *save, name]
    pipe = subprocess.PIPE
    return subprocess.Popen(watched, bufsize=0, stdin=pipe, stdout=pipe, env=ENVIRONMENT)


def give_turn(side: str, process: subprocess.Popen[bytes]) -> Figures:
    lines = process.communicate(b"\n")[0].splitlines()
    if process.returncode != 0:
        raise ComparisonError(f"{side} ended with status {process.returncode}")
    record, peak_kb = map(json.loads, lines[-2:])
    return {"first_s": record["first_s"], "median_s": record["median_s"], "peak_mb": peak_kb / 1024}


def run_round(name: str, processes: dict[str, Any], folder: Path) -> dict[str, Figures]:
    figures = {side: give_turn(side, process) for side, process in processes.items()}
    for side in SIDES_WITH_OUTPUTS:
        if side in figures and side != "jax":
            figures[side]["error"] = output_error(folder / side, folder / "jax", name)
    return figures


def measure(name: str, sides: dict[str, Command], rounds: int) -> dict[str, Figures]:
    """Each side's figures, as medians over the rounds.

    Python takes seconds to import a peer, so the processes of all rounds start together, and the
    first gets its turn when all are ready.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        started = [
            {side: stack.enter_context(start(side, sides[side], name, folder)) for side in sides}
            for _ in range(rounds)
        ]
        for processes in started:
            for process in processes.values():
                assert process.stdout
                process.stdout.readline()
        results = [run_round(name, processes, folder) for processes in started]
    return {
        side: {key: statistics.median(result[side][key] for result in results) for key in figures}
        for side, figures in results[0].items()
    }
