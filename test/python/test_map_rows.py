"""How `map_rows` takes arguments, stays fresh, and works under PyTorch's modes."""

import collections
import contextvars
import copy
import functools
import gc
import pickle
import re
import subprocess
import sys
import types
import weakref
from pathlib import Path

import jagged
import jagged.torch as jt
import numpy as np
import pytest
import row_loops
import torch
from jagged.torch import _plan
from torch import func, nn
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


def batch(*lengths, width=(4,), grad=False):
    values = torch.randn(sum(lengths), *width, requires_grad=grad)
    return jt.Jagged.from_lengths(values, torch.tensor(lengths))


def loop(f, x):
    return torch.stack([f(row) for row in x])


@pytest.fixture
def traces(monkeypatch):
    """A list that grows with every trace."""
    seen, trace = [], _plan.trace
    monkeypatch.setattr(_plan, "trace", lambda *a, **k: seen.append(a) or trace(*a, **k))
    return seen


@jt.map_rows
def pool(history, query):
    """Attention pooling."""
    return (history @ query).softmax(0).T @ history


def pool_loop(x, queries):
    return torch.stack([pool.__wrapped__(*pair) for pair in zip(x, queries, strict=True)])


# Arguments and results


def test_pooling(device):
    x, queries = batch(2, 0, 5, grad=True).to(device), torch.randn(3, 4, 2, device=device)
    inputs = x.values(), queries.requires_grad_()
    found, expected = pool(x, queries), pool_loop(x, queries)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(y.sin().sum(), inputs) for y in (found, expected)))
    assert (pool.__name__, pool.__doc__) == ("pool", "Attention pooling.")


def test_a_decorated_function_can_be_pickled():
    assert pickle.loads(pickle.dumps(pool)) is pool


def test_explain():
    text = pool.explain(batch(2, 0, 5, width=(16,)), torch.randn(3, 16, 4))
    assert "jagged.map_rows" in text
    assert "ragged_m" in text


def test_nested_arguments_and_results():
    @jt.map_rows(in_dims=({"x": 0, "w": None}, 0))
    def f(parts, pair, *, bias):
        y = parts["x"] * parts["w"] + pair[0] * pair[1] + bias
        return {"y": y, "sums": [y.sum(0)]}

    x, w, s, bias = batch(2, 0, 1), torch.randn(4), torch.randn(3, 4), torch.randn(4)
    found = f({"x": x, "w": w}, (s, 2), bias=bias)
    expected = [row * w + 2 * s[b] + bias for b, row in enumerate(x)]
    assert found["y"].offsets() is x.offsets()
    assert_close(list(found["y"]), expected)
    assert_close(found["sums"][0], torch.stack([row.sum(0) for row in expected]))


def test_one_tensor_in_two_places_and_then_two():
    add = jt.map_rows(lambda a, b: a + b)
    x = jt.Jagged(torch.tensor([1.0, 2, 3]), torch.tensor([0, 2, 3]))
    assert add(x, x).values().tolist() == [2, 4, 6]
    assert add(x, x.with_values(x.values() * 10)).values().tolist() == [11, 22, 33]
    assert add(x, jt.Jagged(x.values(), x.offsets().clone())).values().tolist() == [2, 4, 6]
    with pytest.raises(jagged.CheckError):
        add(x, jt.Jagged(x.values(), torch.tensor([0, 1, 3])))


def test_totals():
    positive = jt.map_rows(lambda row: row[row > 0])
    x = jt.Jagged(torch.tensor([1.0, -2, -3, 4, 5]), torch.tensor([0, 2, 3, 5]))
    for y in (positive(x), positive.with_totals(3)(x)):
        assert (y.values().tolist(), y.offsets().tolist()) == ([1, 4, 5], [0, 1, 1, 3])
    assert positive.with_totals(np.int64(3))(x.to("meta")).values().shape == (3,)
    for wrong in (2, 4):
        with pytest.raises(jagged.CheckError):
            positive.with_totals(wrong)(x)
    with pytest.raises(ValueError, match="got 2 totals, but the results have 1"):
        positive.with_totals(3, 3)(x)


