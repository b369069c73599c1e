"""Ids."""

import itertools

import torch

from .batches import case, complete, spans


def bucketing(d):
    lengths, total = d.keyed()
    ids = d.ints(total, 40) - 4
    return lengths.flatten(), ids, True, True, d.ints(3, 6) + 1, 4, d.floats(total)


@case(bucketing)
def block_bucketize_sparse_features(lengths, ids, _, __, sizes, ranks, weights):
    entries = []
    for row, span in enumerate(spans(complete(lengths))):
        size = int(sizes[row // (len(lengths) // len(sizes))])
        for p in range(span.start, span.stop):
            u = int(ids[p]) % 2 ** (8 * ids.element_size())
            bucket, new = divmod(u, size) if u < size * ranks else divmod(u, ranks)[::-1]
            entries.append((bucket * len(lengths) + row, p, new, p - span.start))
    new_rows, order, new_ids, positions = torch.tensor(sorted(entries), dtype=int).view(-1, 4).T
    return (
        new_rows.bincount(minlength=ranks * len(lengths)).to(lengths.dtype),
        new_ids.to(ids.dtype),
        weights[order],
        positions.to(ids.dtype),
        order.argsort().to(ids.dtype),
    )


def repeated_ids(d):
    lengths, total = d.keyed(4)
    tables, groups = torch.tensor([[0, 0, 5, 10, 15], [0, 0, 2, 3, 4]], dtype=d.index)
    return tables, groups, complete(lengths.flatten()), d.ints(total, 5)


@case(repeated_ids)
def jagged_unique_indices(tables, groups, offsets, ids):
    stride = (len(offsets) - 1) // 4
    bounds = offsets[torch.arange(5) * stride]
    linear = (ids + tables[:4].repeat_interleave(bounds.diff())).tolist()
    distinct = sorted(set(linear))
    lengths = []
    for first, last in itertools.pairwise(groups.tolist()):
        count, num_rows = len(set(linear[bounds[first] : bounds[last]])), (last - first) * stride
        lengths += [count // num_rows + (r < count % num_rows) for r in range(num_rows)]
    lengths = offsets.new_tensor(lengths)
    reverse = torch.tensor([distinct.index(u) for u in linear], dtype=torch.int64)
    return lengths, complete(lengths), ids[[linear.index(u) for u in distinct]], reverse


@case(lambda d: (*repeated_ids(d)[2:], max(d.B, 1)))
def jagged_hash_size_cumsum(offsets, ids, stride):
    sizes = [max(ids[span].tolist(), default=-1) + 1 for span in spans(offsets[::stride])]
    return complete(offsets.new_tensor(sizes)), offsets.new_tensor(range(len(sizes) + 1))


@case(lambda d: (d.floats(d.total), d.ints(d.total, 5), 6))
def jagged_acc_weights_and_counts(weights, reverse, count):
    pairs = torch.stack([weights, torch.ones_like(weights)], 1)
    return torch.stack([pairs[reverse == u].sum(0) for u in range(count)])
