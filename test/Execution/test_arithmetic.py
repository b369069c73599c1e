# RUN: %python %s
"""Scalar arithmetic that the compiler spells out itself, over each type's whole range."""

import math
import unittest

import numpy as np
from harness import FLOATS, TARGETS, ExecutionTest, generator, random, run

COMPILED = [target for target in TARGETS if target != "interp"]


def program(ops, operands=1, result="!T"):
    """A function of tensors `%x`, `%y` with one result for each of `ops`."""
    arguments = ", ".join(f"%{name}: tensor<?x!T>" for name in "xy"[:operands])
    types = ", ".join([f"tensor<?x{result}>"] * len(ops))
    body = "\n".join(f"%{number} = {op}" for number, op in enumerate(ops))
    results = ", ".join(f"%{number}" for number in range(len(ops)))
    return f"func.func @f({arguments}) -> ({types}) {{\n{body}\nreturn {results} : {types}\n}}"


class ArithmeticTest(ExecutionTest):
    def test_polynomials_are_within_a_few_ulp(self):
        functions = {"exp": np.exp, "log": np.log, "tanh": np.tanh, "erf": np.vectorize(math.erf)}
        ir = program([f"math.{name} %x : tensor<?x!T>" for name in functions])
        edges = [0, -0.0, np.inf, -np.inf, np.nan, 88.72283, 88.7229, -103.9, -104.1, 1e-45, 3e38]
        any_bits = generator.integers(0, 2**32, 20_000, np.uint32).view(np.float32)
        ranges = [generator.uniform(-limit, limit, 20_000) for limit in (5, 110)]
        with np.errstate(all="ignore"):
            x = np.concatenate([edges, any_bits, *ranges], dtype=np.float32)
            exact = [function(x.astype(np.float64)) for function in functions.values()]
            rounded = [values.astype(np.float32) for values in exact]
        for target in COMPILED:
            results = run(ir, [x], target=target)
            for name, result, wide, narrow in zip(functions, results, exact, rounded, strict=True):
                with self.subTest(target=target, function=name):
                    finite = np.isfinite(narrow)
                    np.testing.assert_array_equal(result[~finite], narrow[~finite])
                    error = np.abs(result[finite] - wide[finite])
                    ulps = error / np.spacing(np.abs(narrow[finite]))
                    self.assertLess(ulps.max(), 3 if name in ("exp", "log") else 6)

    def test_every_function_compiles_for_every_type(self):
        unary = """absf acos asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor
            log log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc"""
        binary = "math.atan2 math.copysign math.powf arith.remf arith.maxnumf arith.minimumf"
        ops = [f"math.{name} %x : tensor<?x!T>" for name in unary.split()]
        ops += [f"{name} %x, %y : tensor<?x!T>" for name in binary.split()]
        for type in FLOATS:
            x = (np.arange(1, 20) / 32).astype(random([1], type).dtype)
            self.check(program(ops, 2), [x, random([19], type)], T=type)

    def test_classes(self):
        ops = [f"math.{name} %x : tensor<?x!T>" for name in ("isnan", "isinf", "isfinite")]
        x = np.array([np.nan, np.inf, -np.inf, 0, -1], np.float32)
        expected = [np.isnan(x), np.isinf(x), np.isfinite(x)]
        self.check(program(ops, result="i1"), [x], expected)

    def test_narrowing_rounds_once_and_to_even(self):
        for source in ("f32", "f64"):
            for type, unit in (("f16", 2.0**-10), ("bf16", 2.0**-7)):
                nudge = 2.0**-23 if source == "f32" else 2.0**-40
                x = [1 + unit / 2, 1 + 3 * unit / 2, 1 + unit / 2 + nudge, 3.4e38, np.nan]
                expected = [1, 1 + 2 * unit, 1 + unit, np.inf, np.nan]
                ir = program([f"arith.truncf %x : tensor<?x!T> to tensor<?x{type}>"], result=type)
                x = np.array(x, random([1], source).dtype)
                self.check(ir, [x], [expected], T=source, tolerance=0)

    def test_integer_division_wraps(self):
        names = "arith.divsi arith.remsi arith.floordivsi arith.ceildivsi arith.divui math.ipowi"
        ir = program([f"{name} %x, %y : tensor<?x!T>" for name in names.split()], 2)
        x = np.array([-(2**31), -7, 5, 2, -1, 3, 1], np.int32)
        y = np.array([-1, 2, -1, -3, -3, 4, -2], np.int32)
        self.check(ir, [x, y], T="i32")

    def test_integer_division_by_zero_is_an_error(self):
        for name in ("divsi", "remui", "floordivsi"):
            ir = program([f"arith.{name} %x, %y : tensor<?x!T>"], 2)
            self.check_error(ir, [[7, -7], [1, 0]], name, "divides by zero", T="i64")

    def test_so_it_is_in_code_that_the_host_runs(self):
        ir = """
        !V = tensor<?xi64>
        func.func @f(%x: !V, %offsets: !V, %d: i64, %e: i64, %divides: i1) -> (!V, i64) {
          %rows = jagged.partition %x by %offsets : !V, !V
          %ten = arith.constant 10 : i64
          %y = jagged.map_rows %b in %rows (%xb = %x over %rows : !V) -> (per_row : !V) {
            %q = arith.divsi %ten, %d : i64
            %entry = tensor.from_elements %q : tensor<i64>
            jagged.yield %entry : tensor<i64>
          }
          %z = scf.if %divides -> i64 {
            %r = arith.remsi %ten, %e : i64
            scf.yield %r : i64
          } else {
            scf.yield %ten : i64
          }
          return %y, %z : !V, i64
        }"""
        self.check(ir, [[], [0], 0, 0, "false"], [[], 10])
        self.check_error(ir, [[], [0, 0], 0, 1, "true"], "divsi", "divides by zero")
        self.check_error(ir, [[], [0, 0], 1, 0, "true"], "remsi", "divides by zero")


if __name__ == "__main__":
    unittest.main()
