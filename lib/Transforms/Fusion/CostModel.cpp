#include "CostModel.h"

#include "Inlining.h"
#include "JaggedDialect/Dialect/Jagged/SizeResolver.h"
#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "Uses.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::fusion;

// Costs for one element, in additions.
constexpr int64_t kLoad = 4, kStore = 8, kDivision = 4, kTranscendental = 16;
/// The most that may be repeated at every point of a broadcast.
constexpr int64_t kCheap = 12;
/// Bodies stop growing here, which bounds what copying can add to a program.
constexpr size_t kMaxBodyOps = 1024;

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

static bool isReduction(Operation *op) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  return structured && structured.getNumReductionLoops() > 0;
}

/// Whether a reduction uses each element of two inputs many times.
static bool isProduct(linalg::LinalgOp op) {
  return llvm::count_if(op.getDpsInputOperands(), [&](OpOperand *input) {
           AffineMap map = op.getMatchingIndexingMap(input);
           return map.getNumResults() > 1 &&
                  map.getNumResults() < op.getNumLoops();
         }) > 1;
}

static bool reducesRaggedAxis(linalg::LinalgOp op) {
  auto map = op->getParentOfType<MapRowsOp>();
  if (!map)
    return false;
  SmallVector<unsigned> loops;
  op.getReductionDims(loops);
  SizeResolver resolver;
  return llvm::any_of(loops, [&](unsigned loop) {
    Value operand;
    unsigned axis = 0;
    return succeeded(
               op.mapIterationSpaceDimToOperandDim(loop, operand, axis)) &&
           resolver.resolve(Size::dim(operand, axis))
               .hasLeaf([&](SizeLeaf leaf) {
                 return leaf.value.getParentBlock() == map.getBody();
               });
  });
}

static int64_t getArithmeticCost(Operation *root) {
  int64_t cost = 0;
  root->walk([&](Operation *op) {
    if (isa<arith::DivFOp, math::SqrtOp, math::RsqrtOp>(op))
      cost += kDivision;
    else if (isa<tensor::ExtractOp, GatherOp>(op))
      cost += kLoad;
    else if (isa<math::AbsFOp, math::AbsIOp, math::FmaOp, tensor::PadOp>(op))
      cost += 1;
    else if (isa<LoopLikeOpInterface>(op))
      cost += 16 * kTranscendental;
    else if (OpTrait::hasElementwiseMappableTraits(op) &&
             !isa<StopGradientOp>(op))
      cost += isa<arith::ArithDialect>(op->getDialect()) ? 1 : kTranscendental;
  });
  return cost;
}

/// Whether the lowering can compute one element of the result on its own.
static bool isComputedByElement(Operation *op) {
  return isa<linalg::LinalgOp, arith::ConstantOp, GatherOp>(op) ||
         isa_and_present<tensor::TensorDialect>(op->getDialect()) ||
         OpTrait::hasElementwiseMappableTraits(op);
}

//===----------------------------------------------------------------------===//
// Producers
//===----------------------------------------------------------------------===//

namespace {
/// What it takes to compute an element of a tensor from stored ones.
struct Work {
  explicit Work(Value tensor);
  bool hasReduction() const {
    return hasProduct || reducesRows || reducesTokens;
  }

  /// Leaves out reductions, whose terms are a pass of their own.
  int64_t cost = 0;
  bool hasProduct = false;
  /// Reductions along a ragged axis, and along a dense one.
  bool reducesRows = false, reducesTokens = false;
  bool canFail = false;
};
} // namespace

