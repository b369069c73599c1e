"""`jagged.compile`."""

import pickle

import jagged
import numpy as np
import pytest
import torch
from core_programs import ADD, PAD, SCALARS, SOFTMAX

VALUES = np.array([0, 0, 5], np.float32)
OFFSETS = np.array([0, 2, 2, 3])


def test_numpy_arrays_give_a_writable_numpy_array():
    result = jagged.compile(SOFTMAX, "main")(VALUES, OFFSETS)
    assert type(result) is np.ndarray and result.flags.writeable
    assert result.tolist() == [0.5, 0.5, 1]


def test_results_are_of_the_arguments_library():
    result = jagged.compile(SOFTMAX, "main")(torch.tensor(VALUES), OFFSETS)
    assert torch.equal(result, torch.tensor([0.5, 0.5, 1]))


def test_several_results_are_a_tuple_and_alias_no_argument():
    padded, offsets = jagged.compile(PAD, "main")(VALUES + 1, OFFSETS, np.int32(2))
    assert padded.tolist() == [[1, 1], [0, 0], [6, 0]]
    assert offsets.tolist() == OFFSETS.tolist() and not np.shares_memory(offsets, OFFSETS)


def test_strided_read_only_and_empty_arrays():
    add = jagged.compile(ADD, "main")
    wide = np.arange(12, dtype=np.float32).reshape(3, 4)
    x, y = wide[::-1, 1:3], np.broadcast_to(wide[0, :2], (3, 2))
    np.testing.assert_array_equal(add(x, y), x + y)
    assert add(x[:0], y[:0]).shape == (0, 2)


def test_any_byte_but_0_is_true():
    count = """
    func.func @main(%mask: tensor<?xi1>) -> tensor<?xi32> {
      %ones = arith.extui %mask : tensor<?xi1> to tensor<?xi32>
      return %ones : tensor<?xi32>
    }"""
    mask = np.array([2, 0, 255, 1], np.uint8).view(bool)
    assert jagged.compile(count, "main")(mask).tolist() == [1, 0, 1, 1]


def test_a_lazily_negated_tensor():
    x = torch.tensor([[1j, 2j]]).conj().imag
    assert jagged.compile(ADD, "main")(x, x).tolist() == [[-2, -4]]


def test_scalars_are_rounded_to_their_types():
    results = jagged.compile(SCALARS, "main")(0.1, 1.01, 0.1, 7, True, -128, 2**53 + 1)
    assert [torch.from_dlpack(result).item() for result in results] == [
        float(np.float16(0.1)),
        1.0078125,
        float(np.float32(0.1)),
        7,
        True,
        -128,
        2**53 + 1,
    ]


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, "1", "argument 0 of @main to be a number, but got str"),
        (4, None, "argument 4 of @main to be a bool"),
        (5, 128, "argument 5 of @main to be an integer of 8 bits, but got 128"),
        (6, 1.5, "argument 6 of @main to be an integer of 64 bits, but got float"),
        (6, 2**63, "argument 6 of @main to be an integer of 64 bits"),
    ],
)
def test_bad_scalars(position, value, message):
    arguments = [0] * 7
    arguments[position] = value
    with pytest.raises(TypeError, match=message):
        jagged.compile(SCALARS, "main")(*arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((VALUES,), "expected 2 arguments for @main, but got 1"),
        ((VALUES, [0, 3]), "argument 1 of @main to be an array"),
        ((VALUES.astype(">f4"), OFFSETS), "argument 0 of @main to be an array"),
        ((VALUES.astype(np.float64), OFFSETS), "argument 0 .* type f32, but got f64"),
        ((VALUES[None], OFFSETS), "argument 0 of @main to have rank 1, but got 2"),
    ],
)
def test_bad_arrays(arguments, message):
    with pytest.raises(TypeError, match=message):
        jagged.compile(SOFTMAX, "main")(*arguments)


def test_a_failed_check_names_the_source_line():
    softmax = jagged.compile(SOFTMAX, "main")
    with pytest.raises(jagged.CheckError, match=r"model\.py:7:.*offsets"):
        softmax(VALUES, np.array([0, 2, 9]))
    assert softmax(VALUES, OFFSETS).tolist() == [0.5, 0.5, 1]


def test_a_compile_error_keeps_its_position():
    invalid = SOFTMAX.replace("-> tensor<?xf32> loc", "-> tensor<?xf64> loc")
    invalid = invalid.replace("return %y", "return %x").replace("model", "modèle")
    with pytest.raises(jagged.CompileError, match=r"^modèle\.py:8:0: 'jagged\.softmax' op") as info:
        jagged.compile(invalid, "main")
    error = pickle.loads(pickle.dumps(info.value))
    assert (error.filename, error.line) == ("modèle.py", 8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nfunc.func @main( {", ":2:"),
        ("", "the module defines no function 'main'"),
        ("func.func private @main()", "the module defines no function 'main'"),
        ("func.func @main(%p: !jagged.partition) { return }", "has !jagged.partition"),
    ],
)
def test_bad_programs(text, message):
    with pytest.raises(jagged.CompileError, match=message):
        jagged.compile(text, "main")


def test_a_path_is_no_program(tmp_path):
    with pytest.raises(TypeError, match="as strings, but got PosixPath and str"):
        jagged.compile(tmp_path, "main")


def test_any_name_and_line_ending():
    text = "\ufeff" + ADD.replace("@main", '@"a b}"').replace("\n", "\r\n")
    assert jagged.compile(text, "a b}")(*np.ones((2, 1, 2), np.float32)).tolist() == [[2, 2]]


def test_a_program_past_a_limit_is_refused_at_once():
    with pytest.raises(jagged.CompileError, match="at most 64 axes in a tensor, but got 65"):
        jagged.compile(ADD.replace("?x2", "?x" * 64 + "2"), "main")
    with pytest.raises(jagged.CompileError, match="at most 256 nested brackets"):
        jagged.compile("#deep = " + "[" * 100_000, "main")
