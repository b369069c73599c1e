# RUN: %python %s
"""`scf.if` and `scf.for` around tensor code."""

import re
import unittest

import numpy as np
from harness import TARGETS, ExecutionTest, Refusal, Rows, call, random, run, specialize

BRANCHES = """
func.func @f(%x: tensor<?x?xf32>, %offsets: tensor<?xi64>, %w: tensor<?x?xf32>, %pool: i1)
    -> (tensor<?x?xf32>, index, f32) {
  %c0 = arith.constant 0 : index
  %e = math.tanh %w : tensor<?x?xf32>
  %y, %n, %s = scf.if %pool -> (tensor<?x?xf32>, index, f32) {
    %rows = jagged.partition %x by %offsets : tensor<?x?xf32>, tensor<?xi64>
    %sums = jagged.reduce sum %x over %rows : tensor<?x?xf32> -> tensor<?x?xf32>
    %scaled = arith.mulf %sums, %e : tensor<?x?xf32>
    %total = jagged.total %offsets : tensor<?xi64>
    %first = tensor.extract %scaled[%c0, %c0] : tensor<?x?xf32>
    scf.yield %scaled, %total, %first : tensor<?x?xf32>, index, f32
  } else {
    %one = arith.constant 1.0 : f32
    scf.yield %x, %c0, %one : tensor<?x?xf32>, index, f32
  }
  return %y, %n, %s : tensor<?x?xf32>, index, f32
}"""

# The carried tensors swap, and the inner branch depends on the carried sum.
LOOP = """
func.func @f(%x: tensor<?x3xf32>, %offsets: tensor<?xi64>, %count: tensor<i32>, %step: i32)
    -> (tensor<?x3xf32>, tensor<?x3xf32>, f32, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = arith.constant 0 : i32
  %zero = arith.constant 0.0 : f32
  %limit = arith.constant 0.5 : f32
  %rows = jagged.partition %x by %offsets : tensor<?x3xf32>, tensor<?xi64>
  %last = tensor.extract %count[] : tensor<i32>
  %start = jagged.softmax %x over %rows : tensor<?x3xf32> -> tensor<?x3xf32>
  %r:4 = scf.for %i = %first to %last step %step
      iter_args(%a = %start, %b = %start, %sum = %zero, %n = %c0)
      -> (tensor<?x3xf32>, tensor<?x3xf32>, f32, index) : i32 {
    %small = arith.cmpf olt, %sum, %limit : f32
    %c = scf.if %small -> tensor<?x3xf32> {
      %twice = scf.for %j = %c0 to %n step %c1 iter_args(%t = %a) -> tensor<?x3xf32> {
        %u = arith.addf %t, %b : tensor<?x3xf32>
        scf.yield %u : tensor<?x3xf32>
      }
      scf.yield %twice : tensor<?x3xf32>
    } else {
      %soft = jagged.softmax %a over %rows : tensor<?x3xf32> -> tensor<?x3xf32>
      scf.yield %soft : tensor<?x3xf32>
    }
    %entry = tensor.extract %c[%c0, %c1] : tensor<?x3xf32>
    %more = arith.addf %sum, %entry : f32
    %next = arith.addi %n, %c1 : index
    scf.yield %b, %c, %more, %next : tensor<?x3xf32>, tensor<?x3xf32>, f32, index
  }
  return %r#0, %r#1, %r#2, %r#3 : tensor<?x3xf32>, tensor<?x3xf32>, f32, index
}"""

# Each iteration needs a larger intermediate than the one before, up to the size of %x.
PREFIXES = """
func.func @f(%x: tensor<?xf32>, %count: index) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %size = tensor.dim %x, %c0 : tensor<?xf32>
  %y = scf.for %i = %c0 to %count step %c1 iter_args(%a = %x) -> tensor<?xf32> {
    %n = arith.minsi %i, %size : index
    %head = tensor.extract_slice %a[0] [%n] [1] : tensor<?xf32> to tensor<?xf32>
    %sums = jagged.cumsum inclusive %head : tensor<?xf32> -> tensor<?xf32>
    %tame = math.sin %sums : tensor<?xf32>
    %b = tensor.insert_slice %tame into %x[0] [%n] [1] : tensor<?xf32> into tensor<?xf32>
    scf.yield %b : tensor<?xf32>
  }
  return %y : tensor<?xf32>
}"""

GROWING = """
func.func @f(%x: tensor<?xf32>, %count: index) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %count step %c1 iter_args(%a = %x) -> tensor<?xf32> {
    %b = tensor.concat dim(0) %a, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    scf.yield %b : tensor<?xf32>
  }
  return %y : tensor<?xf32>
}"""