Work::Work(Value tensor) {
  auto getRank = [](Value value) {
    return cast<ShapedType>(value.getType()).getRank();
  };
  auto isStored = [&](Value value) {
    Operation *op = value.getDefiningOp();
    if (!op || !isComputedByElement(op))
      return true;
    return value != tensor && !op->getParentOfType<MapRowsOp>() &&
           (tensor.getParentBlock() != op->getBlock() ||
            getReads(value).size() > 1);
  };
  // Each value comes with whether a reduction lies between it and `tensor`.
  SetVector<std::pair<Value, int>> reached;
  reached.insert({tensor, false});
  for (size_t i = 0; i < reached.size(); ++i) {
    auto [value, isTerm] = reached[i];
    if (isFreeToRemake(value))
      continue;
    Operation *op = value.getDefiningOp();
    canFail |= op && op->getBlock() == tensor.getParentBlock() &&
               !isa<MapRowsOp>(op) && fusion::canFail(op);
    if (isStored(value)) {
      if (!isTerm)
        cost += getRank(value) < getRank(tensor) ? 1 : kLoad;
      continue;
    }
    if (isReduction(op)) {
      auto reduction = cast<linalg::LinalgOp>(op);
      (isProduct(reduction)           ? hasProduct
       : reducesRaggedAxis(reduction) ? reducesRows
                                      : reducesTokens) = true;
      isTerm = true;
    }
    if (!isTerm)
      cost += getArithmeticCost(op);
    for (OpOperand &operand : op->getOpOperands())
      if (isa<TensorType>(operand.get().getType()) && isRead(operand))
        reached.insert({operand.get(), isTerm});
  }
}

/// The reductions, sorts and scans of a body that `yielded` depends on.
static DenseSet<Operation *> getPasses(Value yielded, Block *body) {
  DenseSet<Operation *> needed = {yielded.getDefiningOp()}, passes;
  for (Operation &op : llvm::reverse(*body)) {
    if (!needed.contains(&op) || isa<tensor::DimOp>(op))
      continue;
    if (isReduction(&op) || (isa<TensorType>(op.getResultTypes().front()) &&
                             !isComputedByElement(&op)))
      passes.insert(&op);
    op.walk([&](Operation *nested) {
      for (Value operand : nested->getOperands())
        needed.insert(operand.getDefiningOp());
    });
  }
  return passes;
}

/// Whether the passes behind `result` would cost no more in its readers. The
/// lowering may store what they give, once for a body, and in a buffer that it
/// sizes by the partition of the result.
static bool canMovePasses(OpResult result, size_t numReaders) {
  auto map = cast<MapRowsOp>(result.getOwner());
  OperandRange yielded = map.getYieldedValues();
  DenseSet<Operation *> passes =
      getPasses(yielded[result.getResultNumber()], map.getBody());
  if (passes.empty())
    return true;
  for (auto [other, part] : llvm::zip_equal(map.getResults(), yielded))
    if (other != result &&
        llvm::set_intersects(passes, getPasses(part, map.getBody())))
      return false;
  return numReaders == 1 && yieldsKnownLengths(result);
}

//===----------------------------------------------------------------------===//
// Readers
//===----------------------------------------------------------------------===//

namespace {
/// How bodies read a tensor.
struct Demand {
  explicit Demand(ArrayRef<BlockArgument> rows);

  int64_t passes = 0, kernels = 0;
  bool feedsProduct = false, feedsReduction = false;
  /// The kernels have a product or another reduction, of whatever.
  bool meetsProduct = false, meetsReduction = false;
  /// Each element is read for all columns of its token.
  bool isSpread = false;
  /// Elements are read many times otherwise, or in another order.
  bool isRepeated = false;
  /// Some elements may not be read.
  bool isPartial = false;
  /// It is yielded with another kind or partition than it came with.
  bool changesLayout = false;

private:
  void addReader(BlockArgument row);
  void addRead(OpOperand &read);
};
} // namespace

Demand::Demand(ArrayRef<BlockArgument> rows) {
  for (BlockArgument row : rows)
    addReader(row);
}

void Demand::addRead(OpOperand &read) {
  Operation *op = read.getOwner();
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    if (structured.isDpsInit(&read))
      return;
    AffineMap map = structured.getMatchingIndexingMap(&read);
    AffineMap all =
        AffineMap::getMultiDimIdentityMap(map.getNumDims(), op->getContext());
    feedsReduction |= isReduction(op);
    feedsProduct |= isReduction(op) && isProduct(structured);
    if (map.getNumResults() == 0 || map.getNumResults() > map.getNumDims() ||
        map != all.getMajorSubMap(map.getNumResults()))
      isRepeated |= map != all;
    else
      isSpread |= map != all;
    isPartial |= !map.isPermutation();
  } else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    isPartial = true;
    isRepeated |= !slice.hasZeroOffset() || !slice.hasUnitStride();
  } else if (!OpTrait::hasElementwiseMappableTraits(op) &&
             !isa<YieldOp, tensor::CastOp, tensor::ConcatOp, tensor::PadOp,
                  tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op)) {
    isPartial = isRepeated = true;
  }
}

