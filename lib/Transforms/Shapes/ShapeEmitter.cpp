#include "ShapeEmitter.h"

#include "JaggedDialect/Dialect/Jagged/Jagged.h"
#include "JaggedDialect/Dialect/Jagged/SizeResolver.h"
#include "JaggedDialect/Transforms/Shapes/Shapes.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::jagged;
using arith::CmpIPredicate;

int64_t jagged::getNumSizes(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return tensor.getRank();
  return isa<PartitionType>(type) ? 2 : 0;
}

FailureOr<SmallVector<Type>> jagged::getShapeArgumentTypes(Type type) {
  if (type.isIntOrIndex())
    return SmallVector<Type>{type};
  if (!isa<RankedTensorType, PartitionType, FloatType>(type))
    return failure();
  return SmallVector<Type>(getNumSizes(type),
                           IndexType::get(type.getContext()));
}

namespace {
/// Emits each scalar and size when it is first asked for.
class ShapeEmitter {
public:
  ShapeEmitter(OpBuilder &b, Location loc) : b(b), loc(loc) {}

  void bindArguments(func::FuncOp function, ValueRange arguments);
  /// `skipped` is true where the block doesn't run.
  void emitChecks(Block &block, Value skipped);
  /// Null if only the data knows. `leaf` may be any scalar.
  Value emit(SizeLeaf leaf);

  SmallVector<EmittedShapes::Check> checks;

private:
  Value emitFirst(SizeLeaf leaf);
  Value emitSize(const Size &size);
  Value emitChoice(scf::IfOp choice, SizeLeaf leaf);
  Value emitScalarOp(OpResult result);
  Value emitAffineOp(Operation *op, AffineMap map, ValueRange operands);
  Value emitIsDefined(Operation *division, Value lhs, Value rhs);

  Value constant(Type type, const APInt &value) {
    return arith::ConstantOp::create(b, loc, IntegerAttr::get(type, value));
  }
  Value compare(Value lhs, CmpIPredicate predicate, Value rhs) {
    return b.createOrFold<arith::CmpIOp>(loc, predicate, lhs, rhs);
  }
  Value either(Value lhs, Value rhs) {
    return b.createOrFold<arith::OrIOp>(loc, lhs, rhs);
  }

  OpBuilder &b;
  Location loc;
  SizeResolver resolver;
  DenseMap<std::pair<Value, int64_t>, Value> emitted;
};
} // namespace

void ShapeEmitter::bindArguments(func::FuncOp function, ValueRange arguments) {
  auto next = arguments.begin();
  for (BlockArgument argument : function.getArguments()) {
    if (argument.getType().isIntOrIndex())
      emitted[SizeLeaf{argument}.getKey()] = *next++;
    for (int64_t axis : llvm::seq(getNumSizes(argument.getType()))) {
      Value size = *next++;
      std::optional<int64_t> declared = Size::dim(argument, axis).getConstant();
      Value bound = emitSize(declared.value_or(0));
      emitted[{argument, axis}] = declared ? bound : size;
      checks.push_back(
          {loc,
           compare(size, declared ? CmpIPredicate::eq : CmpIPredicate::sge,
                   bound),
           llvm::formatv("expected axis {0} of argument {1} to be {2}{3}, but "
                         "got {3}",
                         axis, argument.getArgNumber(),
                         declared ? "" : "at least ", "{}"),
           {bound, size}});
    }
  }
}

void ShapeEmitter::emitChecks(Block &block, Value skipped) {
  for (Operation &op : block) {
    if (auto require = dyn_cast<RequireOp>(op)) {
      if (Value holds = emit({require.getCondition()}))
        checks.push_back(
            {op.getLoc(), either(holds, skipped), require.getMessage().str(),
             llvm::map_to_vector(require.getValues(),
                                 [&](Value value) { return emit({value}); })});
    } else if (auto choice = dyn_cast<scf::IfOp>(op)) {
      Value taken = emit({choice.getCondition()});
      if (!taken)
        continue;
      Value notTaken = b.createOrFold<arith::XOrIOp>(
          loc, taken, constant(b.getI1Type(), APInt(1, 1)));
      emitChecks(*choice.thenBlock(), either(notTaken, skipped));
      if (Block *otherwise = choice.elseBlock())
        emitChecks(*otherwise, either(taken, skipped));
    } else if (isIntegerDivision(&op)) {
      Value lhs = emit({op.getOperand(0)}), rhs = emit({op.getOperand(1)});
      if (lhs && rhs)
        checks.push_back(
            {op.getLoc(),
             either(emitIsDefined(&op, lhs, rhs), skipped),
             (op.getName().getStringRef() + ": cannot divide {} by {}").str(),
             {lhs, rhs}});
    }
  }
}

Value ShapeEmitter::emit(SizeLeaf leaf) {
  if (auto known = emitted.find(leaf.getKey()); known != emitted.end())
    return known->second;
  Value value = emitFirst(leaf);
  return emitted[leaf.getKey()] = value;
}

Value ShapeEmitter::emitFirst(SizeLeaf leaf) {
  Type type = leaf.value.getType();
  bool isScalar = leaf.axis == SizeLeaf::kScalar;
  if (isScalar && !type.isIntOrIndex())
    return {};
  if (!isScalar || type.isIndex()) {
    Size size = resolver.resolve(leaf);
    if (size.getConstant() || size != Size::of(leaf))
      return emitSize(size);
    // The resolver stops at a size that would grow too large.
    if (std::optional<Size> definition = getDefinition(leaf))
      return emitSize(*definition);
  }
  if (auto choice = leaf.value.getDefiningOp<scf::IfOp>())
    return emitChoice(choice, leaf);
  auto result = dyn_cast<OpResult>(leaf.value);
  return isScalar && result ? emitScalarOp(result) : Value();
}

