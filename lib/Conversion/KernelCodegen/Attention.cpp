#include "JaggedDialect/Conversion/KernelCodegen/Attention.h"

#include "JaggedDialect/Transforms/Attention/PairSum.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::jagged;

bool Attention::areEquivalent(Value lhs, Value rhs, int depth) {
  if (lhs == rhs)
    return true;
  auto getInput = [](Value value) -> std::pair<Value, AffineMap> {
    auto argument = dyn_cast<BlockArgument>(value);
    auto op =
        argument
            ? dyn_cast<linalg::GenericOp>(argument.getOwner()->getParentOp())
            : nullptr;
    if (!op)
      return {value, {}};
    OpOperand *input = op.getMatchingOpOperand(argument);
    return {input->get(), op.getMatchingIndexingMap(input)};
  };
  Operation *left = lhs.getDefiningOp(), *right = rhs.getDefiningOp();
  if (!left || !right)
    return getInput(lhs) == getInput(rhs);
  return depth > 0 && left->getNumResults() == 1 && !left->getNumRegions() &&
         !isa<memref::AllocOp, memref::AllocaOp>(left) &&
         OperationEquivalence::isEquivalentTo(
             left, right,
             [&](Value x, Value y) {
               return success(areEquivalent(x, y, depth - 1));
             },
             nullptr, OperationEquivalence::IgnoreLocations);
}

Attention::Attention(const Kernel &kernel) : kernel(kernel) {
  if (kernel.stages.empty() || kernel.stages[0].loopSizes.size() < 3)
    return;
  ArrayRef<OpFoldResult> sizes = kernel.stages[0].loopSizes;
  batchSizes = sizes.drop_back(3);
  heldLoop = batchSizes.size();
  streamedLoop = heldLoop + 1;
  columnLoop = heldLoop + 2;
  heldSize = sizes[heldLoop];
  streamedSize = sizes[streamedLoop];
  element = kernel.stages[0].getElementType();
  valid = (element.isF32() || element.isF64()) &&
          llvm::all_of(kernel.stages,
                       [&](const Stage &stage) { return addStage(stage); }) &&
          !scores.empty() && (!logits || peak) &&
          llvm::all_of(scatters, [](const Sum &sum) { return sum.store; }) &&
          (!hasSumsOverHeld() ||
           (!peak &&
            getConstantIntValue(heldSize).value_or(INT64_MAX) <= kFewQueries));
}

int64_t Attention::getNumColumns(const Stage &stage) const {
  return getConstantIntValue(stage.loopSizes[columnLoop]).value_or(0);
}

unsigned Attention::addFactor(const Stage &stage, Value value, bool isHeld) {
  int64_t width = getNumColumns(stage);
  for (auto [number, known] : llvm::enumerate(factors))
    if (known.isHeld == isHeld && known.width == width &&
        areEquivalent(known.value, value))
      return number;
  factors.push_back({&stage, value, isHeld, width});
  return factors.size() - 1;
}

bool Attention::addProduct(const Stage &stage, unsigned reducedLoop) {
  auto product = stage.getValue().getDefiningOp<arith::MulFOp>();
  if (!product || getNumColumns(stage) < 1 ||
      getNumColumns(stage) > kMaxHeadSize)
    return false;
  unsigned rhs = addFactor(stage, product.getRhs(), reducedLoop == heldLoop);
  if (reducedLoop == columnLoop)
    scores.push_back({&stage, addFactor(stage, product.getLhs(), true), rhs});
  else
    sums.push_back({&stage, product.getLhs(), rhs});
  return true;
}

bool Attention::addStore(const Stage &stage) {
  bool isHeld = !isOneInteger(stage.loopSizes[heldLoop]);
  if (isHeld || !isOneInteger(stage.loopSizes[streamedLoop])) {
    (isHeld ? heldStores : streamedStores).push_back(&stage);
    return getNumColumns(stage) > 0 && getNumColumns(stage) <= kMaxHeadSize;
  }
  if (scatters.empty())
    return false;
  auto view = stage.getOutput().getDefiningOp<memref::ReinterpretCastOp>();
  scatters.back().isOverRows = view && isZeroInteger(view.getMixedOffsets()[0]);
  return !std::exchange(scatters.back().store, &stage);
}

