#ifndef JAGGED_SHAPE_PASSES_TD
#define JAGGED_SHAPE_PASSES_TD

include "mlir/Pass/PassBase.td"

def InsertChecksPass : Pass<"jagged-insert-checks", "::mlir::ModuleOp"> {
  let summary = "Makes every condition on sizes an explicit check";
  let description = [{
    Puts a `jagged.require` in front of each jagged, `linalg`, `tensor` and
    elementwise op for each condition on sizes that it needs, unless that
    follows from the types, from how the sizes are computed or from an earlier
    check. Run it before any folding, which assumes that these conditions hold.

    In a `jagged.map_rows` body, a condition that is the same for all rows is
    checked once in front of the op, so it holds even if there are no rows.
    Conditions on the contents of tensors are left to the lowering.

    It changes the functions marked `jagged_rt.entry` or, if there is none, the
    functions that hold jagged ops.

    - **Takes** IR that has not been folded.
    - **Leaves** the same ops, with `jagged.require` ops and the code of their
      conditions among them.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::jagged::JaggedDialect",
    "::mlir::tensor::TensorDialect",
  ];
}

def InferShapesPass : Pass<"jagged-infer-shapes", "::mlir::ModuleOp"> {
  let summary = "Makes sizes static where a function's types and constants fix them";
  let description = [{
    Refines the types of jagged and dense ops, of `jagged.map_rows` bodies and
    of the function's results, in each function that holds jagged ops and has
    one block. Callers and all other ops keep their types, through a
    `tensor.cast`. Sizes that turn out to disagree are an error.

    - **Takes** any IR.
    - **Leaves** the same ops with types that are no less static, and casts.
  }];
  let dependentDialects = ["::mlir::tensor::TensorDialect"];
}

def ShapeFunctionsPass : Pass<"jagged-shape-functions", "::mlir::ModuleOp"> {
  let summary = "Adds a function that computes another's result shapes";
  let description = [{
    Adds `@f_shape`, which holds only scalar code and reads no data.

    | Argument or result of `@f` | As an argument of `@f_shape` | As a result |
    |---|---|---|
    | tensor | an `index` for each axis | the same |
    | partition | its row count and extent | the same |
    | integer or `index` | itself | nothing |
    | float | nothing | nothing |

    Its first result is an `i1`: whether the arguments have the static sizes of
    their types and pass every check that needs no data. If not, the others mean
    nothing. A size that only the data knows is -1, and so is one that comes
    from a loop or from a function without a body.

    - **Takes** a function of named ops, `jagged.map_rows` and dense code,
      decomposed or not.
    - **Leaves** the module as it was, and the new functions.
  }];
  let options = [
    Option<"funcName", "func", "std::string", "",
           "The function (default: every public function with tensors)">,
    Option<"newName", "name", "std::string", "",
           "The new function's name (default: the old one with `_shape`)">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::jagged::JaggedDialect",
    "::mlir::tensor::TensorDialect",
  ];
}

#endif // JAGGED_SHAPE_PASSES_TD