void Demand::addReader(BlockArgument row) {
  MapRowsOp map = getMapOf(row);
  SmallVector<RowResult> results = map.getRowResults();
  Value partition = getInputOf(row).partition;
  SetVector<Value> yielded;
  int64_t reductions = 0;
  // Each value comes with whether it lies behind a reduction or a stored value.
  SetVector<std::pair<Value, int>> reached;
  reached.insert({row, false});
  for (size_t i = 0; i < reached.size(); ++i) {
    auto [value, isBehind] = reached[i];
    for (OpOperand *read : getReads(value)) {
      Operation *op = read->getOwner();
      if (!isBehind)
        addRead(*read);
      if (isa<YieldOp>(op)) {
        yielded.insert(value);
        passes += !isBehind;
        changesLayout |=
            !isBehind &&
            results[read->getOperandNumber()].partition != partition;
        continue;
      }
      op = map.getBody()->findAncestorOpInBlock(*op);
      bool endsPass = isReduction(op) || !isComputedByElement(op) ||
                      isa<tensor::ExtractOp>(op);
      for (Value result : op->getResults())
        if (reached.insert({result, isBehind || endsPass}))
          reductions += endsPass && !isBehind;
    }
  }
  int64_t numKernels = std::max<int64_t>(std::ssize(yielded), 1);
  kernels += numKernels;
  passes += reductions * numKernels;
  isPartial |= yielded.empty();
  for (Value value : yielded) {
    Work work(value);
    meetsProduct |= work.hasProduct;
    meetsReduction |= work.hasReduction();
  }
}

//===----------------------------------------------------------------------===//
// Decisions
//===----------------------------------------------------------------------===//

static bool savesWork(const Work &work, const Demand &demand) {
  // A token's statistic is computed once for all of its columns.
  if (demand.isRepeated || (demand.isSpread && !work.reducesTokens))
    return work.cost <= kCheap;
  return (demand.passes - 1) * work.cost <= kStore + demand.passes * kLoad;
}

bool fusion::isWorthInlining(OpResult tensor, ArrayRef<BlockArgument> rows) {
  if (llvm::any_of(rows, [](BlockArgument row) {
        return row.getOwner()->getOperations().size() > kMaxBodyOps;
      }))
    return false;
  if (isFreeToRemake(tensor))
    return true;
  auto producer = dyn_cast<MapRowsOp>(tensor.getOwner());
  Work work(producer ? producer.getYieldedValues()[tensor.getResultNumber()]
                     : Value(tensor));
  Demand demand(rows);
  // A product reads its operands fastest from memory. Kernels compute only the
  // elements that are read, so they would miss an error in the others.
  if (demand.feedsProduct || (producer && work.canFail && demand.isPartial))
    return false;
  if ((work.hasReduction() && demand.kernels > 1) ||
      (producer && !canMovePasses(tensor, rows.size())))
    return false;
  // A product's schedule has room for elementwise code after it, and no more.
  // A dense product is better off not divided into rows.
  if (work.hasProduct)
    return producer && !demand.meetsReduction && !demand.isRepeated &&
           !demand.isSpread && !demand.changesLayout;
  bool isOver = static_cast<bool>(getInputOf(rows.front()).partition);
  if (work.reducesRows &&
      (demand.meetsProduct ||
       (isOver && (demand.passes > 1 || demand.changesLayout ||
                   demand.isRepeated || demand.isSpread))))
    return false;
  if (work.reducesTokens && demand.isRepeated)
    return false;
  return savesWork(work, demand);
}

bool fusion::isWorthStoring(OpResult tensor, BlockArgument row) {
  Work work(tensor);
  Demand demand(row);
  return work.cost > kTranscendental && !work.hasReduction() &&
         demand.passes > 1 && !savesWork(work, demand);
}

bool fusion::feedsProduct(BlockArgument row) {
  return Demand(row).feedsProduct;
}

bool fusion::hasProduct(Value tensor) { return Work(tensor).hasProduct; }
