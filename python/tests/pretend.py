"""An array library whose host memory claims to be on a GPU. For the stand-in driver."""

import ctypes
import sys

import numpy as np

float32, uint8 = np.float32, np.uint8
OWN_STREAM = 77

_open = ctypes.pythonapi.PyCapsule_GetPointer
_open.restype, _open.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]


class Array:
    def __init__(self, host, device):
        self.host, self.device = host, device

    def __array_namespace__(self):
        return sys.modules[__name__]

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, stream):
        assert stream in (1, OWN_STREAM)
        capsule = self.host.__dlpack__()
        (ctypes.c_int32 * 2).from_address(_open(capsule, b"dltensor") + 8)[:] = 2, self.device
        return capsule


def empty(shape, dtype=float32, device=0):
    return Array(np.empty(shape, dtype), device)


def from_dlpack(source):
    source.__dlpack__(stream=OWN_STREAM)
    return "imported"
