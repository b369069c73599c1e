"""Selecting rows and keys. Both may repeat or drop out, and a wrong total is an error."""

from torch import Tensor

from jagged import CheckError

from .._builder import Rows, Size, Value, dense, maximum, program, require, rows
from .._modes import traceable

_Permuted = tuple[Tensor, Tensor, Tensor | None]


@program(values=1, weights=1)
def _permute_sparse_data(
    permute: Value,
    lengths: Value,
    values: Value,
    weights: Value | None,
    stride: Size | None,
    permuted_lengths_sum: Size | None,
    *,
    by_row: bool,
) -> list[Value]:
    if by_row:
        lengths, stride = dense.flatten(lengths), 1
    moved = [values] if weights is None else [values, weights]
    return rows.permute(permute, lengths, moved, stride, permuted_lengths_sum)


def _permute(*arguments: Tensor | int | None, by_row: bool = False) -> _Permuted:
    results = _permute_sparse_data(*arguments, by_row=by_row)
    return results[0], results[1], results[2] if len(results) == 3 else None


@traceable
def permute_2D_sparse_data(
    permute: Tensor,
    lengths: Tensor,
    values: Tensor,
    weights: Tensor | None = None,
    permuted_lengths_sum: int | None = None,
) -> _Permuted:
    """Key `t` of the lengths (`[T, B]`), values and weights becomes their key `permute[t]`."""
    return _permute(permute, lengths, values, weights, None, permuted_lengths_sum)


@traceable
def permute_2D_sparse_data_input1D(
    permute: Tensor,
    lengths: Tensor,
    values: Tensor,
    stride: int,
    weights: Tensor | None = None,
    permuted_lengths_sum: int | None = None,
) -> _Permuted:
    """`permute_2D_sparse_data` on flat lengths, `stride` of them for each key."""
    return _permute(permute, lengths, values, weights, stride, permuted_lengths_sum)


@traceable
def permute_1D_sparse_data(
    permute: Tensor,
    lengths: Tensor,
    values: Tensor,
    weights: Tensor | None = None,
    permuted_lengths_sum: int | None = None,
) -> _Permuted:
    """Row `r` of the lengths, values and weights becomes their row `permute[r]`."""
    return _permute(permute, lengths, values, weights, None, permuted_lengths_sum, by_row=True)


@traceable
def permute_sequence_embeddings(
    permute: Tensor, lengths: Tensor, embeddings: Tensor
) -> tuple[Tensor, Tensor]:
    """`permute_2D_sparse_data` without weights."""
    return permute_2D_sparse_data(permute, lengths, embeddings)[:2]


@program(values=1)
def _jagged_index_select(
    values: Value, lengths: Value, indices: Value, num_dense_output_rows: Size | None
) -> list[Value]:
    source = Rows.by_lengths(values, lengths)
    new_lengths = dense.gather(lengths, indices.expect(1))
    picked = Rows.of_lengths(new_lengths, num_dense_output_rows)
    return [source.take(values, indices, picked), new_lengths]


@traceable
def jagged_index_select(
    values: Tensor, lengths: Tensor, indices: Tensor, num_dense_output_rows: int | None = None
) -> list[Tensor]:
    """The values and the lengths of the rows at `indices`."""
    return list(_jagged_index_select(values, lengths, indices, num_dense_output_rows))


def rows_of_samples(indices: Value, num_rows: Size, batch_size: Size) -> Value:
    """The rows of a keyed batch that hold the samples `indices`, for one key after another."""
    indices.expect(1, integers=True)
    num_keys = num_rows // maximum(batch_size, 1)
    message = "there are {} rows, which is not a multiple of the batch size {}"
    require((num_keys * batch_size).equals(num_rows), message, num_rows, batch_size)

    def row(t: Value, r: Value) -> Value:
        sample = indices[r].to("index")
        message = "indices[{}] is {}, but the batch size is {}"
        require(sample.below(batch_size), message, r, sample, batch_size)
        return (t * batch_size + sample).to("i64")

    return dense.flatten(dense.generate([num_keys, indices.size()], row))


@program(values=1, weights=1)
def _keyed_jagged_index_select_dim1(
    values: Value,
    lengths: Value,
    offsets: Value,
    indices: Value,
    batch_size: Size,
    weights: Value | None,
    selected_lengths_sum: Size | None,
) -> list[Value | None]:
    source = Rows.by_offsets(values, offsets)
    source.expect_entry_per_row(lengths.expect(1))
    picks = rows_of_samples(indices, lengths.size(), batch_size)
    spans = source.lengths()

    def length(r: Value) -> Value:
        row = picks[r].to("index")
        message = "lengths[{}] is {}, but offsets gives that row {} values"
        require(spans[row].equals(lengths[row]), message, row, lengths[row], spans[row])
        return lengths[row]

    new_lengths = dense.generate([picks.size()], length)
    picked = Rows.of_lengths(new_lengths, selected_lengths_sum)
    new_weights = None if weights is None else source.take(weights, picks, picked)
    return [source.take(values, picks, picked), new_lengths, new_weights]


@traceable
def keyed_jagged_index_select_dim1(
    values: Tensor,
    lengths: Tensor,
    offsets: Tensor,
    indices: Tensor,
    batch_size: int,
    weights: Tensor | None = None,
    selected_lengths_sum: int | None = None,
) -> list[Tensor]:
    """Selects the same samples of every key. Gives values, lengths and, if given, weights."""
    arguments = values, lengths, offsets, indices, batch_size, weights, selected_lengths_sum
    return list(_keyed_jagged_index_select_dim1(*arguments))


@program(input_group=1)
def _group_index_select_dim0(input_group: Value, indices_group: Value) -> Value:
    input_group.size(0)  # Refuses a tensor without axes.
    return dense.gather(input_group, indices_group.expect(1))


@traceable
def group_index_select_dim0(input_group: list[Tensor], indices_group: list[Tensor]) -> list[Tensor]:
    """`input[indices]` for each pair."""
    if len(input_group) != len(indices_group):
        raise CheckError(f"expected {len(input_group)} indices_group, but got {len(indices_group)}")
    pairs = zip(input_group, indices_group, strict=True)
    return [_group_index_select_dim0(*pair)[0] for pair in pairs]
