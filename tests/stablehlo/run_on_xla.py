"""XLA's side of check.sh: runs each NAME.mlir of a folder on NAME.in, and writes NAME.out.

It skips those that have results, and with a count after the folder it runs only so many. An alarm
ends it if one takes too long.
"""

import math
import re
import signal
import sys
from pathlib import Path
from typing import Any

import jax
import jax.extend.backend
import jax.numpy as jnp
import numpy as np

SECONDS_EACH = 30
DTYPES = {
    "i1": "bool",
    "bf16": "bfloat16",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
}


def inputs_of(text: str, data: bytes) -> list[Any]:
    """Cuts the bytes into arrays of the types that `main` takes."""
    arguments = text[text.index("@main(") : text.index(") ->")]
    inputs, offset = [], 0
    for extents, element in re.findall(r"tensor<((?:\d+x)*)(\w+(?:<\w+>)?)>", arguments):
        shape = [int(extent) for extent in extents.split("x")[:-1]]
        flat = np.frombuffer(data, jnp.dtype(DTYPES[element]), math.prod(shape), offset)
        inputs.append(flat.reshape(shape))
        offset += flat.nbytes
    return inputs


def run(module: Path) -> None:
    text = module.read_text()
    inputs = inputs_of(text, module.with_suffix(".in").read_bytes())
    compiled = jax.extend.backend.get_backend().compile_and_load(text, jax.devices()[:1])
    results = compiled.execute([jax.device_put(x) for x in inputs])
    module.with_suffix(".out").write_bytes(b"".join(np.asarray(y).tobytes() for y in results))


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    modules = sorted(Path(sys.argv[1]).glob("*.mlir"))
    pending = [path for path in modules if not path.with_suffix(".out").exists()]
    for path in pending[: int(sys.argv[2])] if len(sys.argv) > 2 else pending:
        signal.alarm(SECONDS_EACH)
        try:
            run(path)
        except jax.errors.JaxRuntimeError as error:
            print(f"{path.stem}: {error}")
            path.with_suffix(".out").touch()  # The comparison then misses its results.
