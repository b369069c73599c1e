"""How `jt.ops` takes its arguments: layouts, types, sizes that change, and bad input."""

import functools
import json
import math
from pathlib import Path

import pytest
import torch
from comparing import assert_same, floats_of, widen
from fbgemm_cases import CASES, Draw
from jagged import CheckError, CompileError
from jagged.torch import ops
from torch import tensor

RECORDING = Path(__file__).resolve().parents[3] / "shared" / "data" / "fbgemm-results.jsonl"


def decode(value):
    if isinstance(value, dict):
        return tensor(value["data"], dtype=getattr(torch, value["dtype"])).view(value["shape"])
    return [decode(item) for item in value] if isinstance(value, list) else value


@pytest.mark.skipif(not RECORDING.exists(), reason="no recording")
def test_recorded_calls_of_fbgemm():
    calls = [json.loads(line) for line in RECORDING.read_text(encoding="utf-8").splitlines()]
    assert len(calls) == 80
    for call in calls:
        arguments, gradients = decode(call["args"]), call.get("grads", {})
        inputs = [arguments[int(position)].requires_grad_() for position in gradients]
        found = getattr(ops, call["op"])(*arguments)
        assert_same(list(found) if isinstance(found, tuple) else found, decode(call["result"]))
        if inputs:
            found = torch.autograd.grad(floats_of(found)[0], inputs, decode(call["cotangent"]))
            assert_same(list(found), decode(list(gradients.values())))


def test_strided_inputs():
    wide = torch.arange(18.0).view(6, 3)
    indices = tensor([2, 1, 0, 1])[::2]
    values, lengths = ops.jagged_index_select(wide[:, 1:2], tensor([1, 2, 3]), indices)
    assert (values.flatten().tolist(), lengths.tolist()) == ([10, 13, 16, 1], [3, 1])


def test_results_do_not_alias_inputs():
    lengths, values = tensor([1, 2]), tensor([1.0, 2, 3])
    for result in ops.permute_1D_sparse_data(tensor([0, 1], dtype=torch.int32), lengths, values)[
        :2
    ]:
        result.zero_()
    assert (lengths.tolist(), values.tolist()) == ([1, 2], [1, 2, 3])


def test_integers_never_pass_through_floats():
    ids, offsets, padding = tensor([16777217, 2**53 + 1, 5]), [tensor([0, 1, 3])], 2**60 + 1
    padded = ops.jagged_to_padded_dense(ids, offsets, [2], padding)
    assert padded.tolist() == [[16777217, padding], [2**53 + 1, 5]]
    assert ops.dense_to_jagged(padded, offsets)[0].tolist() == ids.tolist()


def test_a_size_may_be_a_tensor():
    lengths = tensor([1, 2])
    assert ops.pack_segments(torch.ones(3, 2, 3), lengths, lengths.max()).shape == (2, 2, 2, 3)


def test_cut_values_reach_nothing():
    x = tensor([[1.0], [math.nan], [2]]).expand(3, 3).clone().requires_grad_()
    n, offsets, pairs = tensor([2, 1]), tensor([0, 2, 3]), tensor([0, 4, 5])
    z = ops.sll_jagged_jagged_bmm_jagged_out(x, x, n, offsets, n, offsets, n * n, pairs, 1, False)
    z.sum().backward()
    assert (z.tolist(), x.grad[:, 0].tolist()) == ([3, 0, 0, 0, 12], [2, 0, 4])


