"""The `sll` ops."""

import math

import torch

from .batches import case, cat, complete, spans, stack
from .padding import jagged_dense_elementwise_add_jagged_output
from .products import jagged_dense_bmm, jagged_jagged_bmm, jagged_softmax


@case(lambda d: (d.floats(d.L, d.D), d.floats(d.B, d.D, 2), d.offsets, d.N, False))
def sll_jagged_dense_bmm(x, y, offsets, cap, _):
    return jagged_dense_bmm(x, offsets, y, cap)[0]


@case(lambda d: (d.floats(d.L, d.D), d.floats(d.L, 2), d.offsets, d.N, False))
def sll_jagged_jagged_bmm(x, y, offsets, cap, _):
    return jagged_jagged_bmm(x, y, offsets, cap)


@case(lambda d: (d.floats(d.L, d.D), d.offsets, d.N))
def sll_jagged_softmax(x, offsets, cap):
    return jagged_softmax(x, offsets, cap)[0]


@case(lambda d: (d.floats(d.L, d.D), d.offsets, d.floats(d.B, d.N, d.D), d.N))
def sll_jagged_dense_elementwise_add(x, offsets, y, _):
    return jagged_dense_elementwise_add_jagged_output(x, [offsets], y)[0]


def corners(x, offsets, cap):
    """Views of the part of each block of a square tensor that is not cut."""
    sides = [math.isqrt(n) for n in offsets.diff().tolist()]
    for span, n in zip(spans(offsets), sides, strict=True):
        yield x[span].view(n, n)[:cap, :cap]


def map_corners(x, offsets, cap, compute):
    z = torch.zeros_like(x)
    for source, target in zip(corners(x, offsets, cap), corners(z, offsets, cap), strict=True):
        target.copy_(compute(source))
    return z


def cut(block, cap):
    mask = torch.zeros_like(block, dtype=torch.bool)
    mask[:cap, :cap] = True
    return block.where(mask, 0).flatten()


def scoring(d):
    others = d.lengths if d.tame else d.draw_lengths(d.B)
    offsets, extent = d.place(others)
    pairs = d.lengths * others
    structure = d.lengths, d.offsets, others, offsets, pairs, complete(pairs)
    return d.floats(d.L, d.D), d.floats(extent, d.D), *structure, d.N, False


@case(scoring)
def sll_jagged_jagged_bmm_jagged_out(x, y, _, x_offsets, __, y_offsets, *rest):
    pairs = zip(spans(x_offsets), spans(y_offsets), strict=True)
    return cat([cut(x[i] @ y[j].T, rest[2]) for i, j in pairs], x.flatten())


def mixing(d):
    x, offsets = d.squares()
    structure = d.lengths**2, offsets, d.lengths, d.offsets, d.lengths, d.offsets
    return x, d.floats(d.L, d.D), *structure, d.N, False


@case(mixing)
def sll_array_jagged_bmm_jagged_out(x, y, _, x_offsets, __, y_offsets, *rest):
    z, cap = torch.zeros_like(y), rest[2]
    for block, span in zip(corners(x, x_offsets, cap), spans(y_offsets, cap), strict=True):
        z[span] = block @ y[span]
    return z


@case(lambda d: ((s := d.squares())[0], d.offsets, s[1], d.N, d.random.random() < 0.5))
def sll_jagged2_softmax(x, _, offsets, cap, transpose):
    return map_corners(x, offsets, cap, lambda block: block.softmax(0 if transpose else 1))


@case(lambda d: (*d.squares(), d.N, 0.5))
def sll_jagged2_to_padded_dense(x, offsets, cap, padding):
    dense = x.new_full((len(offsets) - 1, cap, cap), padding)
    for b, block in enumerate(corners(x, offsets, cap)):
        dense[b, : len(block), : len(block)] = block
    return dense


@case(lambda d: ((s := d.squares())[0], d.floats(d.N, d.N), d.lengths, s[1], d.N))
def sll_jagged_dense_elementwise_mul_jagged_out(x, y, _, offsets, cap):
    return map_corners(x, offsets, cap, lambda block: block * y[: len(block), : len(block)])


@case(lambda d: (d.floats(d.L), d.offsets, complete((d.lengths - 1).clamp(min=0) ** 2), d.N))
def sll_jagged_self_substraction_jagged_out(a, offsets, _, cap):
    return cat([cut(a[span][:-1, None] - a[span][1:], cap) for span in spans(offsets)], a)


@case(lambda d: (d.floats(d.B), d.floats(d.L), d.offsets, d.N))
def sll_dense_jagged_cat_jagged_out(a, b, offsets, cap):
    z = b.new_zeros(len(a) + len(b))
    for r, span in enumerate(spans(offsets, cap)):
        z[span.start + r : span.stop + r + 1] = torch.cat([a[r, None], b[span]])
    return z, offsets + torch.arange(len(offsets))


def attending(d, *heads):
    return *(d.floats(*heads, d.L, d.D) for _ in "qkv"), d.offsets, max(d.N, 1)


@case(lambda d: (*attending(d), d.random.random() < 0.5))
def sll_jagged_flash_attention_basic(q, k, v, offsets, cap, masked=False):
    z = torch.zeros_like(v)
    for span in spans(offsets, cap):
        weights = (q[span] @ k[span].T).softmax(1) / cap
        z[span] = (weights.triu() if masked else weights) @ v[span]
    return z


@case(lambda d: attending(d, 2))
def sll_multi_head_jagged_flash_attention(q, k, v, offsets, cap):
    heads = zip(q, k, v, strict=True)
    return torch.stack([sll_jagged_flash_attention_basic(*x, offsets, cap) for x in heads])


def pooling(d):
    q, v = d.floats(d.L, d.D), d.floats(d.L, d.D)
    return q, d.floats(d.B, d.D, 2), v, d.floats(d.B, d.N, 2), d.offsets, d.N


@case(pooling)
def sll_jagged_dense_flash_attention(q, k, v, bias, offsets, cap):
    sums = [
        (q[span] @ k[b] + bias[b, : span.stop - span.start]).softmax(0).T @ v[span]
        for b, span in enumerate(spans(offsets, cap))
    ]
    return stack(sums, q, k.shape[2], v.shape[1])
