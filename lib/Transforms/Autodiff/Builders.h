// Small pieces of dense code that the rules share.

#ifndef JAGGED_LIB_TRANSFORMS_AUTODIFF_BUILDERS_H
#define JAGGED_LIB_TRANSFORMS_AUTODIFF_BUILDERS_H

#include "JaggedDialect/Dialect/Jagged/Jagged.h"
#include "mlir/IR/AffineMap.h"
#include "mlir/IR/Builders.h"

namespace mlir::jagged {

using Sizes = SmallVector<OpFoldResult>;

Sizes getSizes(ImplicitLocOpBuilder &b, Value tensor);
Value getSize(ImplicitLocOpBuilder &b, Value tensor, int64_t axis);

Value createFloat(ImplicitLocOpBuilder &b, Type type, double value);
Value createZeros(ImplicitLocOpBuilder &b, ArrayRef<OpFoldResult> sizes,
                  Type elementType);
/// Zeros of the type and sizes of `like`, a scalar or a tensor.
Value createZerosLike(ImplicitLocOpBuilder &b, Value like);
/// A new value of the type and sizes of `like`, whose contents don't matter.
Value createStandIn(ImplicitLocOpBuilder &b, Value like);

/// Casts `value` to `type`, which differs at most in which sizes are static.
Value castShape(ImplicitLocOpBuilder &b, Value value, Type type);
/// Widens or narrows a float scalar or tensor.
Value castElements(ImplicitLocOpBuilder &b, Value value, Type elementType);

/// `lhs + rhs`, where null stands for zero.
Value addTerms(ImplicitLocOpBuilder &b, Value lhs, Value rhs);
/// `value` where the scalar `condition` holds, and 0 elsewhere.
Value keepIf(ImplicitLocOpBuilder &b, Value condition, Value value);

/// `tensor` from `offset` along `axis`, and whole along the others.
Value createSlice(ImplicitLocOpBuilder &b, Value tensor, int64_t axis,
                  OpFoldResult offset, OpFoldResult size);
/// Zeros of the sizes `sizes`, with `slice` at `offsets`.
Value createPadded(ImplicitLocOpBuilder &b, Value slice,
                   ArrayRef<OpFoldResult> offsets,
                   ArrayRef<OpFoldResult> sizes);
/// Zeros of the sizes of `like`, with the scalar `element` at `indices`.
Value createOneHot(ImplicitLocOpBuilder &b, Value element, ValueRange indices,
                   Value like);
/// `tensor` with axes of size 1 inserted at the positions set in `unitAxes`.
Value insertUnitAxes(ImplicitLocOpBuilder &b, Value tensor,
                     const llvm::SmallBitVector &unitAxes);

/// `tensor`, with the entries along `axis` taken from the positions `order`.
Value createReordered(ImplicitLocOpBuilder &b, Value tensor, Value order,
                      int64_t axis);

/// Applies `build` to each element. Scalar operands go to it as they are.
Value createElementwise(
    ImplicitLocOpBuilder &b, ValueRange operands,
    function_ref<Value(ImplicitLocOpBuilder &, ValueRange)> build);

/// A result of `jagged.map_rows` of the kind, type and sizes of `like`.
RowResult describeResultLike(ImplicitLocOpBuilder &b, RowInput like);

/// Builds a `linalg.generic` with one result, body first, so that what the body
/// turns out to need decides the operands. An unfinished one leaves nothing.
class GenericBuilder {
public:
  explicit GenericBuilder(ImplicitLocOpBuilder &outside);

  ImplicitLocOpBuilder &getBody() { return body; }
  Block &getBlock() { return block; }

  /// Returns the element of `operand` that `map` selects.
  Value addInput(Value operand, AffineMap map);
  /// Stores `element` in a new tensor.
  Value finishMap(Value element, ArrayRef<OpFoldResult> sizes, AffineMap map);
  /// Adds `term` to `init`, over the loops that `map` leaves out.
  Value finishSum(Value term, Value init, AffineMap map);
  Value finishProduct(Value factor, Value init, AffineMap map);

private:
  Value finish(Value element, Value init, AffineMap map);

  ImplicitLocOpBuilder &outside;
  Block block;
  ImplicitLocOpBuilder body;
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
};

/// One of the values whose maximum, minimum or product is taken.
struct Candidate {
  Value value;
  /// Null stands for zero.
  Value tangent;
};

/// Makes a candidate in each iteration of a generic.
using CandidateBuilder =
    function_ref<FailureOr<Candidate>(GenericBuilder &, bool withTangent)>;

/// The tangent of `extremum`: the mean tangent of the candidates equal to it.
/// `addCandidate` makes one in each iteration, which `map` relates to the
/// extremum. `init`, if it has a tangent, is a tensor of further candidates.
/// Returns null if no candidate has a tangent.
FailureOr<Value> createExtremumTangent(ImplicitLocOpBuilder &b, Value extremum,
                                       AffineMap map, Candidate init,
                                       CandidateBuilder addCandidate);

} // namespace mlir::jagged

#endif // JAGGED_LIB_TRANSFORMS_AUTODIFF_BUILDERS_H