def test_per_example_gradients():
    x = jt.Jagged(torch.tensor([1.0, 2, 4]), torch.tensor([0, 2, 2, 3]))
    gradients = jt.map_rows(func.grad(lambda w, row: (w * row.sum()) ** 2), in_dims=(None, 0))
    assert gradients(torch.tensor(1.0), x).tolist() == [18, 0, 32]


@pytest.mark.parametrize(
    ("in_dims", "second", "message"),
    [
        ((0,), 1, "does not fit the 2 positional arguments"),
        ((0, 1), 1, "only 0 and None, but holds 1"),
        ((None, 0), torch.ones(2), "needs a Jagged"),
        (0, torch.tensor(1.0), "give it in_dims None"),
        (0, torch.ones(3, 4), r"args\[0\] has 2 rows, but args\[1\] 3"),
    ],
)
def test_bad_arguments(in_dims, second, message):
    with pytest.raises(ValueError, match=message):
        jt.map_rows(lambda a, b: a + b, in_dims)(batch(1, 2), second)


def test_corrupt_offsets_name_their_argument():
    corrupt = jt.Jagged(torch.ones(3, 4), torch.tensor([0, 9, 3]))
    with pytest.raises(jagged.CheckError, match=r"^map_rows.pool.: args\[0\]: offsets\[1\] = 9"):
        pool(corrupt, torch.ones(2, 4, 2))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
def test_a_torchscript_module_is_refused():
    with pytest.raises(TypeError, match="TorchScript"):
        jt.map_rows(torch.jit.script(nn.ReLU()))(batch(1))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no TorchScript")
def test_jit_trace_is_refused():
    x = batch(1)
    for f in (lambda v: jt.Jagged(v, x.offsets()).values(), lambda v: pool(x, v[:, :, None])):
        with pytest.raises(RuntimeError, match=r"torch\.jit\.trace cannot follow a Jagged"):
            torch.jit.trace(f, x.values())


def test_a_result_that_is_no_tensor():
    with pytest.raises(TypeError, match="must return tensors, but returned None"):
        jt.map_rows(lambda row: None)(batch(1))


# Never stale


class Scaler(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4))
        self.scale = 2.0
        self.steps = 0

    def row(self, x):
        return (x * self.weight).sum(0) * (self.scale if self.training else -1.5)

    @jt.map_rows
    def decorated(self, x):
        return self.row(x)

    def forward(self, x):
        self.steps += 1
        return jt.map_rows(lambda row: self.row(row))(x)


@pytest.mark.parametrize("method", ["forward", "decorated"])
def test_a_module_is_read_at_every_call(method, traces):
    model, x = Scaler(), batch(2, 0, 3)

    def check():
        found, expected = getattr(model, method)(x), loop(model.row, x)
        assert_close(found, expected)
        assert_close(*(torch.autograd.grad(y.sum(), model.weight) for y in (found, expected)))

    check()
    count = len(traces)
    model.weight.data.add_(1)
    check()
    model.weight = nn.Parameter(torch.randn(4))
    check()
    model = Scaler()
    check()
    assert len(traces) == count
    model.scale = 3.0
    check()
    model.eval()
    check()


@pytest.mark.parametrize("hold", [lambda z: [z], lambda z: [np.float32(z)], lambda z: [z] * 20])
def test_a_captured_zero_keeps_its_sign(hold):
    x = jt.Jagged(torch.ones(1), torch.tensor([0, 1]))
    invert = jt.map_rows(lambda row: 1 / (row * float(zeros[-1])))
    for sign in (1, -1, 1):
        zeros = hold(sign * 0.0)
        assert invert(x).values().item() == sign * torch.inf


class Optional(nn.Module):
    def __init__(self, activation=None):
        super().__init__()
        self.activation = activation

    def forward(self, x):
        x = self.activation(x) if self.activation else x
        return x * getattr(self, "gain", 1.5) + (self.shift if hasattr(self, "shift") else 0.5)


def test_parts_of_a_module_may_come_and_go(monkeypatch):
    x, mapped = batch(2, 1), jt.map_rows(lambda row, module: module(row))

    def check(module):
        assert_close(mapped(x, module).values(), module(x.values()))

    check(Optional(nn.ReLU()))
    check(module := Optional())
    for name in ("gain", "shift"):
        setattr(module, name, 2.0)
        check(module)
    del module.shift
    check(module)
    with nn.modules.module.register_module_forward_hook(lambda module, args, y: y * 3.0):
        check(module)
    monkeypatch.setattr(Optional, "forward", lambda self, x: x * 4.0)
    check(module)
    module.forward = lambda x: x * 5.0
    check(module)


