"""How `map_rows` takes arguments and gives results."""

import pickle

import jagged
import jagged.torch as jt
import numpy as np
import pytest
import torch
from row_models import Scaler, batch, pool
from torch import func, nn
from torch.testing import assert_close


def pool_loop(x, queries):
    return torch.stack([pool.__wrapped__(*pair) for pair in zip(x, queries, strict=True)])


def test_pooling(device):
    x, queries = batch(2, 0, 5, grad=True).to(device), torch.randn(3, 4, 2, device=device)
    inputs = x.values(), queries.requires_grad_()
    found, expected = pool(x, queries), pool_loop(x, queries)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(y.sin().sum(), inputs) for y in (found, expected)))
    assert (pool.__name__, pool.__doc__) == ("pool", "Attention pooling.")


def test_a_decorated_function_can_be_pickled():
    assert pickle.loads(pickle.dumps(pool)) is pool
    hinted = pickle.loads(pickle.dumps(pool.with_totals(7)))
    with pytest.raises(ValueError, match="with_totals got 1 totals, but the results have 0"):
        hinted(batch(2, 0, 5), torch.randn(3, 4, 2))


def test_a_decorated_method_can_be_pickled():
    assert pickle.loads(pickle.dumps(Scaler.decorated)) is Scaler.decorated
    method, x = Scaler().decorated, batch(2, 0, 5)
    assert_close(pickle.loads(pickle.dumps(method))(x), method(x))


def test_explain():
    text = pool.explain(batch(2, 0, 5, width=(16,)), torch.randn(3, 16, 4))
    assert "jagged.map_rows" in text
    assert ": attention, from" in text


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


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (np.ones((2, 4)), "got a NumPy array"),
        (jt.KeyedJagged.empty(), r"pass batch\[key\]"),
        (torch.ones(2, 4, device="meta"), "^map_rows.*expected one device, but got cpu and meta"),
        (torch.ones(2, 4).to_sparse(), r"expected args\[1\] to be a strided tensor"),
    ],
)
def test_arguments_of_the_wrong_kind(second, message):
    with pytest.raises(TypeError, match=message):
        jt.map_rows(lambda a, b: a + b)(batch(1, 2), second)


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
