# RUN: %python %s
"""The GPU's schedules of attention, against the interpreter in f32."""

import os
import string
import unittest
from unittest import mock

import numpy as np
from harness import TARGETS, Refusal, Rows, assert_close, find_chips, random, run, specialize, vjp

PROGRAM = string.Template("""
!Heads = tensor<?x${heads}x${width}x!T>
!Sums = tensor<?x${heads}x${width}xf32>
!Scores = tensor<${heads}x?x?xf32>
!Weights = tensor<${heads}x?x?x!T>
func.func @f(%q: !Heads, %k: !Heads, %v: !Heads, %table: tensor<?xf32>,
    %o: tensor<?xi64>, %p: tensor<?xi64>) -> !Heads {
  %rows = jagged.partition %q by %o : !Heads, tensor<?xi64>
  %others = jagged.partition %k by %p : !Heads, tensor<?xi64>
  %y = jagged.map_rows %b in %rows (%qb = %q over %rows : !Heads,
      %kb = %k over $keys : !Heads, %vb = %v over $keys : !Heads) -> (over %rows : !Heads) {
    %c0 = arith.constant 0 : index
    %c5 = arith.constant 5 : index
    %c64 = arith.constant 64 : index
    %c200 = arith.constant 200 : index
    %zero = arith.constant 0.0 : f32
    %scale = arith.constant 0.125 : f32
    %hidden = arith.constant 0xFF800000 : f32
    %n = tensor.dim %qb, %c0 : !Heads
    %m = tensor.dim %kb, %c0 : !Heads
    %square = tensor.splat %zero[%n, %m] : !Scores
    %scores = linalg.contract indexing_maps = [affine_map<(h, i, j, d) -> (i, h, d)>,
        affine_map<(h, i, j, d) -> (j, h, d)>, affine_map<(h, i, j, d) -> (h, i, j)>]
        ins(%qb, %kb : !Heads, !Heads) outs(%square : !Scores) -> !Scores
    $bias
    %logits = linalg.map ins(%biased : !Scores) outs(%square : !Scores) (%s: f32, %unused: f32) {
      %i = linalg.index 1 : index
      %j = linalg.index 2 : index
      %scaled = arith.mulf %s, %scale : f32
      $logit
      linalg.yield %logit : f32
    }
    $normalize
    %empty = tensor.empty(%n, %m) : !Weights
    %weights = linalg.copy ins(%wide : !Scores) outs(%empty : !Weights) -> !Weights
    %zeros = tensor.splat %zero[%n] : !Sums
    %sums = linalg.contract indexing_maps = [affine_map<(h, i, j, d) -> (h, i, j)>,
        affine_map<(h, i, j, d) -> (j, h, d)>, affine_map<(h, i, j, d) -> (i, h, d)>]
        ins(%weights, %vb : !Weights, !Heads) outs(%zeros : !Sums) -> !Sums
    %yb = linalg.copy ins(%sums : !Sums) outs(%qb : !Heads) -> !Heads
    jagged.yield %yb : !Heads
  }
  return %y : !Heads
}""")

SOFTMAX = (
    "%wide = linalg.softmax dimension(2) ins(%logits : !Scores) outs(%square : !Scores) -> !Scores"
)
CAUSAL = """
      %visible = arith.cmpi sle, %j, %i : index
      %logit = arith.select %visible, %scaled, %hidden : f32"""
# The first keys and a window, which leaves tiles out in the middle of a row.
SINKS = """
      %distance = arith.subi %i, %j : index
      %near = arith.cmpi ult, %distance, %c5 : index
      %sink = arith.cmpi slt, %j, %c5 : index
      %visible = arith.ori %near, %sink : i1
      %logit = arith.select %visible, %scaled, %hidden : f32"""
# Whole tiles of queries see no key.
LATE = """
      %shifted = arith.addi %j, %c200 : index
      %visible = arith.cmpi sle, %shifted, %i : index
      %logit = arith.select %visible, %scaled, %zero : f32"""
PLAIN = "%logit = math.tanh %scaled : f32"
BIAS = string.Template("""
    %room = tensor.empty(%n, %m) : tensor<?x?xi64>
    %ids = linalg.map outs(%room : tensor<?x?xi64>) (%unused: i64) {
      %i = linalg.index 0 : index
      %j = linalg.index 1 : index
      $entry
      %id = arith.index_cast %entry : index to i64
      linalg.yield %id : i64
    }
    %found = jagged.gather %table[%ids] : tensor<?xf32>, tensor<?x?xi64> -> tensor<?x?xf32>
    %spread = linalg.broadcast ins(%found : tensor<?x?xf32>) outs(%square : !Scores)
        dimensions = [0]
    %biased = arith.addf %scores, %spread : !Scores""")
