# RUN: %python %s
"""Valid programs of unusual types, sizes and shapes."""

import unittest
from pathlib import Path

import numpy as np
from harness import ExecutionTest, Rows, generator, random, run, transform

IR = (Path(__file__).parent / "Inputs" / "corners.mlir").read_text()


def in_body(lines, result, row="tensor<?xf32>", kind="over %rows"):
    """A function whose `lines` compute `result` from the row `%v0`."""
    return f"""
    func.func @f(%x: {row}, %offsets: tensor<?xi64>) -> {row} {{
      %rows = jagged.partition %x by %offsets : {row}, tensor<?xi64>
      %y = jagged.map_rows %b in %rows (%v0 = %x over %rows : {row}) -> ({kind} : {row}) {{
        {" ".join(lines)}
        jagged.yield {result}
      }}
      return %y : {row}
    }}"""


class ReductionTest(ExecutionTest):
    def test_any_sum_accumulates_wide(self):
        for type in ("f16", "bf16"):
            self.check(IR, [np.ones(4096)], [4096] * 3, entry="unusual_sums", tolerance=0, T=type)

    def test_padding_is_not_summed(self):
        x = random((20, 3))
        expected = np.concatenate([x.sum(0), np.zeros(5000)])
        self.check(IR, [x, 5000], [expected], entry="slice_of_padded_sums")

    def test_index_and_boolean_elements(self):
        rows = Rows([3, 0, 40, 5000])
        x = generator.integers(0, 9, (rows.extent, 8))
        highest = [row.max(0, initial=-9) for row in rows.split(x)]
        parity = [row.sum(0) % 2 == 1 for row in rows.split(x)]
        self.check(IR, [x, rows.offsets], [highest, parity, x**x], entry="indices_and_masks")

    def test_loop_with_a_result_for_each_token_and_one_for_each_column(self):
        s, x = random((5,)), random((5, 19))
        expected = 4 * s[:, None] * (x + 3 * s[:, None])
        self.check(IR, [s, x, 3], [expected], entry="loop_with_two_results")

    def test_output_shows_through_a_loop_of_no_iterations(self):
        for x, expected in [("2x0xf32", [3, 4]), ([[5, 6], [7, 8]], [6, 8])]:
            arguments = [x, [1, 2, 4], [0, 2, 3]]
            self.check(IR, arguments, [expected], entry="last_or_sums", unfused=True)

    def test_inner_loop_reads_an_earlier_total(self):
        x = random((9, 4, 3))
        self.check(IR, [x], [x.sum((0, 2)) ** 2], entry="squared_group_sums")

    def test_many_sums_fit_shared_memory(self):
        row, total = "tensor<?x256xbf16>", "tensor<256xbf16>"
        lines = [f"%s0 = arith.constant dense<0.0> : {total}"]
        for i in range(7):
            lines += [
                f"%v{i + 1} = arith.negf %v{i} : {row}",
                f"%t{i} = linalg.reduce {{ arith.addf }} ins(%v{i} : {row})",
                f"outs(%s0 : {total}) dimensions = [0]",
                f"%s{i + 1} = arith.addf %s{i}, %t{i} : {total}",
            ]
        rows = Rows([50, 2])
        x = generator.integers(-1, 2, (rows.extent, 256)).astype(np.float32)
        ir = in_body(lines, f"%s7 : {total}", row, "per_row")
        self.check(ir, [x, rows.offsets], [[row.sum(0) for row in rows.split(x)]])


class ElementTest(ExecutionTest):
    def test_decay_at_times_that_are_not_finite(self):
        nan, inf = np.nan, np.inf
        times = np.array([[nan, 0, 0], [0, 0, nan], [-inf, -inf, 0], [0, inf, inf]])
        expected = np.array([[nan, nan, nan], [1, 3, nan], [1, 3, 4], [1, 2, 6]])
        x = np.tile([1.0, 2, 4], (4, 1))
        arguments = [x, times, [0, 3, 3, 6, 9, 12]]
        self.check(IR, arguments, [expected, expected.ravel()], entry="decay")

    def test_decay_in_a_loop_of_each_row(self):
        rows = Rows([3, 0, 1, 70])
        x, times = rows.random(), rows.random()
        expected = []
        for row, at in zip(rows.split(x), rows.split(times), strict=True):
            decay = np.tril(np.exp(at - at[:, None]))
            expected.append(decay @ decay @ row)
        arguments = [x, times, rows.offsets, 2]
        self.check(IR, arguments, [rows.join(expected)], entry="repeated_decay")


class SizeTest(ExecutionTest):
    def test_a_static_size_of_zero(self):
        passes = "--jagged-vjp=func=no_columns", "--jagged-vmap=func=no_columns_vjp"
        ir = transform(IR, passes[0], f"{passes[1]} in-axes=0,none,none,0,none,none,none")
        cotangents = [np.zeros((2, 3, 0)), np.zeros((3, 0)), np.ones(3)]
        arguments = [np.zeros((2, 5, 0)), [0, 1, 5], 3, np.zeros((2, 0)), *cotangents]
        shapes = [(2, 2, 3, 0), (2, 3, 0), (2, 3), (2, 5, 0), (2, 0)]
        self.check(ir, arguments, [*map(np.zeros, shapes)], entry="no_columns_vjp_vmap")

    def test_huge_sizes_beside_a_size_of_zero(self):
        huge = 2**58
        arguments = [f"{huge}x0xf32", [0, 1, huge], huge // 2]
        shapes = [(2, huge // 2, 0), (huge, 0), (2, 0), (2, 0, 0), (huge, 0)]
        for target in {"interp", "cpu"} & set(self.targets):
            results = run(IR, arguments, entry="no_elements", target=target)
            self.assertEqual([r.shape for r in results], shapes)

    def test_parts_whose_product_overflows(self):
        self.check_error(
            IR, [np.ones(4), 2**62 + 1, 4], "overflows|cannot reshape", entry="split_axis"
        )

    def test_sizes_of_tensors_whose_product_overflows(self):
        arguments = [[], f"{2**32}x0xf32"]
        self.check_error(IR, arguments, "overflows|cannot reshape", entry="split_like")

    def test_integers_are_rounded_to_floats_once(self):
        above_a_tie, rounded = 2**53 + 2**29 + 1, 2.0**53 + 2**30
        expected = [[rounded, -1], [rounded, 2.0**64]]
        self.check(IR, [[above_a_tie, -1]], expected, entry="to_floats", tolerance=0)

    def test_a_chain_of_thousands_of_ops(self):
        rows, count = Rows([2, 0, 3]), 3001
        x = rows.random()
        lines = [f"%v{i + 1} = arith.negf %v{i} : tensor<?xf32>" for i in range(count)]
        last = f"%v{count} : tensor<?xf32>"
        self.check(in_body(lines, last), [x, rows.offsets], [-x])
        dense = f"func.func @f(%v0: tensor<?xf32>) -> tensor<?xf32> {{ {' '.join(lines)} return {last} }}"
        self.check(dense, [x], [-x])


if __name__ == "__main__":
    unittest.main()
