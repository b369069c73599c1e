"""Selection."""

import torch

from .batches import case, cat, rows


def picks(d, count, dtype=torch.int32):
    """FBGEMM's gradients are right only if each is picked once."""
    return d.shuffled(count, dtype) if d.tame else d.ints(d.random.randint(0, 5), count, dtype)


def select(values, lengths, indices):
    parts = rows(values, lengths)
    return cat([parts[i] for i in indices], values)


def keyed_permute(d):
    lengths, total = d.keyed()
    permute = picks(d, 3)
    hint = d.random.choice([None, int(lengths[permute].sum())])
    return permute, lengths, d.ints(total, 99, torch.int64), d.floats(total), hint


@case(keyed_permute)
def permute_2D_sparse_data(permute, lengths, values, weights, _):
    moved = (select(x, lengths.sum(1), permute) for x in (values, weights))
    return lengths[permute], *moved


def flat_permute(d):
    permute, lengths, values, weights, hint = keyed_permute(d)
    return permute, lengths.flatten(), values, d.B, weights, hint


@case(flat_permute)
def permute_2D_sparse_data_input1D(permute, lengths, values, stride, weights, _):
    lengths, *moved = permute_2D_sparse_data(permute, lengths.view(3, stride), values, weights, _)
    return lengths.flatten(), *moved


@case(lambda d: (picks(d, d.B), d.lengths, d.floats(d.total)))
def permute_1D_sparse_data(permute, lengths, values):
    return lengths[permute], select(values, lengths, permute), None


@case(lambda d: [x for i, x in enumerate(keyed_permute(d)) if i in (0, 1, 3)])
def permute_sequence_embeddings(permute, lengths, embeddings):
    return lengths[permute], select(embeddings, lengths.sum(1), permute)


@case(lambda d: (d.floats(d.total, d.D), d.lengths, d.ints(7, d.B)))
def jagged_index_select(values, lengths, indices):
    return [select(values, lengths, indices), lengths[indices]]


def keyed_select(d):
    lengths, _ = d.keyed()
    offsets, extent = d.place(lengths.flatten())
    return d.floats(extent), lengths.flatten(), offsets, d.ints(4, d.B), d.B, d.floats(extent)


@case(keyed_select)
def keyed_jagged_index_select_dim1(values, lengths, offsets, indices, stride, weights):
    chosen = [t * stride + i for t in range(3) for i in indices.tolist()]
    values, weights = (select(x[offsets[0] :], lengths, chosen) for x in (values, weights))
    return [values, lengths[chosen], weights]


@case(lambda d: ([d.floats(4, d.D), d.floats(4, d.D)], [d.ints(d.B, 4), d.ints(d.B, 4)]))
def group_index_select_dim0(inputs, indices):
    return [x[i] for x, i in zip(inputs, indices, strict=True)]


def starts(d):
    return torch.tensor([d.random.randint(0, n) for n in d.lengths.tolist()], dtype=d.index)


@case(lambda d: (d.floats(d.total), d.lengths, starts(d), d.N))
def jagged_slice(values, lengths, start, count):
    parts = [row[i : i + count] for row, i in zip(rows(values, lengths), start, strict=True)]
    return cat(parts, values), lengths.new_tensor([len(part) for part in parts])


@case(lambda d: (d.floats(d.total), d.lengths, d.random.randint(0, 4)))
def jagged_1d_to_truncated_values(values, lengths, count):
    return cat([row[:count] for row in rows(values, lengths)], values)


@case(lambda d: (d.floats(d.total), d.lengths, d.ints(d.total, 2, torch.bool)))
def masked_select_jagged_1d(values, lengths, mask):
    return values[mask], lengths.new_tensor([int(row.sum()) for row in rows(mask, lengths)])