# Entries that are the same along each diagonal, and ones that are not.
BY_DISTANCE = "%gap = arith.subi %i, %j : index\n %entry = math.absi %gap : index"
SCATTERED = "%number = arith.muli %i, %j : index\n %entry = arith.remui %number, %c200 : index"


def build(logit, width=16, heads=1, softmax=True, crosses=False, entry=None, type="bf16"):
    text = PROGRAM.substitute(
        width=width,
        heads=heads,
        keys="%others" if crosses else "%rows",
        logit=logit,
        normalize=SOFTMAX if softmax else "%wide = math.tanh %logits : !Scores",
        bias=BIAS.substitute(entry=entry)
        if entry
        else "%biased = tensor.cast %scores : !Scores to !Scores",
    )
    return specialize(text, T=type)


DEVICES = [(name, chip) for name in TARGETS if name.startswith("cuda") for chip in find_chips(name)]


class ScheduleTest(unittest.TestCase):
    def check(
        self,
        lengths,
        key_lengths=None,
        *,
        type="bf16",
        seeds=("1",),
        flags=(),
        entries=1,
        **options,
    ):
        """The second row is NaN throughout, and must be the only one that shows it."""
        rows = Rows(lengths, before=3, after=2)
        keys = Rows(key_lengths) if key_lengths else rows
        options["crosses"] = bool(key_lengths)
        sizes = options.get("heads", 1), options.get("width", 16)
        q, k, v, cotangent = (own.random(*sizes, type="bf16") for own in (rows, keys, keys, rows))
        if "entry" not in options:
            for values, own in zip((q, k, v), (rows, keys, keys), strict=True):
                values[own.offsets[1] : own.offsets[2]] = np.nan
        inputs = [q, k, v, random([entries]), rows.offsets, keys.offsets, cotangent]
        expected = run(vjp(build(type="f32", **options)), inputs, entry="f_vjp")
        ir = vjp(build(type=type, **options))
        tolerance = 2**-4 if type == "bf16" else 2**-7
        for target, chip in DEVICES:
            runs = []
            for seed in seeds:
                with mock.patch.dict(os.environ, JAGGED_SIM_SEED=seed, JAGGED_CUDA_CHIP=chip):
                    runs.append(run(ir, inputs, entry="f_vjp", target=target, flags=flags))
            with self.subTest(target=target, chip=chip):
                for number, (wanted, *results) in enumerate(zip(expected, *runs, strict=True)):
                    # Whether a NaN passes a mask within its own row is left open.
                    known = ~np.isnan(wanted)
                    assert_close(results[0][known], wanted[known], tolerance, str(number))
                    for other in results[1:]:
                        np.testing.assert_array_equal(other, results[0])

    def test_causal_rows_around_every_tile_size(self):
        self.check([270, 3, 0, 1, 64, 65, 129], logit=CAUSAL, heads=2, seeds=("1", "2"))

    def test_tiles_are_skipped_in_the_middle(self):
        self.check([390, 2], logit=SINKS, width=8)

    def test_works_with_no_tile(self):
        self.check([270, 0, 5], logit=LATE, softmax=False, width=8)

    def test_other_keys_with_a_split_row_and_an_empty_one(self):
        self.check([130, 2, 3, 70, 0], [70, 3, 2100, 0, 9], logit=PLAIN, softmax=False, width=8)

    def test_gradients_of_tables(self):
        """There are more tiles than copies of the table, so a block takes several."""
        lengths = [70, *[3, 0, 2] * 12]
        self.check(lengths, logit=CAUSAL, entry=SCATTERED, entries=1201, seeds=("1", "2"))

    def test_a_bad_index_into_a_table_is_reported(self):
        ir, rows = build(CAUSAL, entry=BY_DISTANCE), Rows([2, 38])
        x = rows.random(1, 16, type="bf16")
        for target, chip in DEVICES:
            for size, message in ((37, r"= 37 is out of range \[0, 37\)"), (0, r"range \[0, 0\)")):
                with (
                    self.subTest(target=target, chip=chip, size=size),
                    mock.patch.dict(os.environ, JAGGED_CUDA_CHIP=chip),
                    self.assertRaisesRegex(Refusal, message),
                ):
                    run(ir, [x, x, x, random([size]), rows.offsets, rows.offsets], target=target)

    def test_tf32(self):
        self.check([100, 2, 0, 7], logit=CAUSAL, width=40, type="f32", flags=["--allow-tf32"])


if __name__ == "__main__":
    unittest.main()
