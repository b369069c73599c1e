# RUN: %python %s
"""Every target refuses bad data with the same kind of error, and stays within its buffers."""

import unittest

import numpy as np
from harness import ExecutionTest, Rows, random, run
from programs import FBGEMM_OPS


class SliceTest(ExecutionTest):
    def test_an_empty_slice_starts_within_its_axis(self):
        ir = """
        func.func @f(%x: tensor<?xf32>, %first: index, %size: index) -> tensor<?xf32> {
          %y = tensor.extract_slice %x[%first] [%size] [1] : tensor<?xf32> to tensor<?xf32>
          return %y : tensor<?xf32>
        }"""
        self.check(ir, [[1, 2], 2, 0], [[]])
        for first in (-1, 3):
            self.check_error(ir, [[1, 2], first, 0], f"offset.* {first}")


class EmptyTest(ExecutionTest):
    def test_an_empty_result_takes_no_time_for_its_other_axes(self):
        arguments = [np.zeros((3, 0), np.float32), [0, 1], [0, 3], 2**49, 0, 0]
        for target in self.targets:
            entry = "jagged_to_padded_dense_2_levels"
            (padded,) = run(FBGEMM_OPS, arguments, entry=entry, target=target)
            self.assertEqual(padded.shape, (1, 2**49, 0, 0))


class OffsetsTest(ExecutionTest):
    def test_every_kind_of_kernel_survives_corrupt_offsets(self):
        ir = """
        !V = tensor<?x8xf32>
        func.func @f(%x: !V, %o: tensor<?x!I>, %w: tensor<?x8x8xf32>) -> (!V, !V, tensor<?x8x8xf32>) {
          %eight = arith.constant 8 : index
          %rows = jagged.partition %x by %o : !V, tensor<?x!I>
          %a = jagged.dense_bmm %x, %w over %rows : !V, tensor<?x8x8xf32> -> !V
          %b = jagged.softmax %a over %rows : !V -> !V
          %c = jagged.jagged_bmm %b, %x over %rows : !V, !V -> tensor<?x8x8xf32>
          %d = jagged.from_padded %c over %rows : tensor<?x8x8xf32> -> !V
          %e = jagged.reduce sum %d over %rows : !V -> !V
          %p = jagged.to_padded %x over %rows cap %eight : !V -> tensor<?x8x8xf32>
          return %b, %e, %p : !V, !V, tensor<?x8x8xf32>
        }"""
        for index, offsets, *patterns in [
            ("i32", [0, 5000] * 200, r"offsets\[\d+\]", "below"),
            ("i64", [0, 2**62], r"offsets\[1\]", "past"),
            ("i64", [-(2**63), 4], r"offsets\[0\]", "negative"),
            ("i32", [*range(3000), 2**31 - 1], r"offsets\[3000\]", "past"),
        ]:
            arguments = [random((5000, 8)), offsets, random((len(offsets) - 1, 8, 8))]
            self.check_error(ir, arguments, "argument 1", *patterns, I=index)

    def test_no_offsets(self):
        self.check_error(FBGEMM_OPS, [[], [], 4], "at least one offset", entry="jagged_softmax")
        self.check_error(
            FBGEMM_OPS, [np.zeros((0, 1, 1)), []], "at least one offset", entry="dense_to_jagged"
        )

    def test_negative_total(self):
        self.check_error(
            FBGEMM_OPS, [random((1, 2, 3)), [0, -4]], "negative", "-4", entry="dense_to_jagged"
        )

    def test_lengths_without_a_total(self):
        ir = """
        func.func @f(%lengths: tensor<?xi64>) -> tensor<1xindex> {
          %total = jagged.total lengths %lengths : tensor<?xi64>
          %y = tensor.from_elements %total : tensor<1xindex>
          return %y : tensor<1xindex>
        }"""
        self.check_error(ir, [[5, -1]], "argument 0", r"lengths\[1\]", "negative")
        self.check_error(ir, [[2**63 - 1, 2**63 - 1, 4]], "argument 0", "overflow")

    def test_corrupt_lengths(self):
        for lengths, *patterns in [
            ([2, -1, 2], r"lengths\[1\]", "negative"),
            ([2, 1, 2], r"lengths\[2\]", "past"),
            ([1, 2**63 - 1, 2**63 - 1, 2], r"lengths\[\d\]", "past"),
        ]:
            arguments = [random((4, 2)), lengths, [0]]
            self.check_error(
                FBGEMM_OPS, arguments, "argument 1", *patterns, entry="jagged_index_select"
            )

    def test_corrupt_inner_level(self):
        arguments = [random((4, 2)), [0, 3], [0, 3, 2, 4], 3, 3, 0]
        self.check_error(
            FBGEMM_OPS,
            arguments,
            "argument 2",
            r"offsets\[2\]",
            entry="jagged_to_padded_dense_2_levels",
        )

    def test_offsets_that_do_not_fit(self):
        ir = """
        func.func @f(%n: index, %o: tensor<?xi64>) -> tensor<?xi32> {
          %rows = jagged.partition %n by %o : index, tensor<?xi64>
          %narrow = jagged.offsets %rows : tensor<?xi32>
          return %narrow : tensor<?xi32>
        }"""
        self.check_error(ir, [2**32, [0, 2**31]], "fit", str(2**31))


