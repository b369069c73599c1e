#include "Slack.h"

#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "RowwiseOp.h"
#include "Uses.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::fusion;

namespace {
/// Folds dense code for the elements in the slack of one partition.
class SlackFolder {
public:
  explicit SlackFolder(Value partition) : partition(partition) {}

  /// The constant in all of the slack of `value`, or with `everywhere` in all
  /// of its elements. Null if that is not known.
  Attribute fold(Value value, bool everywhere);

private:
  Attribute foldResult(OpResult result, bool everywhere);

  Value partition;
  DenseMap<Value, Attribute> known[2];
  /// Bounds the depth of the recursion.
  unsigned budget = 256;
};
} // namespace

/// Folds an elementwise op for one element of each operand.
static Attribute foldElement(Operation *op, ArrayRef<Attribute> elements) {
  if (op->getNumResults() != 1 || op->getNumRegions() ||
      llvm::is_contained(elements, Attribute()))
    return {};
  OwningOpRef<ModuleOp> scratch = ModuleOp::create(op->getLoc());
  auto b = OpBuilder::atBlockEnd(scratch->getBody());
  Values operands;
  for (Attribute element : elements)
    operands.push_back(
        arith::ConstantOp::create(b, op->getLoc(), cast<TypedAttr>(element)));
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(getElementTypeOrSelf(op->getResult(0)));
  SmallVector<OpFoldResult> folded;
  if (failed(copy->fold(folded)) || folded.empty())
    return {};
  auto constant = dyn_cast<Attribute>(folded[0]);
  if (!constant)
    matchPattern(cast<Value>(folded[0]), m_Constant(&constant));
  return isa_and_present<IntegerAttr, FloatAttr>(constant) ? constant
                                                           : Attribute();
}

Attribute SlackFolder::fold(Value value, bool everywhere) {
  if (auto found = known[everywhere].find(value);
      found != known[everywhere].end())
    return found->second;
  auto result = dyn_cast<OpResult>(value);
  if (!result || budget == 0)
    return {};
  --budget;
  Attribute constant = foldResult(result, everywhere);
  return known[everywhere][value] = constant;
}

Attribute SlackFolder::foldResult(OpResult result, bool everywhere) {
  Operation *op = result.getOwner();
  if (auto map = dyn_cast<MapRowsOp>(op)) {
    if (everywhere ||
        map.getRowResults()[result.getResultNumber()].partition != partition)
      return {};
    return Builder(op->getContext()).getZeroAttr(getElementTypeOrSelf(result));
  }
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    if (auto splat = dyn_cast<SplatElementsAttr>(constant.getValue()))
      return splat.getSplatValue<Attribute>();
    return isa<IntegerAttr, FloatAttr>(constant.getValue())
               ? constant.getValue()
               : TypedAttr();
  }
  if (isa<StopGradientOp, tensor::CastOp, tensor::SplatOp>(op))
    return fold(op->getOperand(0), everywhere);

  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured) {
    if (!OpTrait::hasElementwiseMappableTraits(op))
      return {};
    return foldElement(
        op, llvm::map_to_vector(op->getOperands(), [&](Value operand) {
          return fold(operand, everywhere);
        }));
  }
  std::optional<RowwiseOp> rowwise = RowwiseOp::match(op);
  if (!rowwise ||
      !structured.getIndexingMapMatchingResult(result).isPermutation())
    return {};
  for (OpOperand *operand : structured.getOpOperandsMatchingBBargs()) {
    Attribute element =
        fold(operand->get(), everywhere || !rowwise->isDivided(*operand));
    known[everywhere][structured.getMatchingBlockArgument(operand)] = element;
  }
  return fold(structured.getBlock()->getTerminator()->getOperand(0),
              everywhere);
}

bool fusion::canZeroSlack(Value tensor, Value partition) {
  if (hasNoSlack(partition))
    return true;
  if (llvm::all_of(getReads(tensor), [&](OpOperand *read) {
        BlockArgument row = getRowOf(*read);
        return row && getInputOf(row).partition == partition;
      }))
    return true;
  Attribute slack = SlackFolder(partition).fold(tensor, /*everywhere=*/false);
  return slack && (matchPattern(slack, m_Zero()) ||
                   matchPattern(slack, m_PosZeroFloat()));
}
