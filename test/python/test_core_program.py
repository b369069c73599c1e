"""Programs: their serialised form, transforms and shapes."""

import itertools
import pickle

import jagged
import numpy as np
import pytest
import torch
from core_programs import ADD, PAD, SOFTMAX
from jagged._program import Program, ValueType
from jagged._shapes import SizeOps
from torch.fx.experimental.symbolic_shapes import ShapeEnv


def test_equal_programs_are_one_immutable_object():
    program = Program(SOFTMAX)
    assert Program(SOFTMAX, "main") is program
    assert Program.deserialize(program.serialize()) is program
    assert pickle.loads(pickle.dumps(program)) is program
    with pytest.raises(AttributeError):
        program.entry = "other"
    with pytest.raises(ValueError, match="format version 2, but this build reads up to version 1"):
        Program.deserialize(program.serialize().replace("program 1", "program 2"))


def test_text_that_crashes_the_parser_of_an_upstream_op():
    text = """func.func @main(%x: tensor<?xf32>, %zero: tensor<f32>) {
      linalg.reduce { arith.addf } ins(%x : tensor<?xf32>) outs(%zero : tensor<f32>) dimensions =
    }"""
    for _ in range(2):
        with pytest.raises(jagged.CompileError, match="an op is malformed"):
            jagged.compile(text, "main")


def test_signature():
    vector, index = ValueType("f32", (None,)), ValueType("index", None)
    assert Program(PAD).arguments == (vector, ValueType("i64", (None,)), index)
    assert Program(ADD).results == (ValueType("f32", (None, 2)),)


def test_split_copies_no_residual_and_keeps_locations():
    forward, backward, residuals = Program(SOFTMAX).split_vjp((0,))
    assert forward.results == Program(SOFTMAX).results
    assert residuals == (1, 2)
    arguments = np.log([1, 3, 5], dtype=np.float32), np.array([0, 2, 2, 3])
    available = (*arguments, *Program(SOFTMAX).load()(*arguments))
    cotangent = np.array([1, 0, 0], np.float32)
    (gradient,) = backward.load()(*(available[i] for i in residuals), cotangent)
    np.testing.assert_allclose(np.from_dlpack(gradient), [0.1875, -0.1875, 0], atol=1e-6)
    with pytest.raises(jagged.CheckError, match=r"model\.py:7"):
        backward.load()(np.array([0, 9]), cotangent, cotangent)


def test_transforms_nest():
    tangent = Program(ADD).vjp((1,), (0,)).keep((1,)).jvp((2,)).keep((1,))
    mapped, out_axes = tangent.vmap((None, None, None, 1))
    x = np.ones((1, 2), np.float32)
    directions = np.arange(6, dtype=np.float32).reshape(1, 3, 2)
    (result,) = mapped.load()(x, x, x, directions)
    assert out_axes == (0,)
    np.testing.assert_array_equal(np.from_dlpack(result), directions.swapaxes(0, 1))


def test_vmap_leaves_shared_results_and_refuses_offsets():
    assert Program(PAD).vmap((0, None, None))[1] == (0, None)
    with pytest.raises(jagged.CompileError) as info:
        Program(SOFTMAX).vmap((None, 0))
    assert (info.value.filename, info.value.line) == ("model.py", 7)


def test_result_shapes():
    assert Program(PAD).result_shapes([(9,), (4,), 7]) == [(3, 7), (4,)]
    with pytest.raises(jagged.CheckError, match=r"model\.py:3: .*3.*4|model\.py:3: .*4.*3"):
        Program(ADD).result_shapes([(3, 2), (4, 2)])
    with pytest.raises(TypeError, match="argument 1 of @main to have rank 2, but got 1"):
        Program(ADD).result_shapes([(3, 2), (3,)])


def test_a_size_that_only_the_data_knows():
    text = """
    func.func @main(%offsets: tensor<?xi64>) -> tensor<?x2xf32> {
      %n = jagged.total %offsets : tensor<?xi64>
      %y = tensor.empty(%n) : tensor<?x2xf32>
      return %y : tensor<?x2xf32>
    }"""
    assert Program(text).result_shapes([(3,)]) == [(None, 2)]


@pytest.mark.parametrize(
    ("op", "definition"),
    [
        ("divsi", lambda a, b: int(a / b)),
        ("remsi", lambda a, b: a - int(a / b) * b),
        ("ceildivsi", lambda a, b: int(np.ceil(a / b))),
        ("floordivsi", lambda a, b: a // b),
        ("minsi", min),
    ],
)
def test_arithmetic_on_sizes(op, definition):
    program = Program(f"""
    func.func @main(%a: index, %b: index) -> tensor<?xf32> {{
      %ten = arith.constant 10 : index
      %c = arith.{op} %a, %b : index
      %n = arith.addi %c, %ten : index
      %y = tensor.empty(%n) : tensor<?xf32>
      return %y : tensor<?xf32>
    }}""")
    for a, b in itertools.product((-7, 0, 7), (-2, 3)):
        assert program.result_shapes([a, b]) == [(10 + definition(a, b),)]


def test_symbolic_sizes_are_never_branched_on():
    shapes = ShapeEnv()
    total, rows, cap = (shapes.create_unbacked_symint() for _ in range(3))
    checks = []
    ops = SizeOps(torch.sym_min, torch.sym_max, torch.sym_ite, lambda c, _: checks.append(c))
    (padded, _) = Program(PAD).result_shapes([(total,), (rows + 1,), cap], ops)
    known = {rows.node.expr: 3, cap.node.expr: 7, total.node.expr: 9}
    assert [size.node.expr.subs(known) for size in padded] == [3, 7]
    assert all(check.node.expr.subs(known) for check in checks)
    assert not all(check.node.expr.subs(known | {cap.node.expr: -1}) for check in checks)


def test_explain():
    explanation = Program(SOFTMAX).explain()
    assert "jagged.softmax" in explanation
    assert "row_softmax, from model.py:8" in explanation
