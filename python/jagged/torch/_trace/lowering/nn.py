"""Products, norms and lookups."""

from collections.abc import Sequence

import torch

from .. import layout, loops
from ..errors import refusal
from ..graph import SparseLookup, graph
from ..loops import convert, elementwise, widen
from ..scalars import select
from ..sizes import Ragged, Size
from ..values import Value
from .indexing import take
from .promotion import Operand, apply
from .reductions import average, moments
from .registry import DECOMPOSITIONS, lowers


def _kept(x: Value) -> Value:
    graph().worth_keeping[x.name] = x
    return x


def _product(a: Value, b: Value) -> Value:
    """Takes vectors too, and gives at least f32."""
    if a.dtype is not b.dtype:
        raise refusal(f"expected factors of one type, but got {a.dtype} and {b.dtype}")
    for factor in (a, b):
        # A dense factor often sums up the whole row.
        if all(isinstance(size, int) for size in factor.extents):
            _kept(factor)
    if b.rank == 1:
        return _product(a, b.unsqueezed(1)).without(a.rank - 1)
    if a.rank == 1:
        return loops.matmul(a.unsqueezed(0), b).without(0)
    if isinstance(a.shape[-1], Ragged):
        graph().row_products.append((a, b.moved(b.rank - 1, b.rank - 2)))
    return loops.matmul(a, b)


@lowers("mm", "bmm", "mv", "dot", "vdot")
def _matmul(a: Value, b: Value) -> Value:
    return _kept(convert(_product(a, b), a.dtype))


@lowers("addmm", "baddbmm", "addmv")
def _add_product(bias: Value, a: Value, b: Value, beta: Operand = 1, alpha: Operand = 1) -> Value:
    product = _product(a, b)
    if alpha != 1:
        product = apply(lambda x, scale: x * scale, product, alpha)
    if beta == 0:
        return _kept(convert(product, a.dtype))
    if beta != 1:
        bias = apply(lambda x, scale: x * scale, bias, beta, common=product.dtype)
    return _kept(elementwise(lambda x, bias: x + bias, product, bias, dtype=a.dtype))


@lowers("convolution", table=DECOMPOSITIONS)
def _convolution(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> torch.Tensor:
    """One product of the weights with shifted copies. A row too short for a window gives none."""
    if weight.dim() != 3 or transposed:
        raise refusal("of the convolutions, map_rows supports only conv1d")
    x = torch.constant_pad_nd(x, [padding[0]] * 2).unflatten(1, (groups, -1))
    starts = [tap * dilation[0] for tap in range(weight.size(2))]
    taps = [x[..., start : -(starts[-1] - start) or None : stride[0]] for start in starts]
    windows = torch.stack(taps, 2)
    y = torch.einsum("bgkcn,gock->bgon", windows, weight.unflatten(0, (groups, -1))).flatten(1, 2)
    return y if bias is None else y + bias[:, None]


def _inverse_root(squares: Value, x: Value, dims: Sequence[int], eps: float) -> Value:
    return apply(
        lambda variance, eps: (variance + eps).math("rsqrt"), average(squares, x, dims), eps
    )


def _affine(
    x: Value, scale: Value, weight: Value | None, bias: Value | None, dtype: torch.dtype
) -> Value:
    x = elementwise(lambda scale, x: x * scale, scale, x)
    if weight:
        x = elementwise(lambda x, weight: x * weight, x, widen(weight))
    if bias:
        x = elementwise(lambda x, bias: x + bias, x, widen(bias))
    return convert(x, dtype)


def _last_dims(x: Value, shape: Sequence[Size]) -> range:
    if len(shape) > x.rank:
        raise refusal(f"cannot normalize the shape {list(x.shape)} over {list(shape)}")
    dims = range(x.rank - len(shape), x.rank)
    for dim, size in zip(dims, shape, strict=True):
        graph().require_equal(x.shape[dim], size)
    return dims


@lowers("native_layer_norm")
def _layer_norm(
    x: Value, shape: Sequence[Size], weight: Value | None, bias: Value | None, eps: float
) -> tuple[Value, Value, Value]:
    dims = _last_dims(x, shape)
    mean, centered, squares = moments(x, dims)
    scale = _inverse_root(squares, x, dims, eps)
    return _affine(centered, scale, weight, bias, x.dtype), mean, scale


@lowers("native_group_norm")
def _group_norm(
    x: Value,
    weight: Value | None,
    bias: Value | None,
    batch: Size,
    channels: int,
    area: Size,
    groups: int,
    eps: float,
) -> tuple[Value, Value, Value]:
    split = [groups, channels // groups]
    grouped = layout.reshape(x, [batch, *split, area])
    mean, centered, squares = moments(grouped, [2, 3])
    scale = _inverse_root(squares, grouped, [2, 3], eps)
    weight, bias = (layout.reshape(v, [*split, 1]) if v else None for v in (weight, bias))
    y = _affine(centered, scale, weight, bias, x.dtype)
    return layout.reshape(y, x.shape), mean.without(2, 3), scale.without(2, 3)


def _sparse_entries(table: Value, ids: Value, padding_idx: int) -> Value | None:
    """Marks the table as sparse. Ids that are an operand are looked up before the call."""
    g = graph()
    source, keys = g.arguments.get(table.name), g.arguments.get(ids.name)
    if not source or not source.is_shared or table != Value.of_argument(source):
        return None
    if not keys or ids != Value.of_argument(keys):
        g.sparse_tables.add(source)
        return None
    entries = g.add_argument(
        table.dtype, [*ids.shape, table.shape[1]], keys.partition, keys.per_row
    )
    g.sparse_lookups.append(SparseLookup(entries, source, keys, padding_idx))
    return Value.of_argument(entries)


@lowers("embedding")
def _embedding(
    table: Value,
    ids: Value,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Value:
    if scale_grad_by_freq:
        raise refusal("map_rows does not support scale_grad_by_freq")
    if sparse and (entries := _sparse_entries(table, ids, padding_idx)):
        return entries
    entries = take(table, 0, ids)
    if padding_idx < 0:
        return entries
    is_padding = apply(
        lambda a, b: a.eq(b), ids.unsqueezed(ids.rank), padding_idx, result=torch.bool
    )
    return elementwise(select, is_padding, loops.stop_gradient(entries), entries, dtype=table.dtype)
