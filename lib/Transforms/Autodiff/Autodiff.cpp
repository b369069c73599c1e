// The drivers, and the rules that whole classes of ops share.

#include "JaggedDialect/Transforms/Autodiff/Autodiff.h"

#include "Builders.h"
#include "JaggedDialect/Dialect/Jagged/Jagged.h"
#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "Rules.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::jagged;

#include "JaggedDialect/Transforms/Autodiff/Interfaces.cpp.inc"

Value TangentMap::lookupOrZeros(ImplicitLocOpBuilder &b, Value primal) const {
  Value tangent = lookup(primal);
  return tangent ? tangent : createZerosLike(b, primal);
}

void CotangentMap::add(ImplicitLocOpBuilder &b, Value value, Value term) {
  if (term && isLinear(value))
    cotangents[value] =
        addTerms(b, lookup(value), castShape(b, term, value.getType()));
}

bool jagged::isDifferentiable(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return isa<FloatType>(tensor ? tensor.getElementType() : type);
}

/// Whether no derivative can pass through a value. Unlike the opposite of
/// `isDifferentiable`, this is false of a buffer or a type that we don't know.
static bool isDiscrete(Value value) {
  Type type = value.getType();
  auto tensor = dyn_cast<TensorType>(type);
  return isa<IntegerType, IndexType, PartitionType>(
      tensor ? tensor.getElementType() : type);
}

// Upstream's getUsedValuesDefinedAbove misses the values of a detached block.
SetVector<Value> jagged::getCapturedValues(Operation *op) {
  SetVector<Value> captured;
  for (Region &region : op->getRegions())
    region.walk([&](Operation *nested) {
      for (Value operand : nested->getOperands()) {
        Operation *owner = operand.getParentBlock()->getParentOp();
        if (!owner || !op->isAncestor(owner))
          captured.insert(operand);
      }
    });
  return captured;
}

SetVector<Value> jagged::getUsedValues(Operation *op) {
  SetVector<Value> used = getCapturedValues(op);
  used.insert_range(op->getOperands());
  return used;
}

TangentMap jagged::getCapturedTangents(Operation *op,
                                       const TangentMap &tangents) {
  TangentMap captured;
  for (Value value : getCapturedValues(op))
    captured.set(value, tangents.lookup(value));
  return captured;
}

bool jagged::isRepeatable(Operation *op) {
  return !anyNested(op, [](Operation *nested) {
    return !isa<RequireOp>(nested) &&
           !nested->hasTrait<OpTrait::HasRecursiveMemoryEffects>() &&
           !isMemoryEffectFree(nested);
  });
}

/// The ops, in order, through which a derivative may reach `outputs`.
static SmallVector<Operation *> getOpsLeadingTo(Block &block,
                                                ValueRange outputs) {
  DenseSet<Value> needed(outputs.begin(), outputs.end());
  auto isNeeded = [&](Value value) {
    return needed.contains(value) && !isDiscrete(value);
  };
  SmallVector<Operation *> ops;
  for (Operation &op : llvm::reverse(block)) {
    if (isa<StopGradientOp>(op))
      continue;
    // An op with a side effect may pass a value on through memory.
    if (llvm::none_of(op.getResults(), isNeeded) && isMemoryEffectFree(&op))
      continue;
    needed.insert_range(getUsedValues(&op));
    ops.push_back(&op);
  }
  std::reverse(ops.begin(), ops.end());
  return ops;
}

LogicalResult jagged::linearize(Block &block, ValueRange outputs,
                                TangentMap &tangents) {
  for (Operation *op : getOpsLeadingTo(block, outputs)) {
    if (llvm::none_of(getUsedValues(op),
                      [&](Value value) { return tangents.lookup(value); }))
      continue;
    auto rule = dyn_cast<JvpOpInterface>(op);
    if (!rule)
      return op->emitOpError("has no derivative rule, but depends on a value "
                             "that is being differentiated");
    ImplicitLocOpBuilder b(op->getLoc(), op->getContext());
    b.setInsertionPointAfter(op);
    if (failed(rule.emitJvp(b, tangents)))
      return failure();
  }
  return success();
}

/// Marks the values that depend on linear ones, and returns their ops in order.
static SmallVector<Operation *> splitOffLinearOps(Block &block,
                                                  CotangentMap &cotangents) {
  SmallVector<Operation *> linearOps;
  for (Operation &op : block) {
    if (llvm::all_of(op.getResults(), isDiscrete) ||
        llvm::none_of(getUsedValues(&op),
                      [&](Value value) { return cotangents.isLinear(value); }))
      continue;
    for (Value result : op.getResults())
      cotangents.markLinear(result);
    linearOps.push_back(&op);
  }
  return linearOps;
}

void jagged::eraseNestedChecks(Operation *op) {
  op->walk([](Operation *nested) {
    if (nested->getNumResults() == 0 &&
        !nested->hasTrait<OpTrait::IsTerminator>())
      nested->erase();
  });
}

LogicalResult jagged::transpose(Block &block, ValueRange outputs,
                                ValueRange seeds, CotangentMap &cotangents) {
  SmallVector<Operation *> linearOps = splitOffLinearOps(block, cotangents);
  auto atEnd = [&](Location loc) {
    ImplicitLocOpBuilder b(loc, loc.getContext());
    b.setInsertionPointToEnd(&block);
    return b;
  };
  for (auto [output, seed] : llvm::zip_equal(outputs, seeds)) {
    if (!output)
      continue;
    ImplicitLocOpBuilder b = atEnd(output.getLoc());
    cotangents.add(b, output, seed);
  }
  for (Operation *op : llvm::reverse(linearOps)) {
    auto rule = dyn_cast<TransposeOpInterface>(op);
    if (!rule)
      return op->emitOpError("is applied to a tangent, but has no transpose");
    if (llvm::none_of(op->getResults(),
                      [&](Value value) { return cotangents.lookup(value); }))
      continue;
    ImplicitLocOpBuilder b = atEnd(op->getLoc());
    if (failed(rule.emitTranspose(b, cotangents)))
      return failure();
  }
  // A check would keep its linear op alive.
  for (Operation *op : linearOps)
    eraseNestedChecks(op);
  return success();
}

void jagged::emitLinearJvp(Operation *op, ImplicitLocOpBuilder &b,
                           TangentMap &tangents) {
  SmallVector<Value> operands(op->getOperands());
  for (Value &operand : operands)
    if (isDifferentiable(operand.getType()))
      operand = tangents.lookupOrZeros(b, operand);
  Operation *linear = b.clone(*op);
  linear->setOperands(operands);
  tangents.set(op->getResult(0), linear->getResult(0));
}

void jagged::emitProductJvp(Operation *op, ImplicitLocOpBuilder &b,
                            TangentMap &tangents) {
  Value sum;
  for (auto [position, operand] : llvm::enumerate(op->getOperands())) {
    Value tangent = tangents.lookup(operand);
    if (!tangent)
      continue;
    Operation *term = b.clone(*op);
    term->setOperand(position, tangent);
    sum = addTerms(b, sum, term->getResult(0));
  }
  tangents.set(op->getResult(0), sum);
}

void jagged::registerAutodiffExternalModels(DialectRegistry &registry) {
  registerControlFlowRules(registry);
  registerCoreRules(registry);
  registerElementwiseRules(registry);
  registerLinalgJvpRules(registry);
  registerLinalgTransposeRules(registry);
  registerMapRowsRules(registry);
  registerNamedRules(registry);
  registerTensorRules(registry);
}
