"""The `Jagged` container."""

import copy
import io

import numpy as np
import pyarrow as pa
import pytest
import torch
from jagged import CheckError
from jagged.torch import Jagged
from torch.testing import assert_close
from torch.utils import _pytree as pytree

ROWS = [[1, 2], [], [3, 4, 5]]


def example(dtype=torch.float32):
    return Jagged(torch.tensor([1, 2, 3, 4, 5], dtype=dtype), torch.tensor([0, 2, 2, 5]))


def with_slack():
    return Jagged(torch.tensor([9.0, 1, 2, 3, 4, 5, 9]), torch.tensor([1, 3, 3, 6]))


def rows(x):
    return [row.tolist() for row in x]


def shares(a, b):
    return a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()


def test_parts():
    x = with_slack()
    assert (len(x), x.lengths().tolist(), rows(x)) == (3, [2, 0, 3], ROWS)
    assert all(shares(row, x.values()) for row in x.unbind())
    assert Jagged(torch.empty(0), torch.tensor([0])).unbind() == ()


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_constructors_keep_the_values_and_the_index_type(dtype):
    values = example().values()
    for x in (
        Jagged.from_lengths(values, torch.tensor([2, 0, 3], dtype=dtype)),
        Jagged.from_row_ids(values, torch.tensor([0, 0, 2, 2, 2], dtype=dtype)),
    ):
        assert (rows(x), x.offsets().dtype) == (ROWS, dtype)
        assert x.values() is values


def test_unsorted_row_ids():
    ids = torch.tensor([2, 0, 2, 0, 2])
    x = Jagged.from_row_ids(torch.tensor([3, 1, 4, 2, 5]), ids, ids.max() + 2)
    assert rows(x) == [*ROWS, []]
    assert len(Jagged.from_row_ids(torch.empty(0), torch.empty(0, dtype=torch.int64))) == 0


def test_lists():
    assert rows(Jagged.from_list(example().unbind())) == ROWS


def test_an_empty_row_does_not_make_ids_floats():
    x = Jagged.from_list([torch.tensor([]), torch.tensor([2**24 + 1])])
    assert (x.dtype, rows(x)) == (torch.int64, [[], [2**24 + 1]])


def test_padding(device):
    x = with_slack().to(device)
    assert x.to_padded().tolist() == [[1, 2, 0], [0, 0, 0], [3, 4, 5]]
    assert x.to_padded(2, padding_value=-1).tolist() == [[1, 2], [-1, -1], [3, 4]]
    assert rows(Jagged.from_padded(x.to_padded(4), x.lengths())) == ROWS
    assert Jagged(x.values(), x.offsets()[:1]).to_padded().shape == (0, 0)


def test_padding_has_gradients_and_any_rank():
    x = example().with_values(torch.randn(5, 2, 3, requires_grad=True))
    y = Jagged.from_padded(x.to_padded(), x.lengths(), total=5)
    assert_close(y.values(), x.values())
    assert_close(torch.autograd.grad(y.values(), x.values(), x.values())[0], x.values())


def test_nested_tensors():
    x = with_slack()
    nested = x.to_nested()
    assert (rows(nested.unbind()), nested.sum().item()) == (ROWS, 15)
    assert shares(Jagged.from_nested(nested).values(), x.values())
    starts, lengths = torch.tensor([0, 1]), torch.tensor([1, 2])
    holes = torch.nested.narrow(torch.arange(6).view(2, 3), 1, starts, lengths, torch.jagged)
    assert rows(Jagged.from_nested(holes)) == [[0], [4, 5]]


@pytest.mark.parametrize("lists", [pa.list_, pa.large_list])
def test_arrow_shares_memory(lists):
    array = pa.array([[9], *ROWS, None], lists(pa.int64()))[1:4]
    x = Jagged.from_arrow(pa.chunked_array([array]))
    assert (rows(x), x.offsets().tolist()) == (ROWS, [0, 2, 2, 5])
    assert x.values().data_ptr() == array.values.buffers()[1].address + 8
    assert x.to_arrow().equals(array)
    assert x.to_arrow().values.buffers()[1].address == x.values().data_ptr()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bool])
def test_arrow_round_trip_with_dense_axes(dtype):
    x = with_slack().with_values((torch.rand(7, 3, 2) < 0.5).to(dtype).transpose(1, 2))
    assert x.to_arrow().to_pylist() == rows(x)
    assert rows(Jagged.from_arrow(x.to_arrow())) == rows(x)
    assert rows(Jagged.from_arrow(x[1:2].to_arrow())) == [[]]
    assert rows(Jagged.from_arrow(pa.chunked_array([], x.to_arrow().type))) == []


