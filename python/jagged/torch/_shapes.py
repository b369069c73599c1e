"""The types and shapes of a program's results, whose sizes may be symbolic."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor

from jagged import CheckError
from jagged._program import Program
from jagged._shapes import SizeOps

DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "i1": torch.bool,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "index": torch.int64,
}
ELEMENT_TYPES = {dtype: name for name, dtype in DTYPES.items() if name != "index"}


def _check(holds: Any, message: Callable[[], str]) -> None:
    torch._check_with(CheckError, holds, message)


def _select(condition: Any, if_true: Any, if_false: Any) -> Any:
    if isinstance(condition, bool):
        return if_true if condition else if_false
    return if_false + (if_true - if_false) * torch.sym_ite(condition, 1, 0)


_SYMBOLIC = SizeOps(minimum=torch.sym_min, maximum=torch.sym_max, select=_select, check=_check)


def fake_results(program: Program, arguments: Sequence[Any]) -> list[Tensor]:
    """Empty results of the right types, for arguments that have no data."""
    tensors = [a for a in arguments if isinstance(a, Tensor)]
    for tensor in tensors:
        if tensor.device != tensors[0].device:
            raise TypeError(f"expected one device, but got {tensors[0].device} and {tensor.device}")
    sizes = [a.shape if isinstance(a, Tensor) else a for a in arguments]
    return [
        tensors[0].new_empty(
            [_unknown_size(tensors[0]) if size is None else size for size in shape],
            dtype=DTYPES[result.dtype],
        )
        for result, shape in zip(
            program.results, program.result_shapes(sizes, _SYMBOLIC), strict=True
        )
    ]


def _unknown_size(like: Tensor) -> torch.SymInt:
    if type(like) is not FakeTensor:
        raise RuntimeError("a result has a size that only the data knows; give it as a total")
    size = torch.library.get_ctx().new_dynamic_size()
    # Dynamo never sees residuals, and would take their sizes for a leak.
    size.node.shape_env.ignorable_fresh_unbacked_symbols.append(size.node.expr)
    return size
