"""The results of a body, what its program doesn't depend on, and its errors."""

import copy
import inspect

import jagged
import jagged.torch as jt
import pytest
import torch
import torch.nn.functional as F
from row_loops import call, check, make_inputs
from torch import nn
from torch.utils.checkpoint import checkpoint


def test_results_share_offsets_where_they_can():
    x, z = (make_inputs()[name] for name in "xz")

    def body(x, z):
        return torch.cat([x[:1], x[1:]]), (x @ z.T).sum(0), x[:2], x[:2] * 2, x.sum(0)

    same, other, first, twice, dense = jt.map_rows(body)(x, z)
    assert same.offsets() is x.offsets() and other.offsets() is z.offsets()
    assert first.offsets() is twice.offsets()
    assert first.offsets().tolist() == [0, 2, 2, 3, 5, 7] and first.values().shape == (7, 4)
    assert dense.shape == (5, 4)


def test_totals_remove_the_wait_and_are_checked():
    x, z = (make_inputs()[name] for name in "xz")
    mapped = jt.map_rows(lambda x, z: (x[:2], torch.cat([x, z]), x @ z.T))
    assert "waits" in mapped.explain(x, z)
    assert "waits" not in mapped.with_totals(7, 43).explain(x, z)
    assert [result.lengths().sum() for result in mapped.with_totals(7, 43)(x, z)] == [7, 24, 43]
    for totals in ((6, 43), (7, 44)):
        with pytest.raises(jagged.CheckError):
            mapped.with_totals(*totals)(x, z)


@pytest.mark.parametrize(
    "body",
    [
        lambda x, k: (x[1:] @ x[:-1].T).softmax(1).sum(0).sum(),
        lambda x, k: x[-5:].cumsum(0).sum(0) + x[k:].sort(0).values.sum(0),
        lambda x, k: x[x[:, 0] > 0].softmax(0).square().sum(0),
    ],
)
def test_shorter_intermediates_need_no_wait(body):
    assert "waits" not in jt.map_rows(body).explain(*(make_inputs()[name] for name in "xk"))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int64], ids=str)
def test_shifts_past_the_width_of_the_type(dtype):
    counts = jt.Jagged.from_list([torch.tensor([-1, 0, 7, 8, 63, 64, 70], dtype=dtype)])

    def shift(n):
        return torch.stack([-3 << n, -3 >> n, 3 >> n], 1)

    assert jt.map_rows(shift)(counts).values().tolist() == shift(counts.values()).tolist()


def test_a_tensor_that_is_not_read_gets_no_gradient():
    layer = nn.Linear(4, 4).double()
    call(lambda x: x.to(layer.bias.dtype) @ layer.weight).values().sum().backward()
    assert layer.weight.grad is not None and layer.bias.grad is None


def line_of(body):
    return f"test_row_results.py:{inspect.getsourcelines(body)[1]}:"


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


COUNTER = torch.zeros(())
NORM = nn.BatchNorm1d(4).double()
STATELESS_NORM = nn.BatchNorm1d(4, track_running_stats=False).double()
HOOKED = nn.Identity()
HOOKED.register_full_backward_hook(lambda module, inputs, outputs: (-inputs[0],))

