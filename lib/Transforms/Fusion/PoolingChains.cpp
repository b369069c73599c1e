#include "JaggedDialect/Transforms/Fusion/PoolingChains.h"

#include "Inlining.h"
#include "JaggedDialect/Transforms/Decompose/Decompose.h"
#include "JaggedDialect/Transforms/Utils/Cleanup.h"
#include "RoundTrips.h"
#include "RowwiseOp.h"
#include "Uses.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::fusion;

static int64_t getWidth(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape().back();
}

/// Appends the elementwise ops through which `tensor` comes from an `OpTy` over
/// the rows of `last`, and then that op, which it returns.
template <typename OpTy>
static OpTy findProducer(Value tensor, JaggedBmmOp last,
                         SmallVectorImpl<Operation *> &chain) {
  constexpr size_t kMaxOps = 64;
  Operation *op = tensor.getDefiningOp();
  if (!op || op->getBlock() != last->getBlock() || chain.size() > kMaxOps ||
      op->getNumResults() != 1 || getReads(tensor).size() != 1)
    return {};
  chain.push_back(op);
  if (auto found = dyn_cast<OpTy>(op);
      found && found.getRows() == last.getRows())
    return found;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (std::optional<RowwiseOp> dense = RowwiseOp::match(op);
      dense && !(structured && structured.getNumReductionLoops()))
    for (OpOperand &operand : op->getOpOperands())
      if (dense->isDivided(operand) && isRead(operand))
        if (OpTy found = findProducer<OpTy>(operand.get(), last, chain))
          return found;
  chain.pop_back();
  return {};
}

/// The ops that give the weights of `last`, from the last to the first.
static SmallVector<Operation *> findChain(JaggedBmmOp last, int64_t maxHeadSize,
                                          int64_t maxQueries) {
  auto isNarrow = [](Value tensor, int64_t most) {
    return 1 < getWidth(tensor) && getWidth(tensor) <= most;
  };
  for (auto [weights, values] : {std::pair(last.getLhs(), last.getRhs()),
                                 std::pair(last.getRhs(), last.getLhs())}) {
    SmallVector<Operation *> chain;
    auto softmax = findProducer<SoftmaxOp>(weights, last, chain);
    auto first = findProducer<DenseBmmOp>(
        softmax ? softmax.getValues() : weights, last, chain);
    if (first && isNarrow(first.getLhs(), maxHeadSize) &&
        isNarrow(values, maxHeadSize) &&
        (softmax ? getWidth(weights) != 1 : isNarrow(weights, maxQueries)))
      return chain;
  }
  return {};
}

/// Keeps the softmax whole, as a `linalg.softmax`.
static Value buildRows(DenseBuilder &b, SoftmaxOp op) {
  SmallVector<OpFoldResult> sizes = b.sizes(op.getValues());
  auto buildRow = [&](DenseBuilder &b, Value, ValueRange x) {
    Value kept = b.truncate(x[0], op.getCap());
    Value empty =
        tensor::EmptyOp::create(b, b.sizes(kept), getElementTypeOrSelf(kept));
    Value weights =
        linalg::SoftmaxOp::create(b, empty.getType(), kept, empty, 0)
            ->getResult(0);
    return op.getCap() ? b.padTo(weights, b.size(x[0], 0)) : weights;
  };
  return b.mapRows(op.getRows(), {{op.getValues(), op.getRows()}},
                   RowKind::Over, op.getType(), ArrayRef(sizes).drop_front(),
                   buildRow);
}

/// Returns what has replaced `op`: a `map_rows` if it is a named op.
static Operation *convertToRows(Operation *op) {
  if (!isa<SoftmaxOp, DenseBmmOp, JaggedBmmOp>(op))
    return op;
  Operation *next = op->getNextNode();
  IRRewriter rewriter(op);
  DenseBuilder b(op->getLoc(), rewriter);
  if (auto softmax = dyn_cast<SoftmaxOp>(op))
    rewriter.replaceOp(op, buildRows(b, softmax));
  else
    (void)decompose(rewriter, op);
  return next->getPrevNode();
}

void jagged::mergePoolingChains(Operation *root, int64_t maxHeadSize,
                                int64_t maxQueries) {
  SmallVector<JaggedBmmOp> products;
  root->walk([&](JaggedBmmOp op) { products.push_back(op); });
  for (JaggedBmmOp last : products) {
    SmallVector<Operation *> chain = findChain(last, maxHeadSize, maxQueries);
    if (chain.empty())
      continue;
    auto map = cast<MapRowsOp>(convertToRows(last));
    for (Operation *link : chain) {
      Operation *op = convertToRows(link);
      OpResult tensor = op->getResult(0);
      for (OpOperand *read : getReads(tensor))
        inlineInput(getRowOf(*read));
      replaceSizeUses(tensor);
      if (op->use_empty())
        op->erase();
    }
    removeRedundantOps(map);
    removeRoundTrips(map);
    removeRedundantOps(map);
    eraseUnreadInputs(map);
  }
}