Value ShapeEmitter::emitSize(const Size &size) {
  if (size.hasLeaf([&](SizeLeaf leaf) { return !emit(leaf); }))
    return {};
  Size emittedSize =
      size.substitute([&](SizeLeaf leaf) { return Size::of(emit(leaf)); });
  return getValueOrCreateConstantIndexOp(b, loc,
                                         emittedSize.materialize(b, loc));
}

Value ShapeEmitter::emitChoice(scf::IfOp choice, SizeLeaf leaf) {
  unsigned i = cast<OpResult>(leaf.value).getResultNumber();
  Value ifTrue = emit({choice.thenYield().getOperand(i), leaf.axis});
  Value ifFalse = emit({choice.elseYield().getOperand(i), leaf.axis});
  if (!ifTrue || !ifFalse)
    return {};
  if (getAsOpFoldResult(ifTrue) == getAsOpFoldResult(ifFalse))
    return ifTrue;
  Value taken = emit({choice.getCondition()});
  return taken ? b.createOrFold<arith::SelectOp>(loc, taken, ifTrue, ifFalse)
               : Value();
}

static unsigned getWidth(Type type) {
  return type.isIndex() ? IndexType::kInternalStorageBitWidth
                        : type.getIntOrFloatBitWidth();
}

Value ShapeEmitter::emitIsDefined(Operation *division, Value lhs, Value rhs) {
  unsigned width = getWidth(lhs.getType());
  auto differs = [&](Value value, const APInt &other) {
    return compare(value, CmpIPredicate::ne, constant(value.getType(), other));
  };
  Value defined = differs(rhs, APInt::getZero(width));
  if (!isSignedDivision(division))
    return defined;
  Value notLowest = differs(lhs, APInt::getSignedMinValue(width));
  return b.createOrFold<arith::AndIOp>(
      loc, defined, either(notLowest, differs(rhs, APInt::getAllOnes(width))));
}

Value ShapeEmitter::emitAffineOp(Operation *op, AffineMap map,
                                 ValueRange operands) {
  // Any other map may divide by an operand.
  if (!llvm::all_of(map.getResults(), std::mem_fn(&AffineExpr::isPureAffine)))
    return {};
  Value result;
  for (unsigned i : llvm::seq(map.getNumResults())) {
    SmallVector<Attribute> constants(operands.size()), folded;
    for (auto [operand, value] : llvm::zip(operands, constants))
      matchPattern(operand, m_Constant(&value));
    Value next =
        succeeded(map.getSubMap(i).constantFold(constants, folded))
            ? getValueOrCreateConstantIndexOp(b, loc, folded.front())
            : affine::expandAffineExpr(b, loc, map.getResult(i), operands,
                                       operands.drop_front(map.getNumDims()));
    if (!next)
      return {};
    if (!result)
      result = next;
    else if (isa<affine::AffineMinOp>(op))
      result = b.createOrFold<arith::MinSIOp>(loc, result, next);
    else
      result = b.createOrFold<arith::MaxSIOp>(loc, result, next);
  }
  return result;
}

Value ShapeEmitter::emitScalarOp(OpResult result) {
  Operation *op = result.getOwner();
  bool isAffine =
      isa<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(op);
  if (!isAffine && !isa_and_nonnull<arith::ArithDialect, math::MathDialect>(
                       op->getDialect()))
    return {};
  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    if (!operands.emplace_back(emit({operand})))
      return {};
  if (isAffine)
    return emitAffineOp(op, op->getAttrOfType<AffineMapAttr>("map").getValue(),
                        operands);

  // The code goes on after a failed check, so it must not trap.
  if (isIntegerDivision(op)) {
    Type type = result.getType();
    Value defined = emitIsDefined(op, operands[0], operands[1]);
    operands[1] = b.createOrFold<arith::SelectOp>(
        loc, defined, operands[1], constant(type, APInt(getWidth(type), 1)));
  }
  Operation *copy = b.insert(op->clone());
  copy->setOperands(operands);
  SmallVector<Value> folded;
  if (failed(b.tryFold(copy, folded)) || folded.empty())
    return copy->getResult(result.getResultNumber());
  copy->erase();
  return folded[result.getResultNumber()];
}

EmittedShapes jagged::emitShapes(OpBuilder &b, func::FuncOp function,
                                 const SymbolTable &symbols,
                                 ValueRange arguments) {
  OwningOpRef<func::FuncOp> checked = function.clone();
  inlineCalls(*checked, symbols);
  insertChecks(*checked);

  Location loc = function.getLoc();
  ShapeEmitter emitter(b, loc);
  emitter.bindArguments(*checked, arguments);
  emitter.emitChecks(checked->front(),
                     arith::ConstantOp::create(b, loc, b.getBoolAttr(false)));
  EmittedShapes shapes{std::move(emitter.checks), {}};
  for (Value result : checked->front().getTerminator()->getOperands()) {
    SmallVector<Value> &shape = shapes.results.emplace_back();
    for (int64_t axis : llvm::seq(getNumSizes(result.getType())))
      shape.push_back(emitter.emit({result, axis}));
  }
  return shapes;
}
