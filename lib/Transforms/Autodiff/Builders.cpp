#include "Builders.h"

#include "JaggedDialect/Transforms/Decompose/DenseBuilder.h"
#include "JaggedDialect/Transforms/Utils/Slices.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::jagged;

Sizes jagged::getSizes(ImplicitLocOpBuilder &b, Value tensor) {
  return tensor::getMixedSizes(b, b.getLoc(), tensor);
}

Value jagged::getSize(ImplicitLocOpBuilder &b, Value tensor, int64_t axis) {
  return b.createOrFold<tensor::DimOp>(tensor, axis);
}

static OpFoldResult subtractSizes(ImplicitLocOpBuilder &b, OpFoldResult lhs,
                                  OpFoldResult rhs) {
  return getAsOpFoldResult(b.createOrFold<arith::SubIOp>(
      getValueOrCreateConstantIndexOp(b, b.getLoc(), lhs),
      getValueOrCreateConstantIndexOp(b, b.getLoc(), rhs)));
}

Value jagged::createFloat(ImplicitLocOpBuilder &b, Type type, double value) {
  return arith::ConstantOp::create(b, b.getFloatAttr(type, value));
}

static Value fillWithZeros(ImplicitLocOpBuilder &b, Value tensor) {
  Value zero = createFloat(b, getElementTypeOrSelf(tensor), 0);
  return linalg::FillOp::create(b, zero, tensor).getResult(0);
}

Value jagged::createZeros(ImplicitLocOpBuilder &b, ArrayRef<OpFoldResult> sizes,
                          Type elementType) {
  return fillWithZeros(b, tensor::EmptyOp::create(b, sizes, elementType));
}

Value jagged::createZerosLike(ImplicitLocOpBuilder &b, Value like) {
  if (!isa<TensorType>(like.getType()))
    return createFloat(b, like.getType(), 0);
  return fillWithZeros(b, createStandIn(b, like));
}

Value jagged::createStandIn(ImplicitLocOpBuilder &b, Value like) {
  auto type = dyn_cast<RankedTensorType>(like.getType());
  if (!type)
    return createZerosLike(b, like);
  SmallVector<Value> sizes;
  for (int64_t axis = 0; axis < type.getRank(); ++axis)
    if (type.isDynamicDim(axis))
      sizes.push_back(getSize(b, like, axis));
  return tensor::EmptyOp::create(b, type, sizes);
}

Value jagged::castShape(ImplicitLocOpBuilder &b, Value value, Type type) {
  if (!value || value.getType() == type)
    return value;
  return tensor::CastOp::create(b, type, value);
}

