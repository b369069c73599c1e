#ifndef JAGGED_BATCHING_PASSES_TD
#define JAGGED_BATCHING_PASSES_TD

include "mlir/Pass/PassBase.td"

def VmapPass : Pass<"jagged-vmap", "::mlir::ModuleOp"> {
  let summary = "Adds a function that applies another to each slice of an axis";
  let description = [{
    Adds `@f_vmap`, whose mapped arguments and whose results have one more axis
    than those of `@f`. Slice `v` of its results is `@f` of slice `v` of the
    mapped arguments, and of the others whole. All slices have the same rows
    and sizes, so offsets, lengths and caps cannot be mapped.

    - **Takes** a function of named ops, `jagged.map_rows` and dense code,
      decomposed or not.
    - **Leaves** the module as it was, and a new function in which named ops are
      still named.
  }];
  let options = [
    Option<"funcName", "func", "std::string", "", "The function to map">,
    ListOption<"inAxes", "in-axes", "std::string",
               "For each argument, its mapped axis or `none`">,
    ListOption<"outAxes", "out-axes", "std::string",
               "For each result, its mapped axis, `none` or `auto` (default: 0)">,
    Option<"size", "size", "int64_t", "0",
           "The number of slices (default: any, told by the arguments)">,
    Option<"newName", "name", "std::string", "",
           "The new function's name (default: the old one with `_vmap`)">,
  ];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::arith::ArithDialect",
    "::mlir::jagged::JaggedDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::tensor::TensorDialect",
  ];
}

#endif // JAGGED_BATCHING_PASSES_TD
