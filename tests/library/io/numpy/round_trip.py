"""Writes .npz files, has the given command copy them, and checks the copies with NumPy."""

import argparse
import io
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, Any]
CODES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]


class Unseekable(io.FileIO):
    """Like a pipe, for which each member's sizes come after its data."""

    def seek(self, offset: int, whence: int = 0) -> int:
        raise OSError


def assorted() -> Arrays:
    numbers = np.random.default_rng(0).uniform(0, 100, (3, 4, 5))
    return {code: numbers.astype(code) for code in CODES} | {
        "big endian": numbers.astype(">f8"),
        "fortran": np.asfortranarray(numbers),
        "größe/μ.npy": np.float32(3),
        "empty": np.zeros((0, 3)),
        "noise": np.random.default_rng(1).normal(size=1_000_000),
    }


def large() -> Arrays:
    huge = np.zeros(2**32 + 5, np.uint8)
    huge[:: 2**20 + 1] = 7
    return {"huge": huge, "beyond": np.arange(5)}


def check_copy(path: Path, arrays: Arrays) -> None:
    with np.load(path) as copy:
        assert sorted(copy) == sorted(arrays), path
        for name, expected in arrays.items():
            actual = copy[name]
            assert actual.dtype == expected.dtype.newbyteorder("="), (path, name)
            assert np.array_equal(actual, expected), (path, name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true")
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    cases: list[tuple[Arrays, Callable[..., None], type[io.FileIO]]] = [
        (assorted(), save, opener)
        for save in (np.savez, np.savez_compressed)
        for opener in (io.FileIO, Unseekable)
    ]
    cases.append(({}, np.savez, io.FileIO))
    cases.append(({str(i): np.int32(i) for i in range(2**16 + 1)}, np.savez, io.FileIO))
    if options.large:
        cases.append((large(), np.savez, io.FileIO))

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{i}.npz") for i in range(len(cases))]
        for path, (arrays, save, opener) in zip(paths, cases):
            with io.BufferedWriter(opener(path, "w")) as file:
                save(file, **arrays)
        subprocess.run([*options.command, *paths], check=True)
        for path, (arrays, _, _) in zip(paths, cases):
            check_copy(path.with_suffix(".npz.stored"), arrays)
            check_copy(path.with_suffix(".npz.compressed"), arrays)
    print(f"NumPy and Weft agree on {len(cases)} archives")


main()
