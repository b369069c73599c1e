// What the passes of HostPasses.td know about entries and their kernels.

#ifndef JAGGED_CONVERSION_ENTRIES_H
#define JAGGED_CONVERSION_ENTRIES_H

#include "JaggedDialect/Dialect/Runtime/Runtime.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::jagged {

/// On an entry: the message of each fault site, site 1 first.
constexpr StringLiteral faultMessagesAttrName = "jagged_rt.fault_messages";

/// On a GPU entry: the symbol of its `gpu.module` or `gpu.binary`.
constexpr StringLiteral deviceCodeAttrName = "jagged_rt.device_code";

/// On a module: the `cpu_features` of its entries' descriptors.
constexpr StringLiteral cpuFeaturesAttrName = "jagged_rt.cpu_features";

/// The symbol of an entry's descriptor is this and the entry's name.
constexpr StringLiteral descriptorPrefix = "jagged_entry_";

/// The outermost `scf.forall` and `gpu.launch` ops, in program order.
SmallVector<Operation *> getInlineKernels(func::FuncOp entry);

/// The functions that the entry runs by `jagged_rt.parallel_for`.
FailureOr<SetVector<func::FuncOp>> getCpuKernels(func::FuncOp entry);

/// The `gpu.module` or `gpu.binary` of a GPU entry, and otherwise null.
Operation *getDeviceCode(func::FuncOp entry);

/// The op's message, after its source position if it has one.
std::string getLocatedMessage(rt::FailOp op);

} // namespace mlir::jagged

#endif // JAGGED_CONVERSION_ENTRIES_H
