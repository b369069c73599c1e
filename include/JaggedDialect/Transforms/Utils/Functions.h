// Helpers for passes that find, add and inline functions.

#ifndef JAGGED_TRANSFORMS_UTILS_FUNCTIONS_H
#define JAGGED_TRANSFORMS_UTILS_FUNCTIONS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::jagged {

/// The function that a pass's `func=` option names, or an error.
FailureOr<func::FuncOp> findFunction(SymbolTable &symbols, StringRef name);

/// Adds a function without a body after `origin`, with its visibility. It is an
/// error if the name is in use.
FailureOr<func::FuncOp> addFunctionAfter(func::FuncOp origin, StringRef name,
                                         FunctionType type,
                                         SymbolTable &symbols);

bool holdsJaggedOps(func::FuncOp function);

/// Whether `function` has a body and is marked `jagged_rt.entry`.
bool isEntry(func::FuncOp function);
SmallVector<func::FuncOp> getEntries(ModuleOp module);

/// The entries in `root` or, if there is none, `root`.
SmallVector<Operation *> getEntriesOrRoot(Operation *root);

/// Whether `function` is one block that ends in `func.return`.
bool isStraightLine(func::FuncOp function);

/// Inlines, at any depth, the calls in `root` of straight-line functions. Other
/// calls, and those that recurse, stay.
void inlineCalls(Operation *root, const SymbolTable &symbols);

} // namespace mlir::jagged

#endif // JAGGED_TRANSFORMS_UTILS_FUNCTIONS_H
