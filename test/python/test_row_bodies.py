"""What a body may hold, against a Python loop."""

import copy
import math

import jagged.torch as jt
import pytest
import torch
import torch.nn.functional as F
from row_bodies import BODIES, RARE
from row_loops import LENGTHS, call, check, make_inputs, rows_of
from torch import nn

# `make test` checks the gradients of these, and only the values of the others.
WITH_GRADIENTS = {
    "pool", "einsum_merged", "causal_attention", "kinks", "saturated", "detach", "ties", "layer_norm",
    "differences", "per_row_k", "mask", "embedding_padding", "write_slices", "write_without_gradient",
    "grad_of_bag", "checkpoint",
}  # fmt: skip


SLOW_TO_COMPILE = {
    "grad_of_mlp",
    "grad_of_attention",
    "grad_of_slices",
    "grad_of_writes",
    "split_heads",
    "jvp",
}


@pytest.mark.parametrize("name", [name for name in BODIES if name not in SLOW_TO_COMPILE])
def test_body(name):
    check(BODIES[name], gradients=name in WITH_GRADIENTS)


@pytest.mark.release
@pytest.mark.parametrize("name", BODIES | RARE)
def test_gradients_of_body(name):
    check((BODIES | RARE)[name])


@pytest.mark.release
@pytest.mark.parametrize("name", BODIES | RARE)
def test_body_on_a_simulated_gpu(name, simulated_gpu):
    check((BODIES | RARE)[name])


def test_constant_table_on_a_simulated_gpu(simulated_gpu):
    check(BODIES["constants"], gradients=False)


def test_gradient_of_a_narrow_norm_is_summed_in_f32():
    values = (
        torch.randn(3, 64, generator=torch.Generator().manual_seed(0)).bfloat16().requires_grad_()
    )
    result = jt.map_rows(lambda x: F.layer_norm(x, [64]))(jt.Jagged(values, torch.tensor([0, 3])))
    # The terms of this gradient cancel.
    result.values().sum().backward()
    assert values.grad.abs().max() < 1e-5


def test_bounds_have_this_pytorchs_gradients_at_ties():
    def body(x, y):
        x, y = x.round().detach() + (x - x.detach()), y.round().detach() + (y - y.detach())
        gaps = x.masked_fill(x > 0, math.nan), y.masked_fill(y < 0, math.nan)
        bounded = x.clamp(min=y), x.clamp(max=y), x.fmax(gaps[1]), gaps[0].fmin(y)
        return torch.stack(bounded, 1)

    check(body)


def test_modules():
    torch.manual_seed(0)
    net = nn.Sequential(
        nn.Embedding(6, 4, padding_idx=1),
        nn.LayerNorm(4),
        nn.Linear(4, 6),
        nn.PReLU(),
        nn.GroupNorm(2, 6),
        nn.BatchNorm1d(6).eval(),
        nn.RMSNorm(6),
        nn.ReLU(inplace=True),
        nn.Dropout().eval(),
    ).double()
    check(lambda ids: net(ids), parameters=list(net.parameters()))


@pytest.mark.release
def test_transformer_layer():
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, dtype=torch.float64)
    check(
        lambda full: (layer(full), layer.self_attn(full, full[:2], full[:2])[0]),
        parameters=list(layer.parameters()),
    )


@pytest.mark.parametrize(
    "pick", [lambda ids: ids, lambda ids: ids[-2:]], ids=["operand", "computed"]
)
def test_sparse_embedding(pick):
    table = nn.Embedding(9, 4, padding_idx=2, sparse=True)
    reference = copy.deepcopy(table)
    call(lambda ids: table(pick(ids)).square().sum(0)).sum().backward()
    sum(reference(pick(row)).square().sum() for row in rows_of(make_inputs()["ids"])).backward()
    assert table.weight.grad.is_sparse
    torch.testing.assert_close(table.weight.grad.to_dense(), reference.weight.grad.to_dense())


