// --jagged-fuse.
//
// One sweep from the end of a block to its start. A tensor that only `map_rows`
// ops read is computed in their bodies instead, if that is cheaper, which makes
// its own operands their inputs in turn. Dense code after the last `map_rows`
// of a chain first becomes a `map_rows` itself.

#include "CostModel.h"
#include "Inlining.h"
#include "JaggedDialect/Dialect/Jagged/SizeResolver.h"
#include "JaggedDialect/Transforms/Passes.h"
#include "JaggedDialect/Transforms/Utils/Cleanup.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "RoundTrips.h"
#include "RowwiseOp.h"
#include "Slack.h"
#include "Uses.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_FUSEPASS
#include "JaggedDialect/Transforms/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::fusion;

/// Merges the partitions that divide equal extents at the same bounds.
static void mergePartitions(Block &block) {
  SizeResolver resolver;
  SmallVector<PartitionOp> distinct;
  for (PartitionOp op : block.getOps<PartitionOp>()) {
    auto *same = llvm::find_if(distinct, [&](PartitionOp earlier) {
      return earlier.getBounds() == op.getBounds() &&
             earlier.getProperties() == op.getProperties() &&
             resolver.resolve(Size::extent(earlier)) ==
                 resolver.resolve(Size::extent(op));
    });
    if (same == distinct.end())
      distinct.push_back(op);
    else
      op.replaceAllUsesWith(same->getResult());
  }
}

/// A result of a `map_rows` that is read only on the way to `last`, by a few
/// `RowwiseOp`s. Null if there is none.
static OpResult findRowsBehind(Operation *last) {
  constexpr size_t kMaxOps = 64;
  SetVector<Operation *> chain;
  chain.insert(last);
  auto isOnlyReadByChain = [&](Value tensor) {
    return llvm::all_of(getReads(tensor), [&](OpOperand *read) {
      return chain.contains(read->getOwner()) &&
             RowwiseOp::match(read->getOwner())->isDivided(*read);
    });
  };
  for (size_t i = 0; i < std::min(chain.size(), kMaxOps); ++i) {
    for (OpOperand &operand : chain[i]->getOpOperands()) {
      auto result = dyn_cast<OpResult>(operand.get());
      if (!result || result.getParentBlock() != last->getBlock() ||
          !isRead(operand) || !isOnlyReadByChain(result))
        continue;
      auto map = dyn_cast<MapRowsOp>(result.getOwner());
      if (map &&
          map.getRowResults()[result.getResultNumber()].kind != RowKind::Summed)
        return result;
      if (RowwiseOp::match(result.getOwner()))
        chain.insert(result.getOwner());
    }
  }
  return {};
}

/// Such code belongs to the first product: the second would repeat it for every
/// tile.
static bool liesBetweenProducts(OpOperand &read) {
  BlockArgument row = getRowOf(read);
  if (!row || !feedsProduct(row))
    return false;
  OpResult source = findRowsBehind(read.get().getDefiningOp());
  return source &&
         hasProduct(cast<MapRowsOp>(source.getOwner())
                        .getYieldedValues()[source.getResultNumber()]);
}

namespace {
class Fuser {
public:
  void fuse(Block &block);

private:
  bool inlineIntoReaders(OpResult tensor);
  bool convertToRowCode(OpResult tensor);
  void inlineInto(BlockArgument row) {
    changed.insert(getMapOf(row));
    inlineInput(row);
  }

  SetVector<MapRowsOp> changed;
};
} // namespace

bool Fuser::inlineIntoReaders(OpResult tensor) {
  SmallVector<BlockArgument> rows;
  for (OpOperand *read : getReads(tensor)) {
    BlockArgument row = getRowOf(*read);
    if (!row || !canInline(row))
      return false;
    rows.push_back(row);
  }
  if (rows.empty() || !isWorthInlining(tensor, rows))
    return false;
  for (BlockArgument row : rows)
    inlineInto(row);
  return true;
}

bool Fuser::convertToRowCode(OpResult tensor) {
  Operation *op = tensor.getOwner();
  SmallVector<OpOperand *> reads = getReads(tensor);
  if (reads.empty() || !RowwiseOp::match(op) || hasProduct(tensor))
    return false;
  OpBuilder b(op->getNextNode());
  // The lowering doesn't store what one op reads.
  if (reads.size() == 1 &&
      !reads[0]->getOwner()->hasTrait<OpTrait::IsTerminator>() &&
      !liesBetweenProducts(*reads[0])) {
    BlockArgument row = getRowOf(*reads[0]);
    if (!row || !getInputOf(row).partition || !canInline(row) ||
        !isWorthStoring(tensor, row))
      return false;
    b.setInsertionPoint(getMapOf(row));
    inlineInto(insertCopy(b, tensor, getInputOf(row).partition, RowKind::Over));
    return true;
  }

  OpResult source = findRowsBehind(op);
  if (!source)
    return false;
  auto map = cast<MapRowsOp>(source.getOwner());
  RowResult result = map.getRowResults()[source.getResultNumber()];
  if (result.partition && !canZeroSlack(tensor, result.partition))
    return false;
  inlineInto(insertCopy(b, tensor,
                        result.partition ? result.partition : map.getRows(),
                        result.kind));
  return true;
}

void Fuser::fuse(Block &block) {
  mergePartitions(block);
  // Only the current op and later ones are erased.
  auto ops = llvm::to_vector(llvm::make_pointer_range(block));
  for (Operation *op : llvm::reverse(ops)) {
    bool moved = false;
    for (OpResult result : op->getResults()) {
      if (!isa<RankedTensorType>(result.getType()) ||
          (!inlineIntoReaders(result) && !convertToRowCode(result)))
        continue;
      replaceSizeUses(result);
      moved = true;
    }
    if (!moved)
      continue;
    if (isOpTriviallyDead(op)) {
      op->erase();
    } else if (auto map = dyn_cast<MapRowsOp>(op)) {
      // Its checks and other results stay.
      map = eraseUnusedResults(map);
      removeRedundantOps(map);
      changed.insert(map);
    }
  }
  for (MapRowsOp map : changed) {
    removeRedundantOps(map);
    removeRoundTrips(map);
    removeRedundantOps(map);
    eraseUnreadInputs(map);
  }
}

static void fuseFunction(func::FuncOp function) {
  auto findBlocks = [&] {
    SetVector<Block *> blocks;
    function.walk([&](MapRowsOp map) { blocks.insert(map->getBlock()); });
    return blocks;
  };
  if (findBlocks().empty())
    return;
  removeRedundantOps(function);
  for (Block *block : findBlocks())
    Fuser().fuse(*block);
  removeRedundantOps(function);
}

namespace {
struct FusePass : jagged::impl::FusePassBase<FusePass> {
  void runOnOperation() override {
    for (Operation *root : getEntriesOrRoot(getOperation()))
      root->walk(fuseFunction);
  }
};
} // namespace
