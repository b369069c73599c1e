"""What a row function captures is never stale."""

import copy
import functools
import gc
import types
import weakref

import jagged.torch as jt
import numpy as np
import pytest
import row_loops
import torch
from row_models import Optional, Scaler, Settings, batch, loop
from torch import func, nn
from torch.testing import assert_close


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
