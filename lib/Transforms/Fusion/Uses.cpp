#include "Uses.h"

#include "JaggedDialect/Dialect/Jagged/SizeResolver.h"
#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::fusion;

BlockArgument fusion::getRowOf(OpOperand &use) {
  auto map = dyn_cast<MapRowsOp>(use.getOwner());
  if (!map || !isa<TensorType>(use.get().getType()))
    return {};
  return map.getRowArguments()[use.getOperandNumber() -
                               map.getInputs().getBeginOperandIndex()];
}

MapRowsOp fusion::getMapOf(BlockArgument row) {
  return cast<MapRowsOp>(row.getOwner()->getParentOp());
}

RowInput fusion::getInputOf(BlockArgument row) {
  return getMapOf(row).getRowInputs()[row.getArgNumber() - 1];
}

bool fusion::isRead(OpOperand &use) {
  BlockArgument row = getRowOf(use);
  return row ? llvm::any_of(row.getUses(), isRead) : readsElements(use);
}

SmallVector<OpOperand *> fusion::getReads(Value tensor) {
  return llvm::filter_to_vector(llvm::make_pointer_range(tensor.getUses()),
                                [](OpOperand *use) { return isRead(*use); });
}

void fusion::replaceSizeUses(DenseBuilder &b, Value tensor,
                             function_ref<OpFoldResult(int64_t)> getSize) {
  auto type = cast<RankedTensorType>(tensor.getType());
  for (OpOperand &use : llvm::make_early_inc_range(tensor.getUses())) {
    if (isRead(use))
      continue;
    auto dim = dyn_cast<tensor::DimOp>(use.getOwner());
    int64_t axis = dim ? dim.getConstantIndex().value_or(-1) : -1;
    if (0 <= axis && axis < type.getRank()) {
      dim.replaceAllUsesWith(b.index(getSize(axis)));
      dim.erase();
      continue;
    }
    Values sizes;
    for (int64_t dynamic : llvm::seq(type.getRank()))
      if (type.isDynamicDim(dynamic))
        sizes.push_back(b.index(getSize(dynamic)));
    use.set(tensor::EmptyOp::create(b, type, sizes));
  }
}

void fusion::replaceSizeUses(OpResult tensor) {
  DenseBuilder b(tensor.getLoc(), OpBuilder(tensor.getOwner()));
  Shape shape;
  for (int64_t axis : llvm::seq(cast<ShapedType>(tensor.getType()).getRank())) {
    std::optional<Size> size = Size::dim(tensor, axis);
    if (!size->getConstant())
      size = getDefinition({tensor, axis});
    if (!size)
      return;
    shape.push_back(*size);
  }
  replaceSizeUses(b, tensor, [&](int64_t axis) {
    return shape[axis].materialize(b, b.getLoc());
  });
}

static bool failsOnItsOwn(Operation *op) {
  if (auto gather = dyn_cast<GatherOp>(op))
    return !gather.getFill();
  if (auto scatter = dyn_cast<ScatterAddOp>(op))
    return !scatter.getDrop();
  if (auto extract = dyn_cast<tensor::ExtractOp>(op))
    return !extract.getIndices().empty();
  if (isIntegerDivision(op))
    return !matchPattern(op->getOperand(1), m_NonZero());
  return isa<tensor::InsertOp>(op) || !isMemoryEffectFree(op);
}

bool fusion::canFail(Operation *op) { return anyNested(op, failsOnItsOwn); }
