#include "Split.h"

#include "Builders.h"
#include "JaggedDialect/Dialect/Jagged/SizeResolver.h"
#include "JaggedDialect/Transforms/Decompose/Decompose.h"
#include "JaggedDialect/Transforms/Utils/Cleanup.h"
#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "Rules.h"
#include "Simplify.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::jagged;

namespace {
class Splitter {
public:
  Splitter(func::FuncOp vjp, FunctionType primal);

  void run(func::FuncOp backward);

private:
  void findForwardOps();
  bool isSize(Operation *op);
  bool isLinearInInputs(Value tensor);
  bool shouldRecompute(Operation *op);
  void chooseResiduals();
  void save(Value value);
  Value saveSize(Value size);
  void buildBackward(func::FuncOp backward);
  void reduceToForward();

  func::FuncOp vjp;
  Block &body;
  SmallVector<Value> arguments, cotangents, results, gradients;
  SizeResolver resolver;

  DenseSet<Operation *> dependentOnCotangents;
  /// The ops that the original function runs.
  DenseSet<Operation *> forwardOps;
  /// The ops that the backward function runs, and the values that they use.
  DenseSet<Operation *> backwardOps;
  DenseSet<Value> needed;

  /// These insert at the end of the two functions.
  ImplicitLocOpBuilder forwardEnd, backwardEnd;
  SmallVector<Value> residuals;
  /// From values of the forward function to those of the backward function.
  IRMapping restored;
};
} // namespace

static bool isTensor(Value value) {
  return isa<RankedTensorType>(value.getType());
}

/// Whether only the sizes of `operand` matter to its op.
static bool isSizeOnly(OpOperand &operand) {
  Operation *owner = operand.getOwner();
  if (auto map = dyn_cast<MapRowsOp>(owner))
    return llvm::all_of(
        map.getBody()->getArgument(operand.getOperandNumber()).getUsers(),
        llvm::IsaPred<tensor::DimOp>);
  return isa<linalg::LinalgOp, PartitionOp>(owner) && !readsElements(operand);
}

/// Makes each size a scalar in the function's own block, so that no tensor is
/// saved for its sizes, and no op that is run again hides a size op.
static void exposeSizes(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  Block &body = function.front();
  for (auto op : llvm::make_early_inc_range(body.getOps<IndexSelectOp>()))
    if (!op.getTotal())
      (void)decompose(rewriter, op);
  function.walk([&](Operation *op) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    for (OpOperand &operand : op->getOpOperands()) {
      Value value = operand.get();
      if (isTensor(value) && value.getParentBlock() == &body &&
          isSizeOnly(operand))
        operand.set(isa<PartitionOp>(op) ? getSize(b, value, 0)
                                         : createStandIn(b, value));
    }
  });
  simplifyDerivative(function);
  function.walk([&](tensor::DimOp dim) {
    if (dim->getBlock() != &body && dim.getConstantIndex() &&
        dim.getSource().getParentBlock() == &body &&
        dim.getIndex().getParentBlock() == &body)
      dim->moveBefore(body.findAncestorOpInBlock(*dim));
  });
}

/// Whether the host would have to wait for the result of `op`.
static bool readsIndexFromData(Operation *op) {
  return isa<tensor::ExtractOp, arith::IndexCastOp, arith::IndexCastUIOp>(op) &&
         op->getResult(0).getType().isIndex() &&
         (isa<tensor::ExtractOp>(op) || !isa<BlockArgument>(op->getOperand(0)));
}

/// Whether `op` is one pass over its result, which is no smaller than its
/// operands.
static bool isCheap(Operation *op) {
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return structured.getNumReductionLoops() == 0;
  return op->hasTrait<OpTrait::Elementwise>() ||
         isa<arith::ConstantOp, tensor::CastOp, tensor::CollapseShapeOp,
             tensor::ConcatOp, tensor::EmptyOp, tensor::ExpandShapeOp,
             tensor::FromElementsOp, tensor::GenerateOp, tensor::PadOp,
             tensor::SplatOp, BroadcastOp, LengthsOp, OffsetsOp, ToPaddedOp>(
             op);
}