REFUSED = [
    (lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), "does not support cond"),
    (lambda x: HOOKED(x), "backward hook"),
    (lambda x: checkpoint(torch.sin, x, use_reentrant=True), "use_reentrant=False"),
    (lambda x: x[: int(x.shape[0] / 2)], "a number, which differs .*sym_int"),
    (lambda x: x.mul_(2), "cannot write to an argument"),
    (lambda x: x[:, 0].zero_(), "cannot write to an argument"),
    (lambda x: x * COUNTER.add_(1), "captured tensor"),
    (lambda x: x.sum(0).expand(3, 4).add_(1), "overlap"),
    (lambda x: NORM(x), "BatchNorm in training mode"),
    (lambda x: STATELESS_NORM(x), "BatchNorm in training mode"),
    (lambda x: Reversed.apply(x), "custom autograd.Function"),
    (lambda x: x / len(x), r"x.shape\[0\] for len"),
    (lambda x: x if x.shape[0] > 2 else -x, "differs between rows"),
    (lambda x: x if x.sum() > 0 else -x, "torch.where"),
    (lambda x: x if x.sum().item() > 0 else -x, "torch.where"),
    (lambda x: sum(token for token in x), "differs between rows"),
    (lambda x: x.tolist(), "cannot read"),
    (lambda x: x.lgamma(), "does not support aten.lgamma"),
    (lambda x: x.to(torch.complex64), "does not support torch.complex64"),
    (lambda x: x @ x.new_ones(5, 2), "4 and 5"),
    (lambda x: x.half() @ torch.ones(4, 2), "one type"),
    (lambda x: x[:, 4], "out of range"),
    (lambda x: x.sum(2), "out of range"),
    (lambda x: x.sum().backward(), "torch.func.grad"),
    (lambda x: x.byte(), "uint8"),
    (lambda ids: ids.softmax(0), "softmax needs floats, but got torch.int64"),
    (lambda ids: F.layer_norm(ids[:, None], [1]), "needs floats"),
    (lambda ids: ids.var(), "PyTorch refuses this var"),
    (lambda ids: ids.masked_fill(ids, 1), "boolean mask"),
    (lambda ids: ids.int().masked_fill(ids > 0, 2**40), "overflow"),
    (lambda x: x & x, "PyTorch refuses this bitwise_and"),
    (lambda x: x << 1, "PyTorch refuses"),
    (lambda x: x.dot(x), "1D tensors expected"),
    (lambda x: x.div(2, rounding_mode="up"), "rounding_mode"),
    (lambda x: x.repeat(1, -1), "at least 0, but got -1"),
    (lambda x: x.topk(-1).values, "at least 0, but got -1"),
    (lambda x: x[:, :1].expand(-1, -2), "at least 0, but got -2"),
    (lambda x: x.unfold(1, 2, 0), "windows of 2 entries, 0 apart"),
    (lambda x: x.diagonal(0, 1, 1), "two dimensions"),
    (lambda x: jt.ops.asynchronous_complete_cumsum(x), "cannot call map_rows or jt.ops"),
    (lambda x: x.T, "move that axis first"),
]


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
@pytest.mark.parametrize(("body", "message"), REFUSED)
def test_errors_point_at_the_line(body, message):
    with pytest.raises(jt.TraceError, match=message) as error:
        call(body)
    assert line_of(body) in str(error.value)
    assert COUNTER == 0 and NORM.num_batches_tracked == 0


def test_an_error_in_a_module_of_pytorch_points_at_the_call():
    with pytest.raises(jt.TraceError, match=r"test_row_results.py:\d+: .*BatchNorm"):
        jt.map_rows(NORM)(make_inputs()["x"])


FAILING = [
    (lambda x: x[-1], "index -1 is out of range for a size of 0 in row 1"),
    (lambda full, k: full[k], "index 4 is out of range for a size of 2 in row 2"),
    (lambda x, z: x + z, "expected equal sizes, but got 3 and 2 in row 0"),
    (lambda x, table: x + table[:5][: x.shape[0]], "but got 7 and 5 in row 3"),
    (lambda x, k: x.repeat(k.item(), 1).sum(), "at least 0, but got -3 in row 3"),
    (lambda full: full.topk(3, 0).values, "topk cannot take 3 of 2 entries in row 2"),
]


@pytest.mark.parametrize(("body", "message"), FAILING)
def test_row_checks_name_the_line_and_the_row(body, message):
    with pytest.raises(jagged.CheckError, match=message) as error:
        call(body)
    assert line_of(body) in str(error.value)


@pytest.mark.parametrize(
    "body",
    [
        lambda ids, table: F.embedding(ids - 1, table),
        lambda ids, table: table[ids, ids],
        lambda ids: F.one_hot(ids, 2),
        lambda x, ids: x.gather(1, ids[:, None]),
        lambda x, ids: x.scatter(1, ids[:, None], 1.0),
    ],
)
def test_an_index_out_of_range_is_an_error(body):
    with pytest.raises(jagged.CheckError, match="out of range"):
        call(body)


def test_a_tensor_cannot_leave_the_body():
    kept = []

    def body(x):
        kept.append(x * 2)
        return x

    check(body, gradients=False)
    with pytest.raises(jt.TraceError, match="used outside"):
        kept[-1] + 1
    assert copy.deepcopy(kept)[-1] is kept[-1]
