#ifndef JAGGED_ATTENTION_PASSES_TD
#define JAGGED_ATTENTION_PASSES_TD

include "mlir/Pass/PassBase.td"

def RaiseAttentionPass : Pass<"jagged-raise-attention"> {
  let summary = "Puts attention into the form that is computed a tile at a time";
  let description = [{
    Merges each chain of `jagged.dense_bmm`, `jagged.softmax` and
    `jagged.jagged_bmm` into one `jagged.map_rows`. In a body, a
    `linalg.softmax` along a ragged axis between two products then divides after
    the second product, not before it. Both pipelines run this before
    `--jagged-decompose`, and the derivative passes run it on their copy.

    If any function is marked `jagged_rt.entry`, only such functions change.

    - **Takes** named ops and per-row code, before `--jagged-decompose`.
    - **Leaves** the same kinds of ops, and all other code as it was.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::arith::ArithDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect",
    "::mlir::tensor::TensorDialect",
  ];
}

#endif // JAGGED_ATTENTION_PASSES_TD