def test_parts_may_come_and_go_under_torch_compile():
    x, module = batch(2, 1), Optional()
    f = torch.compile(lambda x: jt.map_rows(module)(x).values(), fullgraph=True, backend="eager")
    assert_close(f(x), module(x.values()))
    module.gain = 2.0
    assert_close(f(x), module(x.values()))
    module.forward = lambda x: x * 5.0
    assert_close(f(x), module(x.values()))


def test_functional_call():
    model, x, weight = Scaler(), batch(2, 0, 3), torch.randn(4)
    model(x)
    gradient = func.grad(lambda w: func.functional_call(model, {"weight": w}, (x,)).sum())(weight)
    assert_close(gradient, 2 * x.values().sum(0))
    assert_close(model(x), loop(model.row, x))


def test_a_mapped_module_is_a_module():
    x = batch(2, 0, 3)
    layers = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.5))
    mapped = copy.deepcopy(jt.map_rows(layers))
    assert list(mapped.state_dict()) == ["module.0.weight", "module.0.bias"]
    assert (mapped(x).values() == 0).any()
    assert_close(mapped.eval()(x).values(), layers[0](x.values()))
    mapped.module[0].register_forward_hook(lambda module, args, y: -y)
    assert_close(mapped(x).values(), -layers[0](x.values()))


def test_autocast():
    x, linear = batch(2, 0, 3), nn.Linear(4, 4)
    mapped = jt.map_rows(linear)
    assert mapped(x).dtype == torch.float32
    with torch.autocast("cpu"):
        assert_close(mapped(x).values(), linear(x.values()), atol=0.02, rtol=0.02)
    assert mapped(x).dtype == torch.float32


FACTOR = 2.0


def read_global():
    return FACTOR


class Settings:
    factor = 2.0

    def __init__(self):
        self.table = {"a": [2.0]}
        self.many = [2.0] * 100
        self.array = np.full(3, 2.0)
        self.inner = types.SimpleNamespace(value=2.0)
        self.mapping = collections.UserDict(a=2.0)
        self.variable = contextvars.ContextVar("variable", default=2.0)

    @property
    def computed(self):
        return self.inner.value


def assign(target, key):
    return functools.partial(type(target).__setitem__, target, key)


class Options(dict):
    factor = 2.0


def read_through(read, source, target, key):
    return functools.partial(read, source), assign(target, key)


def read_imported():
    import row_loops

    return getattr(row_loops, "factor", 2.0)


