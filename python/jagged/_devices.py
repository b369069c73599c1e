"""Devices, and the options that code is compiled with for each."""

import functools
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from jagged import _native

Function = Callable[..., tuple[Any, ...]]


class Options(NamedTuple):
    """With a program, these determine its code."""

    target: _native.Target
    chip: str
    optimize: bool
    allow_tf32: bool


class Device(NamedTuple):
    target: _native.Target
    ordinal: int = 0

    @staticmethod
    def named(name: str) -> "Device":
        if name == "cuda-sim" or (name == "cpu" and os.environ.get("JAGGED_SIMULATE_CUDA") == "1"):
            return Device(_native.Target.CUDA_SIM)
        if name == "cpu":
            return Device(_native.Target.CPU)
        if match := re.fullmatch(r"cuda(?::(\d+))?", name):
            return Device(_native.Target.CUDA, int(match[1] or 0))
        raise ValueError(f"expected the device 'cpu' or 'cuda:N', but got {name!r}")

    def options(self, allow_tf32: bool) -> Options:
        optimize = os.environ.get("JAGGED_OPTIMIZE") != "0"
        if self.target == _native.Target.CPU:
            return Options(self.target, "", optimize, allow_tf32=False)
        return Options(self.target, _open(self).chip, optimize, allow_tf32)

    def load(self, code: bytes, entry: str, host: _native.Torch | None = None) -> Function:
        """A function of DLPack arrays or, with a `host`, of its tensors."""
        return _native.Function(_open(self), code, entry, host)


@functools.cache
def _open(device: Device) -> _native.Device:
    return _native.Device(device.target, device.ordinal)
