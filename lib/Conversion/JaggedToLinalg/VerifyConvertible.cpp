#include "Entries.h"

#include "EntryLowering.h"
#include "Epilogues.h"
#include "Faults.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "JaggedDialect/Transforms/Utils/SizeLabels.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::jagged;

static bool isSupportedElement(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({1u, 8u, 16u, 32u, 64u},
                              type.getIntOrFloatBitWidth());
  return isa<IndexType, Float16Type, BFloat16Type, Float32Type, Float64Type>(
      type);
}

static bool isSupportedValue(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return !tensor.getEncoding() && isSupportedElement(tensor.getElementType());
  return isSupportedElement(type);
}

static bool isScalarCode(Operation *op) {
  return isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
         isa<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp,
             scf::IfOp, scf::ForOp, scf::WhileOp, scf::YieldOp,
             scf::ConditionOp, linalg::IndexOp, linalg::YieldOp,
             tensor::YieldOp, RandomOp, RequireOp, StopGradientOp>(op);
}

bool jagged::isQuery(Operation *op) {
  return isa<tensor::DimOp, tensor::ExtractOp, NumRowsOp, ExtentOp>(op);
}

static bool isDenseOp(Operation *op) {
  return isa<linalg::LinalgOp, arith::ConstantOp, tensor::CastOp,
             tensor::CollapseShapeOp, tensor::ConcatOp, tensor::EmptyOp,
             tensor::ExpandShapeOp, tensor::ExtractSliceOp,
             tensor::FromElementsOp, tensor::GenerateOp, tensor::InsertOp,
             tensor::InsertSliceOp, tensor::PadOp, tensor::SplatOp, CumsumOp,
             DecayedCumsumOp, GatherOp, LogCumsumExpOp, ScatterAddOp, SortOp>(
             op) ||
         (isScalarCode(op) && OpTrait::hasElementwiseMappableTraits(op));
}

static bool isFunctionLevelOp(Operation *op) {
  return isa<MapRowsOp, PartitionOp, TotalOp, OffsetsOp, LengthsOp, TakeRowsOp,
             AddRowsOp, func::ReturnOp>(op);
}

static LogicalResult verifyOutputMaps(linalg::LinalgOp op) {
  AffineMap first = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  for (OpOperand &init : op.getDpsInitsMutable()) {
    AffineMap map = op.getMatchingIndexingMap(&init);
    bool isPlain = map.isProjectedPermutation(/*allowZeroInResults=*/true);
    for (auto [axis, size] : llvm::zip(map.getResults(), op.getShape(&init)))
      isPlain &= isa<AffineDimExpr>(axis) || size == 1;
    if (!isPlain)
      return op.emitOpError("cannot be compiled: expected an output indexed by "
                            "distinct loops, but got ")
             << AffineMapAttr::get(map);
    if (map != first && !(map.isPermutation() && first.isPermutation()))
      return op.emitOpError(
          "cannot be compiled: its outputs reduce different loops");
  }
  return success();
}

static LogicalResult verifyOp(Operation *op) {
  // The conversion sets these marks itself, and then trusts them.
  for (StringRef mark :
       {kInBoundsAttr, kInEpilogueAttr, kStoredAttr, kSummedAttr})
    if (op->hasAttr(mark))
      return op->emitOpError("cannot be compiled: the attribute '")
             << mark << "' is reserved";
  for (Type type : op->getResultTypes())
    if (!isSupportedValue(type) && !isa<PartitionType>(type))
      return op->emitOpError("cannot be compiled: ")
             << type << " is not a supported type";
  Operation *parent = op->getParentOp();
  if ((isHostControlFlow(op) || isa<arith::SelectOp>(op)) &&
      llvm::any_of(op->getResultTypes(), llvm::IsaPred<PartitionType>))
    return op->emitOpError("cannot be compiled: it gives a partition; give the "
                           "offsets and make the partition from them");
  if (isHostControlFlow(isa<scf::YieldOp>(op) ? parent : op))
    return success();
  if (!touchesTensors(op) && op->getDialect() && isScalarCode(op))
    return success();
  if (auto dim = dyn_cast<tensor::DimOp>(op); dim && !getQueriedSize(dim))
    return op->emitOpError(
        "cannot be compiled: expected a constant axis of its operand");
  if (auto constant = dyn_cast<arith::ConstantOp>(op);
      constant && !isa<DenseElementsAttr>(constant.getValue()))
    return op->emitOpError("cannot be compiled: expected a dense constant");
  if (isQuery(op) || isa<YieldOp>(op))
    return success();

  if (!op->getDialect() || (!isDenseOp(op) && !isFunctionLevelOp(op)))
    return op->emitOpError("cannot be compiled")
           << (isa_and_present<JaggedDialect>(op->getDialect())
                   ? "; run --jagged-decompose first"
                   : "");
  if (!isa<func::FuncOp>(parent) && !isHostControlFlow(parent) &&
      !(isa<MapRowsOp>(parent) && isDenseOp(op)))
    return op->emitOpError("cannot be compiled inside '")
           << parent->getName() << "'";
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return structured.getNumDpsInits() ? verifyOutputMaps(structured)
                                       : success();
  return success();
}

LogicalResult jagged::verifyConvertible(func::FuncOp entry) {
  if (!isStraightLine(entry))
    return entry.emitOpError("cannot be compiled: expected a single block");
  for (Type type : llvm::concat<const Type>(entry.getArgumentTypes(),
                                            entry.getResultTypes()))
    if (!isSupportedValue(type))
      return entry.emitOpError("cannot be an entry: ")
             << type << " is not a supported argument or result";
  return failure(
      entry.getBody()
          .walk<WalkOrder::PreOrder>(
              [](Operation *op) -> WalkResult { return verifyOp(op); })
          .wasInterrupted());
}