/// Whether `tensor` can be had without another one.
static bool isFree(Value tensor) {
  return isFreeToRemake(tensor) ||
         isa_and_present<LengthsOp, OffsetsOp>(tensor.getDefiningOp());
}

Splitter::Splitter(func::FuncOp vjp, FunctionType primal)
    : vjp(vjp), body(vjp.front()),
      forwardEnd(vjp.getLoc(), body.getTerminator()),
      backwardEnd(vjp.getLoc(), vjp.getContext()) {
  ValueRange inputs = body.getArguments();
  ValueRange outputs = body.getTerminator()->getOperands();
  arguments = inputs.take_front(primal.getNumInputs());
  cotangents = inputs.drop_front(primal.getNumInputs());
  results = outputs.take_front(primal.getNumResults());
  gradients = outputs.drop_front(primal.getNumResults());
}

void Splitter::findForwardOps() {
  DenseSet<Value> dependent(llvm::from_range, cotangents);
  for (Operation &op : body.without_terminator()) {
    if (llvm::any_of(getUsedValues(&op),
                     [&](Value value) { return dependent.contains(value); })) {
      dependentOnCotangents.insert(&op);
      dependent.insert_range(op.getResults());
    }
  }
  DenseSet<Value> live(llvm::from_range, results);
  auto isLive = [&](Value value) { return live.contains(value); };
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    if (!dependentOnCotangents.contains(&op) &&
        (!isMemoryEffectFree(&op) || llvm::any_of(op.getResults(), isLive))) {
      forwardOps.insert(&op);
      live.insert_range(getUsedValues(&op));
    }
  }
}

/// Whether `op` gives a size that the backward function must not compute.
bool Splitter::isSize(Operation *op) {
  if (isa<tensor::DimOp, TotalOp>(op))
    return true;
  auto makesTensor = [&](Operation *user) {
    return isa<tensor::EmptyOp>(user) && forwardOps.contains(user);
  };
  return op->getNumResults() == 1 &&
         llvm::any_of(op->getUsers(), makesTensor) &&
         resolver.resolve(Size::of(op->getResult(0)))
             .hasLeaf([](SizeLeaf leaf) {
               Operation *source = leaf.value.getDefiningOp();
               return source && readsIndexFromData(source);
             });
}

/// Whether the dynamic sizes of `tensor` are different axes of one argument, or
/// are at most one length (from axes 0 of arguments) and one width (from their
/// other axes). A cap or a total can be anything.
bool Splitter::isLinearInInputs(Value tensor) {
  SmallVector<SizeLeaf> leaves;
  unsigned lengths = 0, widths = 0;
  for (const Size &axis : Size::shape(tensor)) {
    Size size = resolver.resolve(axis);
    for (const auto &[term, factor] : size.getMultiples()) {
      if (term.kind != SizeTerm::Leaf || term.leaf.axis == SizeLeaf::kScalar ||
          !isa<BlockArgument>(term.leaf.value) ||
          llvm::is_contained(leaves, term.leaf))
        return false;
      leaves.push_back(term.leaf);
    }
    if (size.hasLeaf([](SizeLeaf leaf) { return leaf.axis == 0; }))
      ++lengths;
    else if (!size.getConstant())
      ++widths;
  }
  return (lengths <= 1 && widths <= 1) ||
         llvm::all_equal(
             llvm::map_range(leaves, [](SizeLeaf leaf) { return leaf.value; }));
}

bool Splitter::shouldRecompute(Operation *op) {
  if (isSize(op) || readsIndexFromData(op) || !isRepeatable(op))
    return false;
  auto isWorthSaving = [&](Value value) {
    return isTensor(value) && isLinearInInputs(value);
  };
  if (!forwardOps.contains(op) ||
      llvm::any_of(op->getResults(), [&](Value result) {
        return needed.contains(result) && !isWorthSaving(result);
      }))
    return true;
  // A cheap op is run again unless that takes more residuals than it saves.
  auto further = llvm::filter_to_vector(getUsedValues(op), [&](Value value) {
    return isTensor(value) && !needed.contains(value) && !isFree(value);
  });
  return isCheap(op) && further.size() <= 1 &&
         llvm::all_of(further, isWorthSaving);
}