PLACES = {
    "mapping": lambda s: (lambda: s.mapping["a"], assign(s.mapping, "a")),
    "proxy": lambda s: read_through(
        lambda p: p["a"], types.MappingProxyType(s.mapping.data), s.mapping, "a"
    ),
    "builtin": lambda s: read_through(lambda get: get("a"), s.mapping.data.get, s.mapping, "a"),
    "weak reference": lambda s: (
        lambda r=weakref.ref(s): r().factor,  # noqa: B008
        lambda v: setattr(s, "factor", v),
    ),
    "dict's attribute": lambda _: read_through(
        lambda o: o.factor, options := Options(), vars(options), "factor"
    ),
    "context variable": lambda s: (lambda: s.variable.get(), s.variable.set),
    "import": lambda _: (read_imported, assign(vars(row_loops), "factor")),
    "global": lambda s: (lambda: read_global(), assign(globals(), "FACTOR")),
    "class attribute": lambda s: (lambda: s.factor, lambda v: setattr(s, "factor", v)),
    "containers": lambda s: (lambda: s.table["a"][0], assign(s.table["a"], 0)),
    "long list": lambda s: (lambda: s.many[70], assign(s.many, 70)),
    "array": lambda s: (lambda: float(s.array[1]), assign(s.array, 1)),
    "property": lambda s: (lambda: s.computed, assign(vars(s.inner), "value")),
    "default": lambda s: (lambda t=s: t.computed, assign(vars(s.inner), "value")),
    "partial": lambda s: (functools.partial(max, s.table["a"]), assign(s.table["a"], 0)),
    "getattr": lambda s: (lambda n="value": getattr(s.inner, n), assign(vars(s.inner), "value")),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_captured_number_is_read_at_every_call(place, traces, compilations):
    read, write = PLACES[place](Settings())
    x, scaled = batch(2, 1), jt.map_rows(lambda row: row * read())
    assert_close(scaled(x).values(), x.values() * 2)
    before = compilations()
    write(3.0)
    for _ in range(2):
        assert_close(scaled(x).values(), x.values() * 3)
    assert (len(traces), compilations()) == (2, before)


def test_a_tensor_behind_a_cache_is_still_read():
    x, weights = batch(2, 1), [torch.randn(4), torch.randn(4)]
    get = functools.lru_cache(weights.pop)
    scaled = jt.map_rows(lambda row: row * get() * torch.tensor([1.0, 2, 3, 4]))
    for _ in range(2):
        assert_close(scaled(x).values(), x.values() * get() * torch.arange(1, 5))
        get.cache_clear()


def test_the_batch_itself_may_be_captured():
    for x in (batch(2, 1), batch(2, 1, 4)):
        share = jt.map_rows(lambda row: row * len(x))  # noqa: B023
        assert_close(share(x).values(), x.values() * len(x))


def test_a_trace_keeps_no_tensor_alive():
    def call():
        x, w = batch(2, 1), torch.randn(4)
        jt.map_rows(lambda row: row * w)(x)
        return weakref.ref(w), weakref.ref(x.values())

    references = call()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


# Compilations


def test_lengths_and_row_counts_never_recompile(compilations, traces):
    total, counts = jt.map_rows(lambda row: row.sum()), set()
    for lengths in ([2, 0, 3], [5, 5, 1, 2], [1, 0, 0], [0, 0, 0], [7]):
        ones = torch.ones(2 * sum(lengths), requires_grad=True)[::2]
        x = jt.Jagged.from_lengths(ones, torch.tensor(lengths))
        y = total(x)
        assert y.tolist() == lengths
        assert torch.autograd.grad(y, ones, y)[0].tolist() == [n for n in lengths for _ in range(n)]
        counts.add(compilations())
    assert (len(counts), len(traces)) == (1, 1)
    # Meta tensors have no data that the host could wait for.
    meta = x.to("meta")
    assert torch.autograd.grad(total(meta).sum(), meta.values())[0].shape == (7,)


def test_caps_numbers_and_table_sizes_never_recompile(compilations):
    def first(ids, table, cap, scale):
        return table[ids[:cap]].sum(0) * scale

    ids, counts = jt.Jagged(torch.tensor([0, 1, 2, 1, 0]), torch.tensor([0, 4, 5])), set()
    for size, cap, scale in ((3, 2, 0.5), (9, 3, 0.25), (5, 7, 4.0)):
        shared = torch.randn(size, 4), cap, scale
        found = jt.map_rows(first, (0, None, None, None))(ids, *shared)
        assert_close(found, torch.stack([first(row, *shared) for row in ids]))
        counts.add(compilations())
    assert len(counts) == 1


def test_a_width_that_changes_is_compiled_once_more(compilations):
    total, counts = jt.map_rows(lambda row: row.cos().sum(0)), []
    for width in (3, 5, 6, 3, 9):
        x = batch(2, 1, width=(width,))
        assert_close(total(x), loop(total.__wrapped__, x))
        counts.append(compilations())
    assert [count - counts[0] for count in counts] == [0, 1, 1, 1, 1]


def test_layers_of_different_widths_each_keep_static_sizes():
    for width in (6, 7):
        assert "?x?" not in jt.map_rows(nn.Linear(width, 3)).explain(batch(1, width=(width,)))


# Modes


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
        self.queries = nn.Parameter(torch.randn(4, 2))

    def forward(self, x):
        x = self.linear(x)
        shift = self.queries[:, 0].cos()
        pooled = pool(x, self.queries.expand(x.offsets().shape[0] - 1, 4, 2))
        sums = jt.map_rows(lambda row: self.scaler.row(row) + shift)(x)
        return x, pooled.sum(1) + sums + self.scaler.decorated(x)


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


def test_the_examples_in_the_docs():
    page = (Path(__file__).parents[2] / "docs" / "pytorch.md").read_text()
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert (names["gradient"].shape, names["per_example"].shape) == ((7, 16), (3, 16))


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
