"""Whether two sides' outputs agree, and the table that says so beside their times."""

from pathlib import Path

import numpy as np

TOLERANCE = 1e-3


class ComparisonError(Exception):
    """A side failed, or the outputs differ."""


def leaf_error(out_file: Path, ref_file: Path, tolerance: float) -> float:
    """Gives norm(out - ref) / norm(ref), and raises if that is too much."""
    out, ref = (np.load(file).astype(np.float64) for file in (out_file, ref_file))
    if out.shape != ref.shape:
        raise ComparisonError(f"{ref_file.name} has shape {out.shape}, not {ref.shape}")
    if np.array_equal(out, ref):
        return 0.0
    # Booleans are saved as floats, so they are known by their values.
    if np.isin(ref, (0, 1)).all():
        raise ComparisonError(f"{ref_file.name} differs in {np.sum(out != ref)} elements")
    error = float(np.linalg.norm(out - ref) / np.linalg.norm(ref))
    if not error <= tolerance:  # NaN fails too.
        raise ComparisonError(f"{ref_file.name} is off by {error:.1e}")
    return error


def output_error(out: Path, ref: Path, workload: str, tolerance: float = TOLERANCE) -> float:
    out_names, ref_names = (
        sorted(file.name for file in side.glob(f"{workload}.*.npy")) for side in (out, ref)
    )
    if out_names != ref_names:
        raise ComparisonError(f"Weft has {len(out_names)} outputs, and its peer {len(ref_names)}")
    return max(leaf_error(out / name, ref / name, tolerance) for name in ref_names)


def agreement(error: float) -> str:
    return f"agree to {error:.0e}" if error else "equal"


def print_row(name: str, cells: list[str], last: str = "") -> None:
    print(f"{name:<29}{''.join(f'{cell:>11}' for cell in cells)}  {last}".rstrip(), flush=True)


def time_cells(peer_s: float, weft_s: float) -> list[str]:
    def milliseconds(seconds: float) -> str:
        return np.format_float_positional(1e3 * seconds, 3, fractional=False, trim="-")

    return [milliseconds(peer_s), milliseconds(weft_s), f"{peer_s / weft_s:.2f}x"]
