"""Whether a side's outputs agree with those of the reference."""

import math
from pathlib import Path

import numpy as np

# The most that norm(out - ref) / norm(ref) may be. Integers and booleans must be equal.
F32_BOUND, F64_BOUND = 1e-3, 1e-6
LOOSER_BOUNDS = {
    # Logits in bf16, which has 8 bits. The two sides round at different places.
    "gpt2_decode_b8_bf16.0": 3e-2,
    "gpt2_generate_bf16.0": 3e-2,
    # Rounding may change a greedy token, and all that follow it. Only their shape is compared.
    "gpt2_generate_bf16.1": math.inf,
    # The stem's gradient, which is ill-conditioned in f32: the two sides are about 0.6% apart.
    "resnet18_train.1": 3e-2,
}


class ComparisonError(Exception):
    """A side failed, or the outputs differ."""


def bound_of(leaf: str, ref: np.ndarray, f32_bound: float) -> float:
    if leaf in LOOSER_BOUNDS:
        return LOOSER_BOUNDS[leaf]
    if ref.dtype == np.float64:
        return F64_BOUND
    # Booleans are saved as floats, so they are known by their values.
    return f32_bound if ref.dtype == np.float32 and not np.isin(ref, (0, 1)).all() else 0


def leaf_error(out_file: Path, ref_file: Path, f32_bound: float) -> float:
    """Gives norm(out - ref) / norm(ref), and raises if that is too much."""
    out, ref = np.load(out_file), np.load(ref_file)
    side, leaf = out_file.parent.name, out_file.stem
    # Plain C++ gives flat vectors.
    if out.shape != ((ref.size,) if side == "native" else ref.shape):
        raise ComparisonError(f"{side}'s {leaf} has shape {out.shape}, not {ref.shape}")
    bound = bound_of(leaf, ref, f32_bound)
    out, ref = out.astype(np.float64).ravel(), ref.astype(np.float64).ravel()
    if bound == math.inf or np.array_equal(out, ref):
        return 0.0
    error = float(np.linalg.norm(out - ref) / (np.linalg.norm(ref) or 1))
    if not error <= bound:  # NaN fails too.
        raise ComparisonError(f"{side}'s {leaf} is off by {error:.1e}, over {bound:.0e}")
    return error


def output_error(out: Path, ref: Path, workload: str, f32_bound: float = F32_BOUND) -> float:
    """The largest error of an output. Each folder is named after its side."""
    ours, theirs = (
        sorted(file.name for file in side.glob(f"{workload}.*.npy")) for side in (out, ref)
    )
    if ours != theirs or not theirs:
        raise ComparisonError(f"{out.name} has {len(ours)} outputs, and {ref.name} {len(theirs)}")
    return max(leaf_error(out / name, ref / name, f32_bound) for name in theirs)
