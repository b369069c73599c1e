// --jagged-raise-attention.

#include "JaggedDialect/Transforms/Attention/Attention.h"
#include "JaggedDialect/Transforms/Attention/PairSum.h"
#include "JaggedDialect/Transforms/Decompose/Decompose.h"
#include "JaggedDialect/Transforms/Fusion/PoolingChains.h"
#include "JaggedDialect/Transforms/Passes.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_RAISEATTENTIONPASS
#include "JaggedDialect/Transforms/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;

/// The softmax along the summed loop that the terms are proportional to.
static const Access *findSoftmax(const PairSum &sum, SizeLabels &labels) {
  for (const Access &access : sum.traced) {
    auto softmax = access.tensor.getDefiningOp<linalg::SoftmaxOp>();
    if (softmax && getDefiningMap(access.tensor) && access.isPlain() &&
        access.uses(sum.kept) &&
        access.loops[softmax.getDimension()] == sum.summed &&
        isProportional(sum.reduction.term, sum.sources, access, access.tensor,
                       labels))
      return &access;
  }
  return nullptr;
}

/// Copies the code between `from` and `sum`, with `to` in place of `from`.
static IRMapping copyWeights(DenseBuilder &b, const PairSum &sum, Value from,
                             Value to) {
  IRMapping mapping;
  mapping.map(from, to);
  for (Operation *op = from.getDefiningOp()->getNextNode();
       op != sum.reduction.op; op = op->getNextNode())
    if (llvm::any_of(
            op->getOperands(),
            [&](Value operand) { return mapping.contains(operand); }) &&
        llvm::any_of(sum.traced, [&](const Access &access) {
          return access.tensor.getDefiningOp() == op;
        }))
      b.clone(*op, mapping);
  return mapping;
}

/// `totals` with the axes of `like`, and with 1 in place of 0.
static Value spreadDivisors(DenseBuilder &b, const Access &totals,
                            const Access &like, size_t numLoops) {
  SmallVector<int> axisOfLoop(numLoops);
  for (int loop : like.loops)
    if (loop >= 0)
      axisOfLoop[loop] = static_cast<int>(like.getAxis(loop));
  size_t rank = like.loops.size();
  Value empty = tensor::EmptyOp::create(b, b.sizes(like.tensor),
                                        getElementTypeOrSelf(like.tensor));
  return linalg::GenericOp::create(
             b, empty.getType(), totals.tensor, empty,
             ArrayRef{totals.renumber(axisOfLoop).getMap(rank),
                      b.getMultiDimIdentityMap(rank)},
             SmallVector(rank, utils::IteratorType::parallel),
             [](OpBuilder &builder, Location loc, ValueRange x) {
               DenseBuilder b(loc, builder);
               linalg::YieldOp::create(
                   b, b.convert(replaceZeroByOne(b, x[0]), x[1].getType()));
             })
      .getResult(0);
}

static void markSaved(Value tensor, Type narrowest) {
  tensor.getDefiningOp()->setAttr(kSavedAttr, TypeAttr::get(narrowest));
}

static void divideAfterProduct(const PairSum &sum, const Access &weights,
                               SizeLabels &labels) {
  auto softmax = weights.tensor.getDefiningOp<linalg::SoftmaxOp>();
  auto axis = static_cast<int64_t>(softmax.getDimension());
  DenseBuilder b(softmax.getLoc(), OpBuilder(sum.reduction.op));
  auto [peak, powers, total] =
      sumExponentials(b, softmax.getInput(), softmax.getInput(), axis);
  Value narrowed =
      b.castTo(b.convertElements(powers, getElementTypeOrSelf(weights.tensor)),
               weights.tensor.getType());
  IRMapping mapping = copyWeights(b, sum, weights.tensor, narrowed);

  b.setLoc(sum.result.getLoc());
  SmallVector<int> loops = sum.getResult(labels).loops;
  for (int loop : llvm::concat<const int>(ArrayRef(sum.kept), sum.batch))
    if (!llvm::is_contained(loops, loop))
      loops.push_back(loop);
  Access product = sum.rebuild(b, loops, mapping);
  Access totals{total, weights.loops};
  totals.loops.erase(totals.loops.begin() + axis);
  // Unlike a generic's, the derivative of this op reads its result, so the
  // product need not be saved.
  product.tensor = arith::DivFOp::create(
      b, product.tensor,
      spreadDivisors(b, totals, product, sum.loopSizes.size()));
  sum.replaceWith(b, product, labels);

  auto widen = sum.value.getDefiningOp<arith::ExtFOp>();
  markSaved(product.tensor, (widen ? widen.getIn() : sum.value).getType());
  for (Value statistic : {peak, total})
    markSaved(statistic, getElementTypeOrSelf(statistic));
}

/// Erases each pair sum of `map` that `rewrite` replaces.
static void
rewritePairSums(MapRowsOp map,
                function_ref<bool(const PairSum &, SizeLabels &)> rewrite) {
  SizeLabels labels;
  for (Operation &op : llvm::make_early_inc_range(*map.getBody())) {
    std::optional<PairSum> sum = isa<linalg::LinalgOp>(op) && op.getNumResults()
                                     ? PairSum::match(op.getResult(0), labels)
                                     : std::nullopt;
    if (sum && !sum->isMaximum() && rewrite(*sum, labels)) {
      op.erase();
      labels = {};
    }
  }
}

void jagged::raiseAttention(Operation *root) {
  mergePoolingChains(root, kMaxHeadSize, kFewQueries);
  root->walk([](MapRowsOp map) {
    if (map.getBody()->getOps<linalg::SoftmaxOp>().empty())
      return;
    rewritePairSums(map, [](const PairSum &sum, SizeLabels &labels) {
      const Access *softmax =
          sum.value && labels.isRagged(sum.loopSizes[sum.summed])
              ? findSoftmax(sum, labels)
              : nullptr;
      if (softmax)
        divideAfterProduct(sum, *softmax, labels);
      return softmax != nullptr;
    });
  });
}

void jagged::normalizePairSums(MapRowsOp map) {
  rewritePairSums(map, [](const PairSum &sum, SizeLabels &labels) {
    if (sum.isNormal() || !sum.isWorthTiling(labels))
      return false;
    SmallVector<int> loops = {sum.kept};
    llvm::append_range(loops, sum.batch);
    if (sum.value)
      loops.push_back(sum.column);
    DenseBuilder b(sum.result.getLoc(), OpBuilder(sum.reduction.op));
    sum.replaceWith(b, sum.rebuild(b, loops, {}), labels);
    return true;
  });
}

namespace {
struct RaiseAttentionPass
    : jagged::impl::RaiseAttentionPassBase<RaiseAttentionPass> {
  void runOnOperation() override {
    for (Operation *root : getEntriesOrRoot(getOperation()))
      raiseAttention(root);
  }
};
} // namespace
