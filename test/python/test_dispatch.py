"""Any program works under each of PyTorch's modes and transforms."""

import subprocess
import sys

import jagged
import pytest
import torch
from jagged._program import Program
from jagged.torch import _dispatch
from jagged.torch._dispatch import run
from jagged.torch._modes import traceable
from torch import func
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

# Its backward needs the row sums, which are no result.
SQUARED_SUMS = Program("""
!V = tensor<?xf64>
func.func @main(%x: !V, %offsets: tensor<?xi64>, %w: !V) -> (!V, tensor<?xi64>) {
  %rows = jagged.partition %x by %offsets : !V, tensor<?xi64>
  %sums = jagged.reduce sum %x over %rows : !V -> !V
  %squares = arith.mulf %sums, %sums : !V
  %y = arith.mulf %squares, %w : !V
  %lengths = jagged.lengths %rows : tensor<?xi64>
  return %y, %lengths : !V, tensor<?xi64>
}""")
PAD = Program("""
func.func @main(%x: tensor<?xf64>, %cap: index, %offsets: tensor<?xi64>) -> tensor<?x?xf64> {
  %rows = jagged.partition %x by %offsets : tensor<?xf64>, tensor<?xi64>
  %y = jagged.to_padded %x over %rows cap %cap : tensor<?xf64> -> tensor<?x?xf64>
  return %y : tensor<?x?xf64>
}""")
UNPAD = Program("""
func.func @main(%x: tensor<?x?xf64>, %offsets: tensor<?xi64>) -> tensor<?xf64> {
  %total = jagged.total %offsets : tensor<?xi64>
  %rows = jagged.partition %total by %offsets : index, tensor<?xi64>
  %y = jagged.from_padded %x over %rows : tensor<?x?xf64> -> tensor<?xf64>
  return %y : tensor<?xf64>
}""")

OFFSETS = torch.tensor([0, 2, 2, 5])
ROW_IDS = torch.tensor([0, 0, 2, 2, 2])


def ours(x, w):
    return run(SQUARED_SUMS, x, OFFSETS, w)[0]


def reference(x, w):
    return torch.zeros_like(w).index_add(0, ROW_IDS, x) ** 2 * w


def random(*shape, grad=False):
    return torch.randn(shape, dtype=torch.float64, requires_grad=grad)


def test_first_and_second_derivatives():
    inputs = random(5, grad=True), random(3, grad=True)
    assert torch.autograd.gradcheck(ours, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(ours, inputs, check_fwd_over_rev=True)


def test_saves_only_what_the_backward_reads():
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        run(PAD, random(5, grad=True), 2, OFFSETS)
    assert saved
    assert not any(tensor.is_floating_point() for tensor in saved)


def test_a_saved_tensor_that_was_overwritten_is_an_error():
    x, w = random(5, grad=True), random(3)
    y = ours(x, w)
    w.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def loss(f):
    return lambda x, w: f(x, w).sin().sum()


def along_x(f):
    return lambda x, w: func.jvp(lambda x: f(x, w), (x,), (x.cos(),))[1]


NESTINGS = {
    "grad of grad, in different arguments": lambda f: func.grad(loss(func.grad(loss(f))), 1),
    "jvp of jvp": lambda f: along_x(along_x(f)),
    "grad of jvp": lambda f: func.grad(loss(along_x(f))),
    "hessian": lambda f: func.hessian(loss(f)),
    "jacrev of jacrev": lambda f: func.jacrev(func.jacrev(f)),
    "vmap of grad": lambda f: lambda x, w: func.vmap(func.grad(loss(f)), (1, None))(x.outer(x), w),
    "grad of vmap": lambda f: func.grad(loss(lambda x, w: func.vmap(f, (1, None))(x.outer(x), w))),
    "functionalize": lambda f: func.functionalize(f),
}


@pytest.mark.parametrize("name", NESTINGS)
def test_transforms_nest(name):
    inputs = random(5), random(3)
    assert_close(NESTINGS[name](ours)(*inputs), NESTINGS[name](reference)(*inputs))


def test_a_saved_size_under_transforms():
    def f(x):
        return run(UNPAD, run(PAD, x, 2, OFFSETS)[0], OFFSETS)[0].square().sum()

    expected = torch.tensor([2, 2, 2, 2, 0], dtype=torch.float64).diag()
    assert_close(func.hessian(f)(random(5)), expected)
    assert_close(func.vmap(func.grad(f))(torch.eye(5, dtype=torch.float64)), expected)


def test_autograd_sees_through_a_transform():
    x, w = random(5), random(3, grad=True)
    found, expected = (
        torch.autograd.grad(func.grad(loss(f))(x, w).sum(), w) for f in (ours, reference)
    )
    assert_close(found, expected)


def test_forward_mode_without_gradients():
    x, dx, w = random(5), random(5), random(3)
    with torch.no_grad(), forward_ad.dual_level():
        found = forward_ad.unpack_dual(ours(forward_ad.make_dual(x, dx), w))
    assert_close(tuple(found), func.jvp(lambda x: reference(x, w), (x,), (dx,)))


def test_vmap_leaves_structure_shared_and_refuses_to_map_it():
    x, w = random(5, 4), random(3)
    mapped = func.vmap(lambda x: run(SQUARED_SUMS, x, OFFSETS, w), 1, (0, None))
    assert mapped(x)[1].tolist() == [2, 0, 3]
    with pytest.raises(jagged.CompileError, match="offsets"):
        func.vmap(lambda offsets: run(SQUARED_SUMS, x[:, 0], offsets, w))(OFFSETS.expand(2, 4))


def test_views_of_every_kind():
    x, w = random(5, 2)[:, 1], torch._neg_view(random(1)).expand(3)
    assert_close(ours(x, w), reference(x, w))


def test_inference_mode():
    x, w = random(5, grad=True), random(3)
    with torch.inference_mode():
        y = ours(x, w.clone())
    assert y.is_inference()
    assert_close(y, reference(x, w))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant):
    x, w = random(5, grad=True), random(3, grad=True)
    checkpoint(ours, x, w, use_reentrant=reentrant).sum().backward()
    assert_close((x.grad, w.grad), torch.autograd.grad(reference(x, w).sum(), (x, w)))


