#include "Epilogues.h"

#include "EntryLowering.h"
#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "JaggedDialect/Transforms/Utils/Reduction.h"

using namespace mlir;
using namespace mlir::jagged;

static bool isMatrixProduct(Operation *op, SizeLabels &labels) {
  if (op->getNumResults() != 1)
    return false;
  std::optional<Reduction> sum = Reduction::match(op->getResult(0), labels);
  return sum && sum->isMatrixProduct();
}

/// Whether each element of the owner's result reads just the same one of `use`.
static bool isElementwise(OpOperand &use) {
  auto op = dyn_cast<linalg::LinalgOp>(use.getOwner());
  return op && op->getNumResults() == 1 &&
         op->getBlock() == use.get().getParentBlock() &&
         op.getMatchingIndexingMap(&use).isIdentity() &&
         op.getIndexingMapsArray().back().isIdentity();
}

void jagged::markEpilogue(Operation *op, SizeLabels &labels) {
  constexpr int kMaxOps = 64;
  // Scores are never stored.
  if (!isMatrixProduct(op, labels) ||
      llvm::count_if(labels.getShape(op->getResult(0)), [&](const Size &size) {
        return labels.isRagged(size);
      }) > 1)
    return;

  // Follows all readers in order. Whenever only one is left, the epilogue can
  // end there.
  UnitAttr mark = UnitAttr::get(op->getContext());
  SmallVector<Operation *> inside, readers;
  Operation *current = op, *end = op;
  for (int count = 0; count < kMaxOps; ++count) {
    auto reads = llvm::make_filter_range(current->getUses(), readsElements);
    if (!llvm::all_of(reads, isElementwise))
      break;
    for (OpOperand &read : reads)
      readers.push_back(read.getOwner());
    if (readers.empty())
      break;
    inside.push_back(current);
    current = *llvm::min_element(readers, [](Operation *x, Operation *y) {
      return x->isBeforeInBlock(y);
    });
    llvm::erase(readers, current);
    if (!readers.empty())
      continue;
    for (Operation *passed : std::exchange(inside, {}))
      passed->setAttr(kInEpilogueAttr, mark);
    end = current;
  }
  if (end != op && llvm::any_of(end->getUses(), [&](OpOperand &use) {
        return isMatrixProduct(use.getOwner(), labels) &&
               cast<linalg::LinalgOp>(use.getOwner()).isDpsInput(&use);
      }))
    end->setAttr(kStoredAttr, mark);
}
