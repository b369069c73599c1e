"""`map_rows` under PyTorch's modes and transforms."""

import subprocess
import sys

import jagged
import jagged.torch as jt
import pytest
import torch
from row_models import Optional, Scaler, Settings, batch, pool
from torch import func, nn
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


def test_transforms_take_the_values():
    x = batch(2, 0, 3, width=())
    square = jt.map_rows(lambda row: row.sum() ** 2)
    hessian = func.hessian(lambda values: square(x.with_values(values)).sum())(x.values())
    assert_close(hessian, 2 * torch.block_diag(torch.ones(2, 2), torch.ones(3, 3)))


def test_mapped_offsets_are_an_error():
    with pytest.raises(jagged.CompileError, match="offsets"):
        func.vmap(lambda offsets: jt.map_rows(torch.sum)(jt.Jagged(torch.ones(2), offsets)))(
            torch.tensor([[0, 1], [0, 2]])
        )


def test_checkpointed_dropout():
    x = batch(20, 30, grad=True)
    y = checkpoint(jt.map_rows(nn.Dropout(0.5)), x, use_reentrant=False).values()
    y.sum().backward()
    assert_close(x.values().grad, 2.0 * (y != 0))


def test_meta_and_fake_tensors():
    half = torch.tensor(0.5)
    y = jt.map_rows(lambda row: row.sum(0) * half)(batch(2, 1).to("meta"))
    assert (y.shape, y.is_meta) == ((2, 4), True)
    with FakeTensorMode():
        x = jt.Jagged(torch.empty(9, 4), torch.empty(4, dtype=torch.int64))
        assert Scaler()(x).shape == (3, 4)


class Model(nn.Module):
    """Each way to write a row function, with `Jagged` going in and out."""

    def __init__(self):
        super().__init__()
        self.linear = jt.map_rows(nn.Linear(4, 4))
        self.scaler = Scaler()
        self.peaks = jt.map_rows(lambda row: row.sum(0).cos())
        self.queries = nn.Parameter(torch.randn(4, 2))

    def forward(self, x):
        x = self.linear(x)
        shift = self.queries[:, 0].cos()
        pooled = pool(x, self.queries.expand(x.offsets().shape[0] - 1, 4, 2))
        sums = jt.map_rows(lambda row: self.scaler.row(row) + shift)(x)
        return x, pooled.sum(1) + sums + self.scaler.decorated(x) + self.peaks(x)


def with_gradients(model, x):
    y, z = model(x)
    loss = y.values().sin().sum() + z.sin().sum()
    parameters = [parameter for _, parameter in sorted(model.named_parameters())]
    return y.values(), y.offsets(), z, *torch.autograd.grad(loss, [x.values(), *parameters])


@pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.release)]
)
def test_torch_compile(backend):
    model = Model()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)

    def check(x):
        assert_close(with_gradients(compiled, x), with_gradients(model, x))

    check(batch(2, 0, 5, 1, 1, grad=True))
    with torch._dynamo.config.patch(error_on_recompile=True):
        model.scaler.weight = nn.Parameter(torch.randn(4))
        check(batch(9, 1, 3, grad=True))
    model.eval()
    check(batch(9, 1, 3, grad=True))


def test_torch_compile_with_totals_and_per_example_gradients():
    def f(x, w, total):
        positive = jt.map_rows(lambda row: row[row > 0])
        gradients = jt.map_rows(func.grad(lambda w, row: (w * row.sum()) ** 2), (None, 0))
        return positive(x).values(), positive.with_totals(total)(x).values(), gradients(w, x)

    x = batch(2, 0, 5, width=())
    inputs = x, torch.tensor(1.0), int((x.values() > 0).sum())
    compiled = torch.compile(f, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_close(compiled(*inputs), f(*inputs))


def test_torch_compile_follows_captured_values():
    settings = Settings()

    def f(v, lengths):
        x = jt.Jagged.from_lengths(v, lengths)
        x = jt.Jagged(x.values() + 1, x.offsets())
        return jt.map_rows(lambda row, s=settings: row * s.computed)(x).to_padded()

    compiled = torch.compile(f, fullgraph=True, dynamic=True, backend="aot_eager")
    inputs = torch.randn(5, 4), torch.tensor([2, 3])
    for settings.inner.value in (2.0, 3.0):
        assert_close(compiled(*inputs), f(*inputs))


def test_a_compiled_module_in_a_body_is_traced_as_it_is():
    x, layers = batch(2, 1), nn.Sequential(nn.Linear(4, 4), Optional())
    compiled = torch.compile(layers, backend="eager")
    # Fake tensors in the tracing thread would leave PyTorch a pointer to that thread's storage.
    frames = torch._dynamo.utils.counters["frames"].copy()
    assert_close(jt.map_rows(compiled)(x).values(), layers(x.values()))
    assert torch._dynamo.utils.counters["frames"] == frames


def test_a_graph_break_runs_the_whole_call_eagerly():
    x, positive = batch(2, 0, 5, width=()), jt.map_rows(lambda row: row[row > 0])
    compiled = torch.compile(lambda x: positive(x).values() * 2, backend="aot_eager")
    assert_close(compiled(x), x.values()[x.values() > 0] * 2)


LOAD_EXPORTED = """
import sys, torch, jagged.torch
model = torch.export.load(sys.argv[1]).module()
x, expected = torch.load(sys.argv[2])
y, z = model(x)
inputs = [x.values(), *(parameter for _, parameter in sorted(model.named_parameters()))]
gradients = torch.autograd.grad(y.values().sin().sum() + z.sin().sum(), inputs)
torch.testing.assert_close((y.values(), y.offsets(), z, *gradients), expected)
"""


@pytest.mark.parametrize("strict", [False, pytest.param(True, marks=pytest.mark.release)])
def test_export_to_a_fresh_process(tmp_path, strict):
    model, any_size = Model(), {0: torch.export.Dim.DYNAMIC}
    exported = torch.export.export(
        model, (batch(2, 0, 5),), dynamic_shapes=[[any_size, any_size]], strict=strict
    )
    x = batch(9, 1, 1, 3, 0, grad=True)
    paths = tmp_path / "model.pt2", tmp_path / "case.pt"
    torch.export.save(exported, paths[0])
    torch.save((x, with_gradients(model, x)), paths[1])
    subprocess.run([sys.executable, "-c", LOAD_EXPORTED, *paths], check=True)