class IndexTest(ExecutionTest):
    def test_rows_that_do_not_exist(self):
        for pick in (2, -1):
            arguments = [random((4, 2)), [3, 1], [0, pick]]
            self.check_error(
                FBGEMM_OPS, arguments, "out of range", f" {pick} ", entry="jagged_index_select"
            )

    def test_bad_keyed_batches(self):
        for keys, lengths, stride, *patterns in [
            ([0, 2], [1, 1, 1, 1], 2, "out of range"),
            ([1, 0], [2, -1, 1, 1], 2, "lengths", "-1"),
            ([1, 0], [1, 1, 1, 2], 2, "past"),
            ([0], [1, 1, 1, 1], 3, r"\b3\b"),
            ([0], [1, 1, 1, 1], -2, "-2"),
        ]:
            arguments = [keys, lengths, [1, 2, 3, 4], stride, [1, 2, 3, 4]]
            self.check_error(
                FBGEMM_OPS, arguments, *patterns, entry="permute_2D_sparse_data_input1D"
            )

    def test_gather_and_scatter(self):
        ir = """
        func.func @f(%x: tensor<?xf32>, %from: tensor<?xi64>, %to: tensor<?xi32>) -> tensor<?xf32> {
          %y = jagged.gather %x[%from] : tensor<?xf32>, tensor<?xi64> -> tensor<?xf32>
          %z = jagged.scatter_add %y into %x[%to] : tensor<?xf32>, tensor<?xf32>, tensor<?xi32> -> tensor<?xf32>
          return %z : tensor<?xf32>
        }"""
        self.check_error(ir, [[1, 2], [0, 2**32], [0, 1]], "out of range", str(2**32))
        self.check_error(ir, [[1, 2], [0, 1], [0, -1]], "out of range", "-1")
        self.check_error(ir, [[], [0], [0]], "out of range")

    def test_rows_of_another_length(self):
        ir = """
        func.func @f(%x: tensor<?xf32>, %o: tensor<?xi64>, %picks: tensor<?xi64>) -> tensor<?xf32> {
          %rows = jagged.partition %x by %o : tensor<?xf32>, tensor<?xi64>
          %y = jagged.take_rows %x over %rows at %picks into %rows : tensor<?xf32>, tensor<?xi64> -> tensor<?xf32>
          return %y : tensor<?xf32>
        }"""
        self.check_error(ir, [np.ones(16), [0, 5, 16], [0, 0]], r"\b5\b", r"\b11\b")

    def test_extract_outside_the_row(self):
        ir = """
        func.func @f(%x: tensor<?xf32>, %o: tensor<?xi64>) -> tensor<?xf32> {
          %rows = jagged.partition %x by %o : tensor<?xf32>, tensor<?xi64>
          %y = jagged.map_rows %b in %rows (%xb = %x over %rows : tensor<?xf32>) -> (per_row : tensor<?xf32>) {
            %c0 = arith.constant 0 : index
            %first = tensor.extract %xb[%c0] : tensor<?xf32>
            %yb = tensor.from_elements %first : tensor<f32>
            jagged.yield %yb : tensor<f32>
          }
          return %y : tensor<?xf32>
        }"""
        self.check(ir, [[4, 5, 6], [0, 2, 3]], [[4, 6]])
        self.check_error(ir, [[4, 5, 6], [0, 2, 2, 3]], "out of range")


