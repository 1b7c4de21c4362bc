"""Effective samples per second of Weft and NumPyro, compilation included. compare.py runs this.

NumPyro's estimator judges the draws of both sides, and the worst parameter counts. Each round has
a seed of its own, because the effective sample size varies more than the time does.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpyro.diagnostics import effective_sample_size
from verdicts import ComparisonError

METHODS = ["sequential", "vectorized", "parallel"]
# How many standard errors apart the means and the variances may be.
TOLERANCE = 5


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    draws: np.ndarray

    @property
    def n_eff(self) -> float:
        return float(effective_sample_size(self.draws).min())


def run(command: list[str], method: str, seed: int) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "draws.npy")
        flags = ["--chain-method", method, "--seed", str(seed), "--save", str(file)]
        output = subprocess.run([*command, *flags], stdout=subprocess.PIPE, check=True).stdout
        return Run(**json.loads(output), draws=np.load(file).astype(np.float64))


def distance(a: Run, b: Run) -> float:
    """The largest difference of a mean or a variance, in Monte Carlo standard errors."""

    def of_means(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        error = np.sqrt(sum(z.var((0, 1)) / effective_sample_size(z) for z in (x, y)))
        return np.asarray(np.abs(x.mean((0, 1)) - y.mean((0, 1))) / error)

    squares = [(side.draws - side.draws.mean((0, 1))) ** 2 for side in (a, b)]
    return float(np.max([of_means(a.draws, b.draws), of_means(*squares)]))


def medians(runs: tuple[Run, ...]) -> dict[str, float]:
    return {
        "seconds": statistics.median(r.seconds for r in runs),
        "n_eff": statistics.median(r.n_eff for r in runs),
        "n_eff_per_s": statistics.median(r.n_eff / r.seconds for r in runs),
        "n_eff_per_cpu_s": statistics.median(r.n_eff / r.cpu_seconds for r in runs),
    }


def compare(weft_program: str, method: str, rounds: int) -> dict[str, dict[str, float]]:
    """Gives each side's figures, and raises if the posteriors differ."""
    numpyro_command = [sys.executable, "-B", str(Path(__file__).with_name("numpyro_mcmc.py"))]
    pairs = [
        (run(numpyro_command, method, seed), run([weft_program], method, seed))
        for seed in range(rounds)
    ]
    errors = float(np.max([distance(*pair) for pair in pairs]))
    if not errors <= TOLERANCE:
        raise ComparisonError(f"the moments differ by {errors:.1f} standard errors")
    numpyro, weft = map(medians, zip(*pairs))
    return {"numpyro": numpyro, "weft": weft | {"error": errors}}
