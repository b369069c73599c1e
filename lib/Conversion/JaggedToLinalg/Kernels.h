// The kinds of kernel that an entry is cut into. Each function emits in front
// of the kernel that is being built, if there is one.

#ifndef JAGGED_LIB_CONVERSION_JAGGEDTOLINALG_KERNELS_H
#define JAGGED_LIB_CONVERSION_JAGGEDTOLINALG_KERNELS_H

#include "EntryLowering.h"
#include "JaggedDialect/Dialect/Runtime/Runtime.h"

namespace mlir::jagged {

struct Reduction;

/// Writes `tensor`, as seen from the body of `map` or (if that is null) from
/// the function, to `storage`.
rt::KernelOp emitStoreKernel(EntryLowering &entry, MapRowsOp map, Value tensor,
                             const Storage &storage);

/// Validates a partition and writes its offsets.
Domain emitPartitionKernel(EntryLowering &entry, PartitionOp op);

/// Makes a domain in which each row of `map` has `size` tokens.
Domain emitMeasureKernels(EntryLowering &entry, MapRowsOp map,
                          const Size &size);

/// `op` is a `cumsum`, `logcumsumexp` or `decayed_cumsum`.
void emitScanKernel(EntryLowering &entry, Operation *op, const Storage &result);

/// Whether `op`, in a body, is one that `emitScatterKernels` takes.
bool scattersIntoCopies(ScatterAddOp op, SizeLabels &labels);
/// Drops indices that are out of range. Outside a body, one thread does it all.
void emitScatterKernels(EntryLowering &entry, ScatterAddOp op,
                        const Storage &result);

/// Adds up `groups` copies of the table and the op's `dest`, for each row if
/// `result` is stored so.
void emitSumOfCopies(EntryLowering &entry, ScatterAddOp op, Value copies,
                     const Size &groups, const Storage &result);

/// `storages` has an entry for each root and each scatter of `group`.
rt::KernelOp emitAttentionKernel(EntryLowering &entry,
                                 const AttentionGroup &group,
                                 const DenseMap<Value, Storage> &storages);

/// Tells `kernel` why `product`, which it computes, is not tiled, if that looks
/// like the second product of attention.
void explainUntiled(rt::KernelOp kernel, const Reduction &product,
                    const Size &columns, SizeLabels &labels);

/// Returns buffers that hold the sorted keys and their order as `layout` says.
std::pair<Value, Value> emitSortKernels(EntryLowering &entry, SortOp op,
                                        const Storage &layout);
/// The same for a list of `length` integers outside a body.
std::pair<Value, Value> emitRadixSortKernels(EntryLowering &entry, SortOp op,
                                             const Size &length);

} // namespace mlir::jagged

#endif // JAGGED_LIB_CONVERSION_JAGGEDTOLINALG_KERNELS_H
