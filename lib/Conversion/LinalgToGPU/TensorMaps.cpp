#include "TensorMaps.h"

#include "Launch.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

bool cuda::canDescribe(const Kernel &kernel, Value buffer, OpFoldResult pitch) {
  auto isOnHost = [&](Value value) {
    return !kernel.op->getRegion(0).isAncestor(value.getParentRegion());
  };
  if (!isOnHost(buffer) ||
      !(getConstantIntValue(pitch) || isOnHost(cast<Value>(pitch))))
    return false;
  // The host does not know where the device keeps a constant.
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
    buffer = view.getViewSource();
  return !buffer.getDefiningOp<memref::GetGlobalOp>();
}

/// A pitch of 0 belongs to an empty matrix, but no map may have it.
static Value getPositivePitch(CodeBuilder &b, OpFoldResult pitch) {
  if (std::optional<int64_t> constant = getConstantIntValue(pitch))
    pitch = b.getIndexAttr(*constant);
  return b.max(pitch, kVectorBytes / 2);
}

Value cuda::describeBuffer(CodeBuilder &host, Value buffer, OpFoldResult pitch,
                           tile::SharedType type) {
  return tile::TensorMapOp::create(
      host,
      host.getType<tile::TensorMapType>(type.getRows(), type.getColumns(),
                                        type.getElementType()),
      buffer, getPositivePitch(host, pitch));
}
