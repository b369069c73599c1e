"""Refuses what PyTorch would: types, ranks and options that an op does not take.

Lowerings assume valid operands. An op whose arguments hold no sizes is tried on tiny real tensors.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map

from .errors import refusal

_TRIED = {
    *("addmm", "addmv", "baddbmm", "bmm", "dot", "mm", "mv", "vdot"),
    *("linalg_vector_norm", "mean", "norm", "std", "std_mean", "sum", "var", "var_mean"),
    *("embedding", "flip", "index_add", "index_select", "logcumsumexp", "masked_fill"),
    *("gelu", "t", "tril", "triu"),
}
_ON_FLOATS = {
    *("_log_softmax", "_safe_softmax", "_softmax"),
    *("native_dropout", "native_group_norm", "native_layer_norm"),
}
_MAX_RANK = 8


def _stand_in(x: Any) -> Any:
    if isinstance(x, torch.Tensor):
        # The index 1 is in range, and nothing divides by 0.
        shape = [2 if axis < _MAX_RANK else 1 for axis in range(x.dim())]
        return torch.ones(shape, dtype=_stand_in(x.dtype), device="cpu")
    # The CPU lacks some kernels for these that a GPU has.
    if x is torch.float16 or x is torch.bfloat16:
        return torch.float32
    return {torch.SymInt: 1, torch.SymFloat: 1.0, torch.SymBool: True}.get(type(x), x)


def validate(func: Any, name: str, args: Sequence[Any], options: Mapping[str, Any]) -> None:
    """`name` is that of the op's functional form."""
    if name in _ON_FLOATS and not args[0].is_floating_point():
        raise refusal(f"{name.strip('_')} needs floats, but got {args[0].dtype}")
    if name not in _TRIED and torch.Tag.pointwise not in func.tags:
        return
    with torch._C.DisableTorchFunction():
        args, options = tree_map(_stand_in, (args, options))
        try:
            func(*args, **options)
        except (RuntimeError, IndexError) as error:
            raise refusal(f"PyTorch refuses this {name}: {error}") from None