bool Attention::addStage(const Stage &stage) {
  if (stage.loopSizes.size() != columnLoop + 1)
    return false;
  if (!stage.getOutput().getDefiningOp<memref::AllocaOp>())
    return !stage.combiner && addStore(stage);
  if (!stage.combiner)
    return !std::exchange(logits, &stage);
  SmallVector<unsigned> reduced;
  linalg::GenericOp(stage.op).getReductionDims(reduced);
  if (stage.getElementType() != element || reduced.front() < heldLoop)
    return false;
  if (stage.combiner.getKind() != vector::CombiningKind::ADD)
    return !std::exchange(peak, &stage);
  if (reduced.size() > 1) {
    auto select = stage.getValue().getDefiningOp<arith::SelectOp>();
    auto test =
        select ? select.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
    if (test)
      scatters.push_back({&stage, select.getTrueValue(), 0, test.getLhs()});
    return test != nullptr;
  }
  if (reduced.front() != streamedLoop || getNumColumns(stage) != 1)
    return addProduct(stage, reduced.front());
  totals.push_back({&stage, stage.getValue()});
  return true;
}

SmallVector<const Attention::Sum *> Attention::getWeighted() const {
  SmallVector<const Sum *> all;
  for (const Sum &sum : llvm::concat<const Sum>(sums, totals, scatters))
    all.push_back(&sum);
  return all;
}

Points Attention::getPoints(ValueRange batch, Value held, Value streamed,
                            Value column, unsigned laneLoop,
                            int64_t width) const {
  Points points{batch, laneLoop, width};
  points.loops.append({held, streamed, column});
  return points;
}

Points Attention::getPoints(const Factor &factor, ValueRange batch, Value token,
                            Value column, int64_t width) const {
  return getPoints(batch, factor.isHeld ? token : Value(),
                   factor.isHeld ? Value() : token, column, columnLoop, width);
}

Value Attention::createLowestPeak(CodeBuilder &b, int64_t width) const {
  // A finite start keeps logits of -inf from cancelling with it.
  const llvm::fltSemantics &format =
      cast<FloatType>(element).getFloatSemantics();
  return createScalarOrSplatConstant(b, b.getLoc(), getLaneType(element, width),
                                     logits ? APFloat::getLargest(format, true)
                                            : APFloat::getInf(format, true));
}

Value Attention::raisePeak(CodeBuilder &b, Value partial, Value logit) const {
  if (peak->combiner.getKind() != vector::CombiningKind::MAXNUMF)
    return peak->combiner.combine(b, partial, logit);
  // The peak is never NaN, so this is the same, in one instruction on x86.
  return b.select(
      arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, logit, partial),
      logit, partial);
}

Attention::Rescaling Attention::mergePeaks(CodeBuilder &b, Value lhs,
                                           Value rhs) const {
  Value higher = raisePeak(b, lhs, rhs);
  auto getScale = [&](Value own) -> Value {
    return math::ExpOp::create(b, arith::SubFOp::create(b, own, higher));
  };
  return {higher, getScale(lhs), getScale(rhs)};
}

Value Attention::Rescaling::add(CodeBuilder &b, Value lhs, Value rhs) const {
  if (!peak)
    return b.add(lhs, rhs);
  return math::FmaOp::create(b, lhs, lhsScale,
                             arith::MulFOp::create(b, rhs, rhsScale));
}

void Attention::clearTable(CodeBuilder &b, const Sum &scatter, Value tables,
                           Value task, Operand first, Operand step) const {
  OpFoldResult size = scatter.stage->loopSizes.back();
  b.loop(first, size, step, [&](Value entry) {
    storeLanes(b, b.constant(element, 0), tables,
               b.add(b.mul(task, size), entry));
  });
}