def test_a_compiled_graph_takes_any_offset_per_key():
    op, (draw, define) = ops.stacked_jagged_1d_to_dense, CASES["stacked_jagged_1d_to_dense"]
    torch.compiler.reset()
    compiled = torch.compile(lambda *x: op(*x), fullgraph=True, dynamic=True, backend="eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for arguments in (draw(Draw(seed, tame=True)) for seed in (5, 6)):
            assert_same(compiled(*arguments), define(*arguments))


def test_autocast_narrows_products_and_promotes_sums():
    bmm, add = CASES["jagged_dense_bmm"], CASES["jagged_dense_elementwise_add"]
    factors, (x, offsets, y) = bmm.draw(Draw(3)), add.draw(Draw(3))
    with torch.autocast("cpu", torch.bfloat16):
        product, _ = ops.jagged_dense_bmm(*factors)
        total = ops.jagged_dense_elementwise_add(x.bfloat16(), offsets, y)
    assert (product.dtype, total.dtype) == (torch.bfloat16, torch.float32)
    assert_same(product, bmm.define(*widen(factors))[0])
    assert_same(total, add.define(x.bfloat16().float(), offsets, y))


X, OFFSETS, LENGTHS = torch.ones(4, 3), tensor([0, 3, 4]), tensor([3, 1])
FIRST_TWICE = tensor([0, 0], dtype=torch.int32)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("jagged_softmax", (X, tensor([0, 3, 2, 4]), 4), r"x_offsets: offsets\[2\] = 2 is below"),
        ("jagged_softmax", (X, tensor([0, -1, 4]), 4), r"x_offsets: offsets\[1\] = -1 is negative"),
        ("jagged_softmax", (X, OFFSETS, -1), "-1"),
        ("jagged_2d_to_dense", (X, tensor([0, 2, 9]), 4), r"offsets\[2\] = 9 is past the extent 4"),
        ("jagged_to_padded_dense", (X, [OFFSETS], [2, 2]), "expected 1 max_lengths, but got 2"),
        ("jagged_to_padded_dense", (X, [], []), "expected 1 to 5 levels of offsets, but got 0"),
        ("dense_to_jagged", (torch.ones(2, 3, 3), [OFFSETS], 3), "past the extent 3"),
        ("dense_to_jagged", (torch.ones(5, 3, 3), [OFFSETS], 4), "axis 0 of dense is 5, but the number of rows"),
        ("jagged_dense_elementwise_mul", (X, [OFFSETS], torch.ones(2, 3)), "expected y to have 3 axes, but got 2"),
        ("jagged_dense_elementwise_add", (X, [OFFSETS], torch.ones(2, 3, 1)), "axis 2 of y is 1, but axis 1 of x_values is 3"),
        ("jagged_dense_bmm", (X, OFFSETS, torch.ones(2, 5, 2), 4), "axis 1 of y is 5, but axis 1 of x_values is 3"),
        ("batched_dense_vec_jagged_2d_mul", (torch.ones(5, 2), torch.ones(4, 6), OFFSETS), "5, which is not a multiple of the 2 rows"),
        ("batched_dense_vec_jagged_2d_mul", (torch.ones(4, 2), X, OFFSETS), "3, which is not a multiple of the 2 heads"),
        ("jagged_1d_to_dense", (LENGTHS.int(), OFFSETS // 2, 2, 2**31), "2147483648, which torch.int32 cannot hold"),
        ("jagged_to_padded_dense", (LENGTHS, [OFFSETS // 2], [2], -math.inf), "-inf, which torch.int64 cannot hold"),
        ("expand_into_jagged_permute", (FIRST_TWICE, -OFFSETS, OFFSETS, 4), "input_offset puts row 0 at 0 to -3"),
        ("block_bucketize_sparse_features", (LENGTHS, X[:, 0].long(), False, False, tensor([-2]), 2), r"block_sizes\[0\] is -2"),
        ("jagged_unique_indices", (tensor([0, 5, 9]), tensor([0, 1, 2]), OFFSETS, tensor([4, 0, 1, -1])), "id -1 for key 1, but its table has 4"),
        ("jagged_unique_indices", (tensor([0, 5, 9]), tensor([0, 2]), OFFSETS, tensor([5, 0, 1, 0])), "id 5 for key 0, but its table has 5"),
        ("jagged_unique_indices", (tensor([0, 0, 9]), tensor([0, 2]), OFFSETS, tensor([8, 9, 1, 0])), "id 9 for key 0, but its table has 9"),
        ("jagged_unique_indices", (tensor([0, 9, 3]), tensor([0, 1, 2]), tensor([0, 4, 4]), tensor([4, 0, 1, 2])), r"cumsum\[2\] is 3, which is below"),
        ("jagged_hash_size_cumsum", (OFFSETS.int(), tensor([2**32 + 4, 0, 1, 2]), 1), "first . keys have more entries than i32"),
        ("jagged_hash_size_cumsum", (OFFSETS, tensor([2**62, 0, 1, 2**62]), 1), "first 2 keys have more entries than i64"),
        ("regroup_keyed_tensor", ([X], [["a", "b"]], [[-1, 2]], [["b"]]), "'a' has the negative length -1"),
        ("jagged_index_select", (X, LENGTHS, tensor([0, 0]), 5), "hold 6 values, but the total is given as 5"),
        ("jagged_index_select", (X, LENGTHS, tensor([0, 0]), 7), "hold 6 values, but the total is given as 7"),
        ("jagged_index_select", (X, LENGTHS, tensor([2])), r"indices\[0\] = 2"),
        ("permute_1D_sparse_data", (FIRST_TWICE, LENGTHS, X[:, 0], X[1:, 0]), "axis 0 of weights is 3"),
        ("keyed_jagged_index_select_dim1", (X[:, 0], LENGTHS, OFFSETS, tensor([1]), 1, X[:, 0]), r"indices\[0\] is 1, but the batch size is 1"),
        ("keyed_jagged_index_select_dim1", (X[:, 0], LENGTHS + 1, OFFSETS, tensor([1]), 2, X[:, 0]), r"lengths\[1\] is 2, but offsets gives that row 1"),
        ("invert_permute", (FIRST_TWICE,), "permute is no permutation, as it lacks 1"),
        ("jagged_slice", (X[:, 0], LENGTHS, tensor([0, 2]), 1), r"start\[1\] is 2, but the row has 1"),
        ("jagged_slice", (X[:, 0], LENGTHS, tensor([0, 0]), -1), "slice_length is -1"),
        ("masked_select_jagged_1d", (X[:, 0], LENGTHS, tensor([True])), "axis 0 of mask is 1"),
        ("get_source_mask", (LENGTHS, LENGTHS, 9), "hold 8 values, but the total is given as 9"),
        ("stacked_jagged_1d_to_dense", (X[:, 0], LENGTHS[:, None], [0, 2, 4], [1, 1], 0), r"offset_per_key\[1\] is 2"),
        ("regroup_keyed_tensor", ([X], [["a"]], [[3]], [["b"]]), "the key 'b' of groups"),
        ("regroup_keyed_tensor", ([X, X], [["a"], ["b"]], [[4], [2]], [["a"], [], []]), r"permutes\[0\] lies outside"),
        ("sll_jagged2_to_padded_dense", (X[:, 0], OFFSETS, 2, 0.0), "row 0 of values has 3 values, which is not the square"),
    ],
)  # fmt: skip
def test_bad_arguments(name, arguments, message):
    with pytest.raises(CheckError, match=message):
        getattr(ops, name)(*arguments)


def test_an_error_of_a_transform_names_the_op():
    with pytest.raises(CompileError, match=r"^jagged_softmax: 'jagged.partition' op"):
        torch.vmap(lambda offsets: ops.jagged_softmax(X, offsets, 4)[0])(OFFSETS[None])


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize(
    "wrap", [lambda f: f, functools.partial(torch.compile, backend="aot_eager", fullgraph=True)]
)
def test_an_error_names_the_op_and_the_argument_in_a_graph_too(wrap, requires_grad):
    def softmax(x, offsets):
        return ops.jagged_softmax(x, offsets, 4)[0]

    x = X.clone().requires_grad_(requires_grad)
    message = r"^jagged_softmax: x_offsets: offsets\[2\] = 9"
    with pytest.raises(CheckError, match=message):
        wrap(softmax)(x, tensor([0, 2, 9]))
    with pytest.raises(CheckError, match=message):
        torch.vmap(softmax, (0, None))(x[None], tensor([0, 2, 9]))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("jagged_softmax", (X.long(), OFFSETS, 4), "expected values to hold floats, but got i64"),
        ("asynchronous_complete_cumsum", (tensor([True]),), "t_in to hold numbers, but got bool"),
        ("jagged_softmax", (X, OFFSETS.float(), 4), "expected x_offsets to hold int32 or int64"),
        ("jagged_softmax", (X, [0, 3, 4], 4), "x_offsets: expected a tensor, but got list"),
        ("jagged_softmax", (X, OFFSETS, 2.5), "max_L: 'float' object"),
        ("jagged_to_padded_dense", (X, OFFSETS, [2]), "offsets: expected a list, but got Tensor"),
        ("jagged_to_padded_dense", (X, [OFFSETS], [2], None), "padding_value must be a number"),
        ("jagged_softmax", (X.numpy(), OFFSETS, 4), "values: expected a tensor, but got ndarray"),
        ("jagged_jagged_bmm", (None, X, OFFSETS, 4), "x_values: expected a tensor"),
        ("batched_dense_vec_jagged_2d_mul", (X, X, [0, 4]), "a_offsets: expected a tensor"),
        ("stacked_jagged_2d_to_dense", (X, [[4]], [0, 4], [2]), "lengths: expected a tensor"),
        ("kt_regroup_arguments", ([X], [["a"]], [[3]], [["a"]]), "embs: expected a tensor"),
        ("jagged_2d_to_dense", (X.to_sparse(), OFFSETS, 2), "values to be a strided tensor"),
        ("jagged_2d_to_dense", (X.cfloat(), OFFSETS, 2), "values has the unsupported dtype"),
    ],
)
def test_arguments_of_the_wrong_type(name, arguments, message):
    with pytest.raises(TypeError, match=message):
        getattr(ops, name)(*arguments)