Value jagged::castElements(ImplicitLocOpBuilder &b, Value value,
                           Type elementType) {
  Type from = getElementTypeOrSelf(value);
  if (from == elementType)
    return value;
  auto tensor = dyn_cast<TensorType>(value.getType());
  Type type = tensor ? tensor.clone(elementType) : elementType;
  if (from.getIntOrFloatBitWidth() < elementType.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(b, type, value);
  return arith::TruncFOp::create(b, type, value);
}

Value jagged::addTerms(ImplicitLocOpBuilder &b, Value lhs, Value rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  return arith::AddFOp::create(b, lhs, rhs);
}

Value jagged::keepIf(ImplicitLocOpBuilder &b, Value condition, Value value) {
  return arith::SelectOp::create(b, condition, value,
                                 createZerosLike(b, value));
}

Value jagged::createSlice(ImplicitLocOpBuilder &b, Value tensor, int64_t axis,
                          OpFoldResult offset, OpFoldResult size) {
  Sizes sizes = getSizes(b, tensor);
  Sizes offsets(sizes.size(), b.getIndexAttr(0));
  Sizes strides(sizes.size(), b.getIndexAttr(1));
  offsets[axis] = offset;
  sizes[axis] = size;
  return createExtractSlice(b, tensor, offsets, sizes, strides);
}

Value jagged::createPadded(ImplicitLocOpBuilder &b, Value slice,
                           ArrayRef<OpFoldResult> offsets,
                           ArrayRef<OpFoldResult> sizes) {
  if (sizes.empty())
    return slice;
  Sizes high;
  for (auto [size, offset, taken] :
       llvm::zip_equal(sizes, offsets, getSizes(b, slice)))
    high.push_back(subtractSizes(b, subtractSizes(b, size, offset), taken));
  Type elementType = getElementTypeOrSelf(slice);
  auto type =
      RankedTensorType::get(decomposeMixedValues(sizes).first, elementType);
  Value zero = createFloat(b, elementType, 0);
  // The type may be more static than the one that the op infers, but not less.
  RankedTensorType inferred = tensor::PadOp::inferResultType(
      cast<RankedTensorType>(slice.getType()),
      decomposeMixedValues(offsets).first, decomposeMixedValues(high).first,
      type.getShape());
  return tensor::PadOp::create(b, inferred, slice, offsets, high, zero);
}

Value jagged::createOneHot(ImplicitLocOpBuilder &b, Value element,
                           ValueRange indices, Value like) {
  auto type = RankedTensorType::get(SmallVector<int64_t>(indices.size(), 1),
                                    element.getType());
  return createPadded(b, tensor::FromElementsOp::create(b, type, element),
                      getAsOpFoldResult(indices), getSizes(b, like));
}

Value jagged::insertUnitAxes(ImplicitLocOpBuilder &b, Value tensor,
                             const llvm::SmallBitVector &unitAxes) {
  if (unitAxes.none())
    return tensor;
  Sizes oldSizes = getSizes(b, tensor);
  auto oldType = cast<RankedTensorType>(tensor.getType());
  Sizes sizes;
  SmallVector<int64_t> shape;
  // A unit axis joins the group of the next old axis, or else of the last.
  SmallVector<ReassociationIndices> groups(oldSizes.size());
  size_t next = 0;
  for (int64_t axis : llvm::seq<int64_t>(unitAxes.size())) {
    if (!groups.empty())
      groups[std::min(next, groups.size() - 1)].push_back(axis);
    if (unitAxes.test(axis)) {
      sizes.push_back(b.getIndexAttr(1));
      shape.push_back(1);
      continue;
    }
    sizes.push_back(oldSizes[next]);
    shape.push_back(oldType.getShape()[next++]);
  }
  return tensor::ExpandShapeOp::create(b, oldType.clone(shape), tensor, groups,
                                       sizes);
}

Value jagged::createReordered(ImplicitLocOpBuilder &b, Value tensor,
                              Value order, int64_t axis) {
  Sizes sizes = getSizes(b, order);
  return DenseBuilder(b.getLoc(), b)
      .map(sizes, getElementTypeOrSelf(tensor), order,
           [&](DenseBuilder &body, ValueRange position) -> Value {
             Values indices;
             for (size_t loop : llvm::seq(sizes.size()))
               indices.push_back(linalg::IndexOp::create(body, loop));
             indices[axis] = body.convert(position[0], body.getIndexType());
             return tensor::ExtractOp::create(body, tensor, indices);
           });
}

Value jagged::createElementwise(
    ImplicitLocOpBuilder &b, ValueRange operands,
    function_ref<Value(ImplicitLocOpBuilder &, ValueRange)> build) {
  auto isTensor = [](Value value) { return isa<TensorType>(value.getType()); };
  auto first = llvm::find_if(operands, isTensor);
  if (first == operands.end())
    return build(b, operands);

  auto type = cast<RankedTensorType>((*first).getType());
  AffineMap identity = b.getMultiDimIdentityMap(type.getRank());
  GenericBuilder generic(b);
  SmallVector<Value> elements(operands);
  for (Value &element : elements)
    if (isTensor(element))
      element = generic.addInput(element, identity);
  Value element = build(generic.getBody(), elements);
  if (!element)
    return {};
  Value result = generic.finishMap(element, getSizes(b, *first), identity);
  return castShape(b, result, type.clone(element.getType()));
}

RowResult jagged::describeResultLike(ImplicitLocOpBuilder &b, RowInput like) {
  RowResult result{like.partition ? RowKind::Over : RowKind::PerRow,
                   cast<RankedTensorType>(like.value.getType()),
                   like.partition};
  for (int64_t axis = 1; axis < result.type.getRank(); ++axis)
    if (result.type.isDynamicDim(axis))
      result.sizes.push_back(getSize(b, like.value, axis));
  return result;
}

GenericBuilder::GenericBuilder(ImplicitLocOpBuilder &outside)
    : outside(outside), body(outside.getLoc(), outside.getContext()) {
  body.setInsertionPointToEnd(&block);
}

Value GenericBuilder::addInput(Value operand, AffineMap map) {
  inputs.push_back(operand);
  maps.push_back(map);
  return block.addArgument(getElementTypeOrSelf(operand), body.getLoc());
}

Value GenericBuilder::finishMap(Value element, ArrayRef<OpFoldResult> sizes,
                                AffineMap map) {
  block.addArgument(element.getType(), body.getLoc());
  return finish(
      element, tensor::EmptyOp::create(outside, sizes, element.getType()), map);
}

Value GenericBuilder::finishSum(Value term, Value init, AffineMap map) {
  Value sum = block.addArgument(term.getType(), body.getLoc());
  return finish(arith::AddFOp::create(body, sum, term), init, map);
}

Value GenericBuilder::finishProduct(Value factor, Value init, AffineMap map) {
  Value product = block.addArgument(factor.getType(), body.getLoc());
  return finish(arith::MulFOp::create(body, product, factor), init, map);
}

Value GenericBuilder::finish(Value element, Value init, AffineMap map) {
  linalg::YieldOp::create(body, element);
  maps.push_back(map);
  SmallVector<utils::IteratorType> iterators;
  for (unsigned loop : llvm::seq(map.getNumDims()))
    iterators.push_back(map.isFunctionOfDim(loop)
                            ? utils::IteratorType::parallel
                            : utils::IteratorType::reduction);
  auto op = linalg::GenericOp::create(outside, init.getType(), inputs, init,
                                      maps, iterators);
  Block &payload = op.getRegion().emplaceBlock();
  payload.getOperations().splice(payload.end(), block.getOperations());
  for (BlockArgument argument : block.getArguments())
    argument.replaceAllUsesWith(
        payload.addArgument(argument.getType(), argument.getLoc()));
  return op.getResult(0);
}

FailureOr<Value> jagged::createExtremumTangent(ImplicitLocOpBuilder &b,
                                               Value extremum, AffineMap map,
                                               Candidate init,
                                               CandidateBuilder addCandidate) {
  Type elementType = getElementTypeOrSelf(extremum);
  Type wide = getAccumulatorType(elementType);
  // Null is the weight of a candidate that only counts.
  auto weighTie = [&](ImplicitLocOpBuilder &body, Value best, Value value,
                      Value weight) {
    Value ties =
        arith::CmpFOp::create(body, arith::CmpFPredicate::OEQ, value, best);
    return keepIf(body, ties,
                  weight ? castElements(body, weight, wide)
                         : createFloat(body, wide, 1));
  };
  // The count must not read a tangent, or it would pass for linear.
  auto sumOverTies = [&](bool counting) -> FailureOr<Value> {
    Value sum;
    if (init.tangent)
      sum = createElementwise(
          b, {extremum, init.value, counting ? init.value : init.tangent},
          [&](ImplicitLocOpBuilder &body, ValueRange x) {
            return weighTie(body, x[0], x[1], counting ? Value() : x[2]);
          });
    GenericBuilder generic(b);
    FailureOr<Candidate> candidate = addCandidate(generic, !counting);
    if (failed(candidate))
      return failure();
    if (!counting && !candidate->tangent)
      return sum;
    Value term = weighTie(generic.getBody(), generic.addInput(extremum, map),
                          candidate->value, candidate->tangent);
    if (!sum)
      sum = createZeros(b, getSizes(b, extremum), wide);
    return generic.finishSum(term, sum, map);
  };

  FailureOr<Value> total = sumOverTies(/*counting=*/false);
  if (failed(total) || !*total)
    return total;
  FailureOr<Value> count = sumOverTies(/*counting=*/true);
  if (failed(count))
    return failure();
  return createElementwise(
      b, {extremum, *total, *count},
      [&](ImplicitLocOpBuilder &body, ValueRange x) {
        Value divisor =
            arith::MaximumFOp::create(body, x[2], createFloat(body, wide, 1));
        return castElements(body, arith::DivFOp::create(body, x[1], divisor),
                            elementType);
      });
}
