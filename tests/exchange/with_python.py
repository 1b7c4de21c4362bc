"""Sends arrays from NumPy and PyTorch through dlpack_plugin.cc, and back into either."""

import ctypes
import sys
import unittest
import weakref
from typing import Any

import numpy as np
import torch

PLUGIN = ctypes.PyDLL(sys.argv.pop(1))
# A capsule keeps a pointer to its name, so these must last.
NAMES = {
    True: (b"dltensor_versioned", b"used_dltensor_versioned"),
    False: (b"dltensor", b"used_dltensor"),
}


class ThroughWeft:
    """What one of the plug-in's functions makes of an array, for any `from_dlpack`."""

    def __init__(self, function: str, source: Any) -> None:
        is_versioned = not function.endswith("unversioned")
        name, used = NAMES[is_versioned]
        capsule = ctypes.py_object(source.__dlpack__(max_version=(1, 0) if is_versioned else None))
        api, call = ctypes.pythonapi, getattr(PLUGIN, function)
        api.PyCapsule_GetPointer.restype = call.restype = ctypes.c_void_p
        api.PyCapsule_New.restype = ctypes.py_object
        given = ctypes.c_void_p(api.PyCapsule_GetPointer(capsule, name))
        api.PyCapsule_SetName(capsule, used)
        self.capsule = api.PyCapsule_New(ctypes.c_void_p(call(given)), name, None)

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0


def in_numpy(function: str, source: Any) -> Any:
    return np.from_dlpack(ThroughWeft(function, source))


def in_torch(function: str, source: Any) -> Any:
    return torch.from_dlpack(ThroughWeft(function, source))


class Exchange(unittest.TestCase):
    def test_every_dtype_is_shared_in_both_forms(self) -> None:
        for function in ("pass_on", "pass_on_unversioned"):
            for code in "?bhilBHILefdFD":
                x = np.arange(6).reshape(2, 3).astype(code)
                for source in (x, torch.from_numpy(x)):
                    for result in (in_numpy(function, source), in_torch(function, source).numpy()):
                        np.testing.assert_array_equal(result, x, strict=True)
                        self.assertEqual(result.ctypes.data, x.ctypes.data)

    def test_bfloat16(self) -> None:
        x = torch.linspace(-3, 3, 50, dtype=torch.bfloat16)
        self.assertTrue(torch.equal(in_torch("doubled", x), x + x))

    def test_views(self) -> None:
        x = np.arange(120.0).reshape(4, 5, 6)
        misaligned = np.frombuffer(b"." + x.tobytes(), offset=1)
        repeated = np.broadcast_to(x[0, 0], (3, 6))
        t = torch.from_numpy(x)
        views = [x.T, x[1:], x[::-1, 1::2, ::-3], x[:, :0], x[1, 2, 3, ...], misaligned, repeated]
        for view in [*views, t.permute(2, 0, 1), t[1:, :, 2], t[0, :1].expand(4, 6), t[1, 1, 1]]:
            np.testing.assert_array_equal(
                in_numpy("doubled", view), np.asarray(view) * 2, strict=True
            )
            np.testing.assert_array_equal(in_torch("doubled", view), np.asarray(view) * 2)
        np.testing.assert_array_equal(x.ravel(), np.arange(120.0))

    def test_only_a_copy_is_writable(self) -> None:
        x = np.ones(3)
        self.assertFalse(in_numpy("pass_on", x).flags.writeable)
        in_numpy("copied", x)[:] = 2
        np.testing.assert_array_equal(x, 1)

    def test_the_source_lives_as_long_as_the_result(self) -> None:
        for consume in (in_numpy, in_torch):
            x = np.ones(3)
            source, result = weakref.ref(x), consume("pass_on", x)
            del x
            self.assertIsNotNone(source())
            del result
            self.assertIsNone(source())


if __name__ == "__main__":
    unittest.main()