COUNTER = """
func.func @f(%first: !I, %last: !I, %step: !I) -> !I {
  %zero = arith.constant 0 : !I
  %sum = scf.for %i = %first to %last step %step iter_args(%a = %zero) -> !I : !I {
    %b = arith.addi %a, %i : !I
    scf.yield %b : !I
  }
  return %sum : !I
}"""

STRIDED_SUMS = """
!V = tensor<?xf32>
func.func @f(%x: !V, %offsets: tensor<?xi64>) -> !V {
  %rows = jagged.partition %x by %offsets : !V, tensor<?xi64>
  %y = jagged.map_rows %b in %rows (%xb = %x over %rows : !V) -> (per_row : !V) {
    %c0 = arith.constant 0 : index
    %c2 = arith.constant 2 : index
    %zero = arith.constant 0.0 : f32
    %n = tensor.dim %xb, %c0 : !V
    %half = arith.divui %n, %c2 : index
    %sum = scf.for %i = %c0 to %n step %half iter_args(%a = %zero) -> f32 {
      %term = tensor.extract %xb[%i] : !V
      %next = arith.addf %a, %term : f32
      scf.yield %next : f32
    }
    %entry = tensor.from_elements %sum : tensor<f32>
    jagged.yield %entry : tensor<f32>
  }
  return %y : !V
}"""

SELECT = """
func.func @f(%c: i1, %x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %z = arith.select %c, %x, %y : tensor<?xf32>
  return %z : tensor<?xf32>
}"""


class BranchTest(ExecutionTest):
    def test_taken(self):
        rows = Rows([2, 0, 5], before=1, after=2)
        self.check(BRANCHES, [rows.random(5), rows.offsets, random((3, 5)), "true"])

    def test_bad_data_matters_only_if_taken(self):
        x, w = random((4, 5)), random((2, 5))
        self.check(BRANCHES, [x, [0, 9], w, "false"], [x, 0, 1])
        self.check_error(BRANCHES, [x, [0, 2, 9], w, "true"], r"offsets\[2\] = 9", "past")

    def test_select_needs_equal_shapes(self):
        self.check_error(SELECT, ["true", [1], [2, 3]], "arith.select", "1", "2")


class LoopTest(ExecutionTest):
    def test_a_counter_never_wraps(self):
        self.check(COUNTER, [1, 5, 2**63 - 1], [1])
        self.check(COUNTER, [-120, 120, 50], [-100], I="i8")
        self.check(COUNTER, [-100, 102, 1], [101], I="i8")
        self.check(COUNTER, [5, 5, 2], [0], I="i8")

    def test_scalar_code_checks_its_steps(self):
        for step in (0, -1):
            self.check_error(COUNTER, [0, 3, step], f"step.* but got {step}")
        self.check(STRIDED_SUMS, [[1, 2, 3, 4, 5, 6, 7], [0, 2, 7]], [[3, 15]])
        self.check_error(STRIDED_SUMS, [[1, 2, 3], [0, 2, 3]], "step.* but got 0")

    def test_nested(self):
        rows = Rows([6, 0, 3], after=1)
        x = rows.random(3)
        for count in (0, 13):
            self.check(LOOP, [x, rows.offsets, count, 2])
        self.check_error(LOOP, [x, rows.offsets, 3, -1], "step", "-1")

    def test_growing_intermediates(self):
        self.check(PREFIXES, [np.float32(0.01) * random((70,)), 3], tolerance=1e-4)

    @unittest.skipUnless("cpu" in TARGETS, "needs the CPU")
    def test_memory_does_not_grow_with_the_trip_count(self):
        def allocated(count):
            flags = ("--target=cpu", "--benchmark", f"--input={[0] * 200}", f"--input={count}")
            printed = call("jagged-run", "-", *flags, stdin=specialize(PREFIXES))
            return int(re.search(r"(\d+) bytes", printed)[1])

        self.assertEqual(allocated(300), allocated(900))

    def test_carried_shape_must_not_change(self):
        self.check(GROWING, [[1, 2], 0], [[1, 2]])
        for target in TARGETS:
            if target.startswith(("cpu", "cuda")):
                with self.assertRaisesRegex(Refusal, "carried value 0 .* axis 0 goes from 2 to 4"):
                    run(GROWING, [[1, 2], 1], target=target)


if __name__ == "__main__":
    unittest.main()
