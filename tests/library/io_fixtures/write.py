"""Writes the files in this folder with numpy, ml_dtypes and safetensors. Run it from the folder."""

import ml_dtypes
import numpy as np
from numpy.lib.format import write_array
from safetensors.numpy import save_file

DTYPES = {
    "bool": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "u8": np.uint8,
    "u16": np.uint16,
    "u32": np.uint32,
    "u64": np.uint64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}

counting = np.arange(6).reshape(2, 3)
cube = np.arange(24).reshape(2, 3, 4)

for name, dtype in DTYPES.items():
    np.save(f"{name}.npy", counting.astype(dtype))
for major in 2, 3:
    with open(f"version{major}.npy", "wb") as file:
        write_array(file, counting.astype(np.float32), (major, 0))
np.save("big_endian.npy", counting.astype(">f8"))
np.save("fortran.npy", np.asfortranarray(cube.astype(">i2")))
np.save("scalar.npy", np.float32(3))
np.save("vector.npy", np.arange(3, dtype=np.int32))
np.save("empty.npy", np.ones((0, 3), np.float32))
np.save("complex.npy", counting.astype(np.complex64))
np.save("fields.npy", np.zeros(2, [("a", np.int32), ("b", np.float32)]))
np.savez("archive.npz", counting)

save_file({name: counting.astype(dtype) for name, dtype in DTYPES.items()}, "dtypes.safetensors")
save_file(
    {
        "layers.0.w": counting.astype(np.float32),
        "layers.0.b": np.array([0.5, 1.5, 2.5], np.float32),
        "layers.1.w": np.zeros((3, 0), np.float32),
        "layers.1.b": np.array([0.1]),
        "step": np.array(7, np.int32),
    },
    "model.safetensors",
    metadata={"format": "np"},
)