@pytest.mark.parametrize("mode", ["sum", "mean", pytest.param("max", marks=pytest.mark.release)])
def test_embedding_bag(mode):
    bag, inputs = nn.EmbeddingBag(6, 4, mode=mode, padding_idx=-4).double(), make_inputs()
    found = call(lambda ids, s: bag(ids[None], None, s[None] if mode == "sum" else None)[0])
    ids, scales = inputs["ids"][:], inputs["s"][:].values()
    expected = bag(ids.values(), ids.offsets()[:-1], scales if mode == "sum" else None)
    torch.testing.assert_close(
        *((y, torch.autograd.grad(y.sin().sum(), bag.weight)) for y in (found, expected))
    )


def test_reductions_of_an_empty_row():
    results = call(
        lambda s: (s.sum(), s.mean(), s.max(), s.amin(), s.logsumexp(0), s.argmax(), *s.min(0))
    )
    empty = [result[LENGTHS.index(0)].item() for result in results]
    assert empty[0] == 0 and math.isnan(empty[1])
    assert empty[2:] == [-math.inf, math.inf, -math.inf, -1, math.inf, -1]


def test_dropout_has_the_same_mask_in_backward():
    values = torch.ones(4000, 8, requires_grad=True)
    rows = jt.Jagged(values, torch.tensor([0, 2000, 2000, 4000]))
    drop = jt.map_rows(lambda x: (F.dropout(x, 0.25), F.dropout(x, 0.25)))
    torch.manual_seed(1)
    first, second = (result.values() for result in drop(rows))
    first.sum().backward()
    assert torch.equal(values.grad, first)
    torch.testing.assert_close(first.unique(), torch.tensor([0, 4 / 3]))
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert not torch.equal(first, second) and not torch.equal(first[:2000], first[2000:])
    assert not torch.equal(drop(rows)[0].values(), first)
    torch.manual_seed(1)
    assert torch.equal(drop(rows)[0].values(), first)


def test_random_numbers():
    def noise(x):
        return (
            torch.rand_like(x),
            torch.randn(x.shape),
            torch.randint(2, 5, x.shape),
            F.gumbel_softmax(x),
        )

    torch.manual_seed(0)
    rows = jt.Jagged(torch.zeros(10_000, 4), torch.tensor([0, 3, 10_000]))
    uniform, normal, integers, choices = (result.values() for result in jt.map_rows(noise)(rows))
    moments = [moment.item() for x in (uniform, normal) for moment in (x.mean(), x.var())]
    assert moments == pytest.approx([0.5, 1 / 12, 0, 1], abs=0.03)
    assert integers.unique().tolist() == [2, 3, 4]
    assert choices.mean(0).tolist() == pytest.approx([0.25] * 4, abs=0.02)


def test_shuffles_and_normal_noise():
    def noise(x):
        return torch.randperm(x.shape[0]), torch.normal(x, 2.0) + torch.empty_like(x).normal_(3)

    torch.manual_seed(0)
    order, normal = jt.map_rows(noise)(jt.Jagged(torch.ones(9000), torch.tensor([0, 3, 9000])))
    assert order[1].sort().values.tolist() == list(range(8997)) != order[1].tolist()
    moments = [normal.values().mean().item(), normal.values().var().item()]
    assert moments == pytest.approx([4, 5], rel=0.05)


def test_autocast_gives_the_types_of_a_loop():
    def body(x, w, bias):
        hidden = F.linear(F.layer_norm(x, [4], bias), w.T)
        mixed = F.scaled_dot_product_attention(x, x, x)
        with torch.autocast("cpu", enabled=False):
            exact = x @ w
        return hidden, mixed, exact, hidden.softmax(1) * x[:, :3], torch.einsum("nd,de->ne", x, w)

    with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        check(body, torch.float32, gradients=False, atol=0.04, rtol=0.02)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_floats_accumulate_in_f32(dtype):
    rows = jt.Jagged(torch.ones(5000, 2, dtype=dtype), torch.tensor([0, 5000]))
    results = jt.map_rows(
        lambda x: (
            x.sum(0),
            x.T @ x,
            x.cumsum(0)[-1],
            (x * 300).mean(0) * 50 / 3,
            x.eq(1.0001).sum(0).to(dtype),
        )
    )(rows)
    for result in results:
        torch.testing.assert_close(result, torch.full_like(result, 5000, dtype=dtype))
