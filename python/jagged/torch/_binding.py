"""Makes compiled code a function of tensors, which uses PyTorch's allocator and threads."""

import ctypes
import functools
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from jagged import _native
from jagged._devices import Device, Function
from jagged._program import Program
from jagged.torch._shapes import DTYPES


def bind_to_tensors(program: Program, place: Device, code: bytes) -> Function:
    if place.target == _native.Target.CUDA_SIM:
        function = place.load(code, program.entry)

        def simulate(*arguments: Any) -> tuple[Any, ...]:
            arrays = (a.detach() if isinstance(a, torch.Tensor) else a for a in arguments)
            return tuple(from_dlpack(result).clone() for result in function(*arrays))

        return simulate

    is_cpu = place.target == _native.Target.CPU
    device = torch.device("cpu") if is_cpu else torch.device("cuda", place.ordinal)
    factories = [
        functools.partial(torch.empty, dtype=DTYPES[result.dtype], device=device)
        for result in program.results
    ]
    # Looking from PyTorch's own extension finds the copy of OpenMP that it uses.
    parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    address = ctypes.cast(parallel, ctypes.c_void_p).value or 0
    host = _native.Torch(torch.Tensor, factories, torch.get_num_threads, address)
    return place.load(code, program.entry, host)
