// Generated declarations of the passes in Passes.td.

#ifndef JAGGED_COMPILER_PASSES_H
#define JAGGED_COMPILER_PASSES_H

#include "JaggedDialect/Compiler/Compiler.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::jagged {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "JaggedDialect/Compiler/Passes.h.inc"

} // namespace mlir::jagged

#endif // JAGGED_COMPILER_PASSES_H
