"""Products and softmax."""

import torch

from .batches import case, spans, stack


@case(lambda d: (d.floats(d.B * 2, d.N), d.floats(d.L, 2 * d.D), d.offsets))
def batched_dense_vec_jagged_2d_mul(v, a, offsets):
    sums = [
        v[2 * b + h, : span.stop - span.start] @ head[span]
        for b, span in enumerate(spans(offsets, v.shape[1]))
        for h, head in enumerate(a.chunk(2, 1))
    ]
    return stack(sums, v, a.shape[1])


@case(lambda d: (d.floats(d.L, d.D), d.offsets, d.floats(d.B, d.D, 2), d.N))
def jagged_dense_bmm(x, offsets, y, cap):
    z = x.new_zeros(len(x), y.shape[2])
    for span, matrix in zip(spans(offsets, cap), y, strict=True):
        z[span] = x[span] @ matrix
    return z, offsets


@case(lambda d: (d.floats(d.L, d.D), d.floats(d.L, 2), d.offsets, d.N))
def jagged_jagged_bmm(x, y, offsets, cap):
    return stack([x[span].T @ y[span] for span in spans(offsets, cap)], x, x.shape[1], y.shape[1])


@case(lambda d: (d.floats(d.L, d.D), d.offsets, d.N))
def jagged_softmax(x, offsets, cap):
    z = torch.zeros_like(x)
    for span in spans(offsets, cap):
        z[span] = x[span].softmax(0)
    return z, offsets