@pytest.mark.parametrize("precision", ["highest", "high", "medium"])
def test_the_matmul_precision_allows_tf32_off_the_cpu(precision, monkeypatch, request):
    before = torch.get_float32_matmul_precision()
    request.addfinalizer(lambda: torch.set_float32_matmul_precision(before))
    torch.set_float32_matmul_precision(precision)
    monkeypatch.setattr(_dispatch, "_load", lambda program, device, tf32: lambda x: tf32)
    assert _dispatch._execute(PAD, [torch.empty(1, device="meta")]) == (precision != "highest")
    assert not _dispatch._execute(PAD, [torch.empty(1)])


def test_meta_tensors():
    x, offsets = random(5).to("meta").requires_grad_(), OFFSETS.to("meta")
    (y,) = run(PAD, x, 7, offsets)
    y.sum().backward()
    assert (y.shape, x.grad.shape, x.grad.is_meta) == ((3, 7), (5,), True)
    with pytest.raises(jagged.CheckError):
        run(SQUARED_SUMS, x, offsets, x)
    with pytest.raises(RuntimeError, match="only the data knows"):
        run(UNPAD, y, offsets)


def test_a_total_is_an_unbacked_size_of_a_fake_tensor():
    with FakeTensorMode(shape_env=ShapeEnv()):
        (y,) = run(UNPAD, random(3, 4), torch.empty(4, dtype=torch.int64))
    assert str(y.shape[0]) == "u0"


@pytest.mark.parametrize("program", ["squared sums", "pad", "unpad"])
def test_opcheck(program):
    x = random(5, grad=True)
    arguments = {
        "squared sums": (SQUARED_SUMS.serialize(), [x, OFFSETS, random(3, grad=True)], [], []),
        "pad": (PAD.serialize(), [x, OFFSETS], [2], []),
        "unpad": (UNPAD.serialize(), [random(3, 4, grad=True), OFFSETS], [], []),
    }
    results = torch.library.opcheck(torch.ops.jagged.run.default, (*arguments[program], ""))
    assert set(results.values()) == {"SUCCESS"}


@traceable
def traceable_run(name, *arguments):
    return run(globals()[name], *arguments)


class Model(torch.nn.Module):
    def forward(self, x, offsets, w):
        (padded,) = traceable_run("PAD", x, w.shape[0] + 1, offsets)
        (values,) = traceable_run("UNPAD", padded, offsets)
        return traceable_run("SQUARED_SUMS", values, offsets, w)[0]


def batch(*lengths):
    offsets = torch.tensor([0, *lengths]).cumsum(0)
    return random(sum(lengths), grad=True), offsets, random(len(lengths), grad=True)


def with_gradients(model, x, offsets, w):
    y = model(x, offsets, w)
    return y, *torch.autograd.grad(y.sin().sum(), (x, w))


def test_inductor_compiles_once_for_all_sizes():
    compiled = torch.compile(Model(), fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for inputs in (batch(2, 0, 7), batch(9, 1, 1, 3, 0)):
            assert_close(with_gradients(compiled, *inputs), with_gradients(Model(), *inputs))


def test_an_op_can_be_compiled_directly():
    graphs = []
    compiled = torch.compile(
        traceable_run, fullgraph=True, backend=lambda g, _: graphs.append(g) or g
    )
    inputs = "PAD", random(5), 2, OFFSETS
    assert_close(compiled(*inputs), traceable_run(*inputs))
    assert len(graphs) == 1


def test_compiled_transforms():
    inputs = random(5), random(3)

    def f(x, w):
        return traceable_run("SQUARED_SUMS", x, OFFSETS, w)[0]

    compiled = torch.compile(func.hessian(loss(f)), fullgraph=True, backend="aot_eager")
    assert_close(compiled(*inputs), func.hessian(loss(reference))(*inputs))


LOAD_EXPORTED = """
import sys, torch, jagged.torch
model = torch.export.load(sys.argv[1]).module()
(x, offsets, w), expected = torch.load(sys.argv[2])
y = model(x, offsets, w)
torch.testing.assert_close((y, *torch.autograd.grad(y.sin().sum(), (x, w))), expected)
"""


@pytest.mark.release
@pytest.mark.parametrize("strict", [False, True])
def test_export_to_a_fresh_process(tmp_path, strict):
    any_size = {0: torch.export.Dim.DYNAMIC}
    exported = torch.export.export(
        Model(), batch(2, 0, 7), dynamic_shapes=[any_size] * 3, strict=strict
    )
    inputs = batch(9, 1, 1, 3, 0)
    paths = tmp_path / "model.pt2", tmp_path / "case.pt"
    torch.export.save(exported, paths[0])
    torch.save((inputs, with_gradients(Model(), *inputs)), paths[1])
    subprocess.run([sys.executable, "-c", LOAD_EXPORTED, *paths], check=True)
