"""Padding and elementwise ops."""

import math

import torch

from .batches import case, complete, slots


@case(lambda d: (d.floats(d.nested, d.D), d.levels, d.caps, -1.5))
def jagged_to_padded_dense(values, offsets, caps, padding=0):
    dense = values.new_full((len(offsets[0]) - 1, *caps, *values.shape[1:]), padding)
    for at, p in slots(offsets, caps):
        dense[at] = values[p]
    return dense


@case(lambda d: (d.floats(d.L, d.D), d.offsets, d.N))
def jagged_2d_to_dense(values, offsets, cap):
    return jagged_to_padded_dense(values, [offsets], [cap])


@case(lambda d: (d.ints(d.L, 2**60, torch.int64), d.offsets, d.N, -1))
def jagged_1d_to_dense(values, offsets, cap, padding):
    return jagged_to_padded_dense(values, [offsets], [cap], padding)


def padded(d):
    return d.floats(d.B, *d.caps, d.D)


@case(lambda d: (padded(d), d.levels, d.random.choice([None, d.nested])))
def dense_to_jagged(dense, offsets, total):
    total = int(offsets[-1][-1]) if total is None else total
    values = dense.new_zeros(total, *dense.shape[len(offsets) + 1 :])
    for at, p in slots(offsets, dense.shape[1 : len(offsets) + 1]):
        values[p] = dense[at]
    return values, offsets


def elementwise(d):
    return d.floats(d.nested, d.D), d.levels, padded(d)


@case(elementwise)
def jagged_dense_elementwise_add(x, offsets, y):
    return jagged_to_padded_dense(x, offsets, y.shape[1:-1]) + y


@case(elementwise)
def jagged_dense_elementwise_add_jagged_output(x, offsets, y):
    return x + dense_to_jagged(y, offsets, len(x))[0], offsets


@case(lambda d: (*elementwise(d), padded(d)))
def jagged_dense_dense_elementwise_add_jagged_output(x, offsets, y_0, y_1):
    return jagged_dense_elementwise_add_jagged_output(x, offsets, y_0 + y_1)


@case(elementwise)
def jagged_dense_elementwise_mul(x, offsets, y):
    return x * dense_to_jagged(y, offsets, len(x))[0], offsets


@case(lambda d: (d.floats(d.total, 2, d.D), d.lengths, d.N))
def pack_segments(values, lengths, cap):
    return jagged_to_padded_dense(values, [complete(lengths)], [cap])


@case(lambda d: (d.floats(d.total, d.D), d.lengths, d.N, True, True))
def pack_segments_v2(values, lengths, cap, *_):
    packed = jagged_to_padded_dense(values, [complete(lengths)], [cap], -math.inf)
    return packed, torch.arange(cap) < lengths[:, None]


@case(lambda d: (d.floats(d.B, d.N, d.D), d.lengths, d.total, d.N))
def pack_segments_backward(data, lengths, total, _):
    return dense_to_jagged(data, [complete(lengths)], total)[0]


def stacked(d, *inner):
    lengths, total = d.keyed()
    return d.floats(total, *inner), lengths, complete(lengths.sum(1)).tolist(), [d.N, 1, 4], -1


@case(lambda d: stacked(d, d.D))
def stacked_jagged_2d_to_dense(values, lengths, offset_per_key, caps, padding):
    keys = zip(lengths, offset_per_key, caps, strict=False)
    return [jagged_to_padded_dense(values, [complete(n) + o], [N], padding) for n, o, N in keys]


@case(stacked)
def stacked_jagged_1d_to_dense(*arguments):
    return stacked_jagged_2d_to_dense(*arguments)