void Splitter::chooseResiduals() {
  needed.insert_range(gradients);
  auto isNeeded = [&](Value value) { return needed.contains(value); };
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    if (dependentOnCotangents.contains(&op) ||
        (llvm::any_of(op.getResults(), isNeeded) && shouldRecompute(&op))) {
      backwardOps.insert(&op);
      needed.insert_range(getUsedValues(&op));
    }
  }
}

/// Makes `value` available to the backward function.
void Splitter::save(Value value) {
  if (!isa<PartitionType>(value.getType())) {
    residuals.push_back(value);
    restored.map(value, backwardEnd.getBlock()->addArgument(value.getType(),
                                                            value.getLoc()));
    return;
  }
  Value offsets = OffsetsOp::create(
      forwardEnd,
      RankedTensorType::get({ShapedType::kDynamic}, forwardEnd.getI64Type()),
      value);
  save(offsets);
  Value extent =
      saveSize(ExtentOp::create(forwardEnd, forwardEnd.getIndexType(), value));
  restored.map(value, PartitionOp::create(backwardEnd, value.getType(), extent,
                                          restored.lookup(offsets),
                                          /*lengths=*/false, /*exact=*/false)
                          .getResult());
}

/// Returns `size` in the backward function. If no residual has an axis of that
/// size, this adds one, with no elements.
Value Splitter::saveSize(Value size) {
  Size resolved = resolver.resolve(Size::of(size));
  for (Value residual : llvm::make_filter_range(residuals, isTensor))
    for (auto [axis, other] : llvm::enumerate(Size::shape(residual)))
      if (resolver.resolve(other) == resolved)
        return getSize(backwardEnd, restored.lookup(residual),
                       static_cast<int64_t>(axis));
  Value carrier = tensor::EmptyOp::create(
      forwardEnd, Sizes{size, forwardEnd.getIndexAttr(0)},
      forwardEnd.getI1Type());
  save(carrier);
  return getSize(backwardEnd, restored.lookup(carrier), 0);
}

void Splitter::buildBackward(func::FuncOp backward) {
  Block &block = backward.getBody().emplaceBlock();
  backwardEnd.setInsertionPointToEnd(&block);
  SmallVector<Value> saved(arguments), sizes;
  for (Operation &op : body.without_terminator())
    if (!backwardOps.contains(&op))
      llvm::append_range(isSize(&op) ? sizes : saved, op.getResults());
  for (Value value : saved)
    if (needed.contains(value))
      save(value);
  for (Value size : sizes)
    if (needed.contains(size))
      restored.map(size, saveSize(size));
  for (Value cotangent : cotangents)
    restored.map(cotangent,
                 block.addArgument(cotangent.getType(), cotangent.getLoc()));

  for (Operation &op : body.without_terminator())
    if (backwardOps.contains(&op))
      backwardEnd.clone(op, restored);
  SmallVector<Value> returned = llvm::map_to_vector(
      gradients, [&](Value gradient) { return restored.lookup(gradient); });
  func::ReturnOp::create(backwardEnd, returned);
  backward.setType(backwardEnd.getFunctionType(block.getArgumentTypes(),
                                               ValueRange(returned)));
  removeRedundantOps(backward);
}

void Splitter::reduceToForward() {
  llvm::append_range(results, residuals);
  body.getTerminator()->setOperands(results);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (dependentOnCotangents.contains(&op))
      op.erase();
  body.eraseArguments(arguments.size(), cotangents.size());
  vjp.setType(
      forwardEnd.getFunctionType(body.getArgumentTypes(), ValueRange(results)));
  removeRedundantOps(vjp);
}

void Splitter::run(func::FuncOp backward) {
  findForwardOps();
  chooseResiduals();
  buildBackward(backward);
  reduceToForward();
}

void jagged::splitVjp(func::FuncOp vjp, FunctionType primal,
                      func::FuncOp backward) {
  exposeSizes(vjp);
  Splitter(vjp, primal).run(backward);
}
