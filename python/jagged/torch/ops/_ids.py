"""Ops on the ids of a keyed batch: dealing them to ranks, and removing repeats."""

from collections.abc import Sequence

from torch import Tensor

from .._builder import (
    Row,
    Rows,
    Size,
    Value,
    branch,
    dense,
    index,
    loop,
    maximum,
    minimum,
    program,
    require,
    select,
)
from .._modes import traceable
from ._ranges import positions


def _rows_by_key(num_rows: Size, num_keys: Size) -> Rows:
    """Divides rows evenly among keys."""
    stride = num_rows // maximum(num_keys, 1)
    message = "there are {} rows, which is not a multiple of the {} keys"
    require((stride * num_keys).equals(num_rows), message, num_rows, num_keys)
    return Rows.of_offsets(dense.arange(num_keys + 1, "i64") * stride, num_rows)


def _values_by_key(values: Value, offsets: Value, keys: Rows) -> Rows:
    return Rows.by_offsets(values, dense.gather(offsets, keys.offsets()))


def _in_equal_blocks(u: Value, size: Value, blocks: Value, local: Size) -> tuple[Value, Value]:
    """The bucket and the new id of the id `u`. Each rank has `local` of the blocks."""
    inside = u.below(size * blocks)
    divisor = select(inside, size * local, blocks)
    quotient = u // divisor
    rest = u - quotient * divisor
    return select(inside, quotient, rest // local), select(inside, rest, quotient)


def _between_bounds(
    u: Value, size: Value, blocks: Value, ranks: Size, bounds: Value, first: Value
) -> tuple[Value, Value]:
    """The same for buckets that start at `bounds[first:]`. With a `size` of 0, ids take turns."""
    interleaved = size.equals(0)
    probe = select(interleaved, (u % blocks) * (bounds[first + ranks] // blocks), u)
    below = loop(ranks + 1, index(0), lambda w, n: n + select(probe.below(bounds[first + w]), 0, 1))
    bucket = below - 1
    inside = bucket.below(ranks)
    local = branch(inside, lambda: u - bounds[first + bucket], lambda: (u // ranks).to("i64"))
    return select(inside, bucket, probe % ranks), select(interleaved, u // blocks, local)


@program()
def _block_bucketize_sparse_features(
    lengths: Value,
    indices: Value,
    block_sizes: Value,
    my_size: Size,
    weights: Value | None,
    batch_size_per_feature: Value | None,
    block_bucketize_pos: Sequence[Value],
    total_num_blocks: Value | None,
    keep_orig_idx_per_feature: Value | None,
    *,
    bucketize_pos: bool,
    sequence: bool,
    keep_orig_idx: bool,
) -> list[Value | None]:
    require(my_size > 0, "my_size is {}, but must be positive", my_size)
    lengths, dtype = dense.flatten(lengths), indices.expect(1, integers=True).dtype
    source = Rows.by_lengths(indices, lengths, exact=True)
    num_rows, num_keys = lengths.size(), block_sizes.expect(1, integers=True).size()
    if batch_size_per_feature is None:
        keys = _rows_by_key(num_rows, num_keys)
    else:
        keys = Rows.of_lengths(batch_size_per_feature, num_rows)
        keys.expect_entry_per_row(block_sizes)
    for part in block_bucketize_pos:
        part.expect(1, integers=True).expect_size(0, my_size + 1, "my_size + 1")
    if block_bucketize_pos:
        block_sizes.expect_size(0, len(block_bucketize_pos), "the number of block_bucketize_pos")
        bounds = dense.concat([part.to("i64") for part in block_bucketize_pos])

    def place(t: Value, original: Value) -> tuple[Value, Value]:
        u, size = original.to("i64", unsigned=True), block_sizes[t].to("i64")
        blocks = (index(my_size) if total_num_blocks is None else total_num_blocks[t]).to("i64")
        message = "total_num_blocks[{}] is {}, which is not a positive multiple of my_size"
        if total_num_blocks is not None:
            require((blocks > 0) & (blocks % my_size).equals(0), message, t, blocks)
        if block_bucketize_pos:
            bucket, new = _between_bounds(u, size, blocks, my_size, bounds, t * (my_size + 1))
        else:
            local = 1 if total_num_blocks is None else blocks // my_size
            bucket, new = _in_equal_blocks(u, size, blocks, local)
        if keep_orig_idx_per_feature is not None:
            return bucket, select(keep_orig_idx_per_feature[t], original, new.to(dtype))
        return bucket, original if keep_orig_idx else new.to(dtype)

    def place_key(key: Row, ids: Value) -> list[Value]:
        size = block_sizes[key.index]
        require(size >= 0, "block_sizes[{}] is {}, which is negative", key.index, size)
        return [
            dense.generate([key.length], lambda i: place(key.index, ids[i])[0].to("i32")),
            dense.generate([key.length], lambda i: place(key.index, ids[i])[1]),
        ]

    by_key = _values_by_key(indices, source.offsets(), keys)
    buckets, new_ids = by_key.map_many(place_key, (indices, by_key))

    # Values are in the order of their rows, so a stable sort by bucket gives (bucket, row).
    row_of = source.broadcast(dense.arange(num_rows, "i64"))
    _, order = dense.sort(buckets)
    ones = dense.generate([indices.size()], lambda _: index(1).to(lengths.dtype))
    return [
        dense.scatter_add(ones, my_size * num_rows, buckets * num_rows + row_of),
        dense.gather(new_ids, order),
        None if weights is None else dense.gather(source.expect_values(weights), order),
        dense.gather(positions(source, dtype), order) if bucketize_pos else None,
        dense.invert(order).to(dtype) if sequence else None,
    ]


@traceable
def block_bucketize_sparse_features(
    lengths: Tensor,
    indices: Tensor,
    bucketize_pos: bool,
    sequence: bool,
    block_sizes: Tensor,
    my_size: int,
    weights: Tensor | None = None,
    batch_size_per_feature: Tensor | None = None,
    max_B: int = -1,
    block_bucketize_pos: list[Tensor] | None = None,
    keep_orig_idx: bool = False,
    total_num_blocks: Tensor | None = None,
    keep_orig_idx_per_feature: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None]:
    """Deals ids to `my_size` ranks, so that the rows become `(rank, key, sample)`.

    Gives the lengths, the ids and, where asked for, the weights, each id's old position in its
    row, and the new place of each old one.
    """
    new_lengths, new_ids, *others = _block_bucketize_sparse_features(
        lengths,
        indices,
        block_sizes,
        my_size,
        weights,
        batch_size_per_feature,
        block_bucketize_pos or [],
        total_num_blocks,
        keep_orig_idx_per_feature,
        bucketize_pos=bucketize_pos,
        sequence=sequence,
        keep_orig_idx=keep_orig_idx,
    )
    new_weights, old_positions, places = (
        others.pop(0) if wanted else None
        for wanted in (weights is not None, bucketize_pos, sequence)
    )
    return new_lengths, new_ids, new_weights, old_positions, places


def _linear_ids(ids: Value, by_key: Rows, bases: Value, tables: Rows) -> Value:
    """Adds its key's base to each id. One outside its table would pass for an id of another."""
    bounds = tables.offsets()
    shared_ends = tables.broadcast(dense.generate([tables.count()], lambda g: bases[bounds[g + 1]]))

    def shift(key: Row, ids_of_key: Value, shared_end: Value) -> Value:
        base, next_base = bases[key.index], bases[key.index + 1]
        message = "hash_size_cumsum[{}] is {}, which is below the entry before it, {}"
        require(next_base >= base, message, key.index + 1, next_base, base)
        size = select(next_base > base, next_base, shared_end[()]) - base

        def linear(i: Value) -> Value:
            u = ids_of_key[i].to("i64")
            message = "indices has the id {} for key {}, but its table has {} entries"
            require(u.below(size), message, u, key.index, size)
            return base + u

        return dense.generate([key.length], linear)

    return by_key.map(shift, (ids, by_key), shared_ends)


@program()
def _jagged_unique_indices(
    hash_size_cumsum: Value, hash_size_offsets: Value, offsets: Value, indices: Value
) -> list[Value]:
    source = Rows.by_offsets(indices.expect(1, integers=True), offsets, exact=True)
    num_keys = hash_size_cumsum.expect(1, integers=True).size() - 1
    keys = _rows_by_key(source.count(), num_keys)
    by_key = _values_by_key(indices, source.offsets(), keys)
    tables = Rows.of_offsets(hash_size_offsets, num_keys)
    ranked, order = dense.sort(_linear_ids(indices, by_key, hash_size_cumsum.to("i64"), tables))
    is_first = dense.generate(
        [indices.size()], lambda p: p.equals(0) | (ranked[maximum(p - 1, 0)] < ranked[p])
    )
    reverse = dense.gather(dense.cumsum("inclusive", is_first.to("i64")), dense.invert(order)) - 1

    # The distinct ids of a group of keys are adjacent, and are spread evenly over its rows.
    groups = Rows.of_offsets(dense.gather(keys.offsets(), tables.offsets()), source.count())
    by_group = _values_by_key(indices, source.offsets(), groups)
    counts = by_group.reduce("max", reverse, -1) - by_group.reduce("min", reverse, 0) + 1

    def spread(group: Row, count: Value) -> Value:
        def length(r: Value) -> Value:
            extra = minimum(maximum(count[()] % group.length - r, 0), 1)
            return (count[()] // group.length + extra).to(offsets.dtype)

        return dense.generate([group.length], length)

    lengths = groups.map(spread, counts)
    unique = dense.compact(dense.gather(indices, order), is_first)
    return [lengths, dense.cumsum("complete", lengths), unique, reverse]


@traceable
def jagged_unique_indices(
    hash_size_cumsum: Tensor, hash_size_offsets: Tensor, offsets: Tensor, indices: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Removes repeated ids. Gives lengths, offsets, the ids, and each old id's new place."""
    lengths, new_offsets, unique, reverse = _jagged_unique_indices(
        hash_size_cumsum, hash_size_offsets, offsets, indices
    )
    return lengths, new_offsets, unique, reverse


@program()
def _jagged_hash_size_cumsum(offsets: Value, indices: Value, batch_size: Size) -> list[Value]:
    require(batch_size > 0, "batch_size is {}, but must be positive", batch_size)
    source = Rows.by_offsets(indices.expect(1, integers=True), offsets)
    num_keys = source.count() // maximum(batch_size, 1)
    message = "there are {} rows, which is not a multiple of the batch size {}"
    require((num_keys * batch_size).equals(source.count()), message, source.count(), batch_size)
    by_key = _values_by_key(indices, source.offsets(), _rows_by_key(source.count(), num_keys))
    largest = by_key.reduce("max", indices, -1).to("i64")
    sums = dense.cumsum(
        "complete", dense.generate([num_keys], lambda t: maximum(largest[t], -1) + 1)
    )

    def narrow(t: Value) -> Value:
        bound = sums[t].to(offsets.dtype)
        message = f"the tables of the first {{}} keys have more entries than {offsets.dtype} holds"
        require((sums[t] >= 0) & bound.to("i64").equals(sums[t]), message, t)
        return bound

    return [dense.generate([num_keys + 1], narrow), dense.arange(num_keys + 1, offsets.dtype)]


@traceable
def jagged_hash_size_cumsum(
    offsets: Tensor, indices: Tensor, batch_size: int
) -> tuple[Tensor, Tensor]:
    """The first two arguments of `jagged_unique_indices`, with a table for each key."""
    cumsum, groups = _jagged_hash_size_cumsum(offsets, indices, batch_size)
    return cumsum, groups


@program()
def _jagged_acc_weights_and_counts(
    weights: Value, reverse_indices: Value, num_unique_indices: Size
) -> Value:
    weights.expect(1, floats=True)
    reverse_indices.expect(1).expect_size(0, weights.size(), "that of weights")
    ones = dense.generate([weights.size()], lambda _: index(1).to("i32"))
    sums, counts = (
        dense.scatter_add(terms, num_unique_indices, reverse_indices).to("f32")
        for terms in (weights.to("f32"), ones)
    )
    return dense.concat([dense.split(x, 0, [num_unique_indices, 1]) for x in (sums, counts)], 1)


@traceable
def jagged_acc_weights_and_counts(
    weights: Tensor, reverse_indices: Tensor, num_unique_indices: int
) -> Tensor:
    """For each distinct id, the sum of its weights and its count, in float32."""
    return _jagged_acc_weights_and_counts(weights, reverse_indices, num_unique_indices)[0]