class ShapeTest(ExecutionTest):
    def test_sizes_that_disagree(self):
        offsets = Rows([3, 0, 10]).offsets
        for entry, arguments, *sizes in [
            ("jagged_dense_bmm", [random((13, 5)), offsets, random((3, 7, 2)), 9], 5, 7),
            ("jagged_dense_bmm", [random((13, 5)), offsets, random((6, 5, 2)), 9], 3, 6),
            ("jagged_jagged_bmm", [random((13, 5)), random((11, 5)), offsets, 9], 11, 13),
            ("jagged_dense_elementwise_mul", [random((13, 5)), offsets, random((3, 4, 7))], 5, 7),
            ("dense_to_jagged", [random((6, 4, 5)), offsets], 3, 6),
            ("permute_2D_sparse_data", [[0], [[2, 3]], np.zeros(7, int), random((5,))], 5, 7),
        ]:
            self.check_error(
                FBGEMM_OPS, arguments, *(rf"\b{size}\b" for size in sizes), entry=entry
            )

    def test_negative_caps(self):
        for entry in ("jagged_2d_to_dense", "jagged_softmax"):
            self.check_error(FBGEMM_OPS, [random((4, 2)), [0, 4], -1], "-1", entry=entry)

    def test_results_too_large_to_exist(self):
        arguments = [random((4, 2)), [0, 1, 4], 2**62]
        self.check_error(FBGEMM_OPS, arguments, f"shape .*{2**62}", entry="jagged_2d_to_dense")

    def test_rows_of_two_partitions_that_differ(self):
        ir = """
        func.func @f(%x: tensor<?xf32>, %o: tensor<?xi64>, %p: tensor<?xi64>) -> tensor<?xf32> {
          %from = jagged.partition %x by %o : tensor<?xf32>, tensor<?xi64>
          %to = jagged.partition %x by %p : tensor<?xf32>, tensor<?xi64>
          %y = jagged.map_rows %b in %from (%xb = %x over %from : tensor<?xf32>) -> (over %to : tensor<?xf32>) {
            %yb = arith.negf %xb : tensor<?xf32>
            jagged.yield %yb : tensor<?xf32>
          }
          return %y : tensor<?xf32>
        }"""
        self.check_error(ir, [np.ones(20), [0, 5, 12], [0, 5, 16]], r"\b7\b", r"\b11\b")
        self.check_error(ir, [np.ones(20), [0, 5, 12, 20], [0, 5, 12]], r"\b2\b", r"\b3\b")

    def test_require(self):
        ir = """
        func.func @f(%x: tensor<?xf32>, %o: tensor<?xi64>, %limit: index) -> tensor<?xf32> {
          %c0 = arith.constant 0 : index
          %positive = arith.cmpi sgt, %limit, %c0 : index
          jagged.require %positive, "a limit of {} is 100% useless"(%limit : index)
          %rows = jagged.partition %x by %o : tensor<?xf32>, tensor<?xi64>
          %y = jagged.map_rows %b in %rows (%xb = %x over %rows : tensor<?xf32>) -> (over %rows : tensor<?xf32>) {
            %n = tensor.dim %xb, %c0 : tensor<?xf32>
            %short = arith.cmpi sle, %n, %limit : index
            jagged.require %short, "row {} has {} values"(%b, %n : index, index)
            jagged.yield %xb : tensor<?xf32>
          }
          return %y : tensor<?xf32>
        }"""
        self.check(ir, [[1, 2, 3], [0, 1, 3], 2], [[1, 2, 3]])
        self.check_error(ir, [[1, 2, 3], [0, 1, 3], 1], "row 1 has 2 values")
        self.check_error(ir, [[1, 2, 3], [0, 1, 3], -3], "a limit of -3 is 100% useless")


if __name__ == "__main__":
    unittest.main()
