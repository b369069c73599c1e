"""Running sums and ranges."""

import torch

from .batches import case, complete, spans, stack


@case(lambda d: (d.lengths,))
def asynchronous_exclusive_cumsum(x):
    return complete(x)[:-1]


@case(lambda d: (d.floats(d.B),))
def asynchronous_inclusive_cumsum(x):
    return complete(x)[1:]


@case(lambda d: (d.lengths,))
def asynchronous_complete_cumsum(x):
    return complete(x)


@case(lambda d: d.keyed()[:1])
def asynchronous_batched_complete_cumsum(x):
    return complete(x)


@case(lambda d: (d.offsets[:-1], d.L))
def offsets_range(offsets, size):
    z = offsets.new_zeros(size)
    for start in offsets.tolist():
        z[start:] = torch.arange(size - start)
    return z


@case(lambda d: (d.lengths, d.random.choice([None, [1, d.total]])))
def lengths_range(lengths, _=None):
    return lengths.new_tensor([i for n in lengths.tolist() for i in range(n)])


@case(lambda d: (d.lengths,))
def repeat_arange(lengths):
    return lengths_range(lengths)


@case(lambda d: (d.lengths, targets := d.ints(d.B, 3), d.total + int(targets.sum())))
def get_source_mask(sources, targets, _):
    pairs = zip(sources.tolist(), targets.tolist(), strict=True)
    return torch.tensor([i < s for s, t in pairs for i in range(s + t)], dtype=torch.bool)


@case(lambda d: (d.shuffled(d.total),))
def invert_permute(permute):
    return permute.argsort().to(permute.dtype)


@case(lambda d: (p := d.shuffled(d.B, d.index), d.offsets, complete(d.lengths[p]), d.total))
def expand_into_jagged_permute(permute, offsets, *_):
    return permute.new_tensor([p for t in permute for p in range(offsets[t], offsets[t + 1])])


@case(lambda d: (2, d.offsets, d.floats(2 * d.L)))
def segment_sum_csr(batch_size, offsets, values):
    return stack([values[span].sum() for span in spans(offsets * batch_size)], values)