def test_indexing():
    x = with_slack()
    assert (x[0].tolist(), x[-1].tolist(), x[torch.tensor(1)].tolist()) == ([1, 2], [3, 4, 5], [])
    for index in (slice(1, None), slice(2, 1), slice(7, 9), slice(None, None, -2)):
        assert rows(x[index]) == ROWS[index]
    assert x[2:].values().tolist() == [3, 4, 5]
    assert shares(x[2:].values(), x.values())
    assert rows(x[[-1, 0, 0]]) == [ROWS[2], ROWS[0], ROWS[0]]
    assert rows(x[torch.tensor([False, True, True])]) == ROWS[1:]
    assert rows(x[[]]) == []


def test_indexing_by_other_sequences():
    assert rows(example()[np.arange(3)[::-2]]) == rows(example()[range(2, -1, -2)]) == ROWS[::-2]
    assert example()[np.array(2)].tolist() == ROWS[2]
    with pytest.raises(IndexError, match="takes one index"):
        example()[0, 1]


def test_to_converts_the_values_and_moves_both():
    x = example().to("meta", torch.float16)
    assert (x.dtype, x.offsets().dtype, x.offsets().is_meta) == (torch.float16, torch.int64, True)


def test_repr():
    assert repr(example(torch.int64)) == (
        "Jagged([[1, 2], [], [3, 4, 5]], shape=[3, *], total=5, dtype=torch.int64)"
    )
    assert repr(example().to("meta")) == (
        "Jagged(shape=[3, *], total=5, dtype=torch.float32, device='meta')"
    )
    many = Jagged.from_lengths(torch.ones(900_000, 8), torch.full([1000], 900))
    assert len(repr(many)) < 2000
    assert "offsets[1] is 9" in repr(Jagged(torch.ones(2), torch.tensor([0, 9])))


def test_pytree_and_saving():
    x = example()
    assert pytree.tree_map(lambda t: t.shape[0], x).offsets() == 4
    structure = pytree.tree_structure(x)
    assert pytree.treespec_loads(pytree.treespec_dumps(structure)) == structure
    file = io.BytesIO()
    torch.save(x, file)
    assert rows(torch.load(io.BytesIO(file.getvalue()))) == rows(copy.deepcopy(x)) == ROWS


V, O = example().values(), example().offsets()  # noqa: E741
ERRORS = [
    (lambda: Jagged(V, [0, 5]), TypeError, "offsets must be a tensor, but is a list"),
    (lambda: Jagged(V, O.float()), TypeError, "int32 or int64, but is torch.float32"),
    (lambda: Jagged(V, O[None]), ValueError, r"one axis, but has shape \[1, 4\]"),
    (lambda: Jagged(V, O[:0]), ValueError, "is empty"),
    (lambda: Jagged(example().to_nested(), O), TypeError, "values must be an ordinary tensor"),
    (lambda: Jagged(V.to_sparse(), O), TypeError, "is nested or sparse"),
    (lambda: Jagged(V[0], O), ValueError, "is a scalar"),
    (lambda: Jagged(V, O.to("meta")), ValueError, "offsets is on meta"),
    (lambda: Jagged(V, torch.tensor([0, 3, 2])).unbind(), CheckError, r"offsets\[2\] is 2"),
    (lambda: example().with_values(V[1:]), ValueError, "expected 5 values, but got 4"),
    (lambda: example()[3], IndexError, "row 3 is out of range for 3 rows"),
    (lambda: example()[[3]], IndexError, "index 3 is out of bounds"),
    (lambda: Jagged.from_list([]), ValueError, "at least one row"),
    (lambda: Jagged.from_list([V, V[None]]), ValueError, r"row 1 has shape \[1, 5\]"),
    (lambda: Jagged.from_row_ids(V, V.long(), 5), CheckError, "holds 5, but there are 5 rows"),
    (lambda: Jagged.from_row_ids(V, -V.long()), CheckError, "holds -5"),
    (lambda: Jagged.from_nested(V), TypeError, "expected a nested tensor"),
    (lambda: Jagged.from_arrow(pa.array([1])), TypeError, "but got int64"),
    (lambda: Jagged.from_arrow(pa.array([["a"]])), TypeError, "but got string"),
    (lambda: Jagged.from_arrow(pa.array([[1], None])), ValueError, "no nulls"),
    (lambda: Jagged.from_arrow(pa.array([[1, None]])), ValueError, "no nulls"),
    (lambda: example(torch.bfloat16).to_arrow(), TypeError, "no bfloat16"),
]


@pytest.mark.parametrize(("action", "kind", "message"), ERRORS, ids=[e[2] for e in ERRORS])
def test_errors(action, kind, message):
    with pytest.raises(kind, match=message):
        action()
