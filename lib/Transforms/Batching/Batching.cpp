#include "JaggedDialect/Transforms/Batching/Batching.h"

#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "Rules.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/TypeUtilities.h"

#include "JaggedDialect/Transforms/Batching/Interfaces.cpp.inc"

using namespace mlir;
using namespace mlir::jagged;

Type jagged::getStackType(Type slice, int64_t axis, int64_t count) {
  if (axis == kShared)
    return slice;
  auto tensor = dyn_cast<RankedTensorType>(slice);
  if (!tensor)
    return RankedTensorType::get({count}, slice);
  return tensor.clone(inserted(tensor.getShape(), axis, count));
}

int64_t Batcher::getStaticCount() const {
  return getConstantIntValue(count).value_or(ShapedType::kDynamic);
}

Stack Batcher::lookup(Value slice) const {
  return stacks.lookup_or(slice, Stack{slice});
}

int64_t Batcher::getLastAxis(ValueRange slices) const {
  int64_t last = kShared;
  for (Value slice : slices)
    last = std::max(last, lookup(slice).axis);
  return last;
}

Sizes Batcher::getSliceSizes(DenseBuilder &b, Value slice) const {
  if (!isa<TensorType>(slice.getType()))
    return {};
  Stack stack = lookup(slice);
  Sizes sizes = b.sizes(stack.value);
  if (stack.isMapped())
    sizes.erase(sizes.begin() + stack.axis);
  return sizes;
}

/// Fills `empty` with copies of `shared`, which lacks `axis`.
static Value repeat(DenseBuilder &b, Value shared, int64_t axis, Value empty) {
  if (shared.getDefiningOp<tensor::EmptyOp>())
    return empty;
  if (auto fill = shared.getDefiningOp<linalg::FillOp>())
    shared = fill.value();
  if (!isa<TensorType>(shared.getType()))
    return linalg::FillOp::create(b, shared, empty).getResult(0);
  return linalg::BroadcastOp::create(b, shared, empty, axis)->getResult(0);
}

Value Batcher::getAt(DenseBuilder &b, Value slice, int64_t axis) const {
  Stack stack = lookup(slice);
  if (stack.axis == axis)
    return stack.value;
  assert(axis != kShared && "a mapped value cannot be shared");
  Value empty =
      tensor::EmptyOp::create(b, inserted(getSliceSizes(b, slice), axis, count),
                              getElementTypeOrSelf(slice));
  if (!stack.isMapped())
    return repeat(b, slice, axis, empty);
  auto permutation = llvm::to_vector(llvm::seq(getRank(stack.value)));
  llvm::erase(permutation, stack.axis);
  return linalg::TransposeOp::create(b, stack.value, empty,
                                     inserted(permutation, axis, stack.axis))
      ->getResult(0);
}

void Batcher::set(DenseBuilder &b, Value slice, Stack stack) {
  if (Type type = getType(slice.getType(), stack.axis);
      type != stack.value.getType())
    stack.value = b.castTo(stack.value, type);
  if (stack.isMapped())
    stacks[slice] = stack;
  else
    slice.replaceAllUsesWith(stack.value);
}

bool Batcher::usesMappedValue(Operation *op) const {
  return anyNested(op, [&](Operation *nested) {
    return getLastAxis(nested->getOperands()) != kShared;
  });
}

static bool isUnsupportedTensor(Type type) {
  auto ranked = dyn_cast<RankedTensorType>(type);
  return isa<ShapedType>(type) && (!ranked || ranked.getEncoding());
}

LogicalResult Batcher::batch(Block::iterator begin, Block::iterator end) {
  for (Operation &op : llvm::make_range(begin, end)) {
    if (!usesMappedValue(&op))
      continue;
    auto batchable = dyn_cast<BatchOpInterface>(op);
    if (!batchable)
      return op.emitOpError("has no batching rule");
    for (TypeRange types :
         {TypeRange(op.getOperandTypes()), TypeRange(op.getResultTypes())})
      if (auto type = llvm::find_if(types, isUnsupportedTensor);
          type != types.end())
        return op.emitOpError("has no batching rule for ") << *type;
    DenseBuilder b(op.getLoc(), OpBuilder(&op));
    if (failed(batchable.emitBatched(b, *this)))
      return failure();
    eraseLater(&op);
  }
  return success();
}

LogicalResult Batcher::batch(Block &block) {
  return batch(block.begin(), block.getTerminator()->getIterator());
}

LogicalResult Batcher::batchInto(Block &from, Block &to,
                                 ArrayRef<int64_t> axes) {
  DenseBuilder b(to.getParentOp()->getLoc(), OpBuilder::atBlockEnd(&to));
  for (auto [slice, whole, axis] :
       llvm::zip_equal(from.getArguments(), to.getArguments(), axes))
    set(b, slice, {whole, axis});
  to.getOperations().splice(to.end(), from.getOperations());
  return batch(to);
}

LogicalResult Batcher::batchInstead(DenseBuilder &b, Operation *op,
                                    function_ref<Values()> emit) {
  Operation *previous = op->getPrevNode();
  b.setInsertionPoint(op);
  // Operands follow a value that turns out to be shared and is replaced.
  auto results = UnrealizedConversionCastOp::create(b, TypeRange(), emit());
  if (failed(batch(previous ? std::next(previous->getIterator())
                            : op->getBlock()->begin(),
                   results->getIterator())))
    return failure();
  for (auto [result, value] :
       llvm::zip_equal(op->getResults(), results.getInputs()))
    set(b, result, lookup(value));
  results.erase();
  return success();
}

void Batcher::eraseSliceCode() {
  stacks.clear();
  for (Operation *op : std::exchange(sliceCode, {})) {
    op->dropAllDefinedValueUses();
    op->erase();
  }
}

void jagged::registerBatchingExternalModels(DialectRegistry &registry) {
  registerControlFlowBatching(registry);
  registerDenseBatching(registry);
  registerLinalgBatching(registry);
  registerRowBatching(registry);
  registerScalarBatching(registry);
  registerTensorBatching(registry);
}
