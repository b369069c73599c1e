// Follows an element back through code that only maps and rearranges.
//
// In a nest of loops (h, i, j), `p[h, i, j]` is the access `{p, {0, 1, 2}}`. If
// `p` is the transpose of `s`, its one source is `{s, {0, 2, 1}}`.

#ifndef JAGGED_TRANSFORMS_ATTENTION_ACCESS_H
#define JAGGED_TRANSFORMS_ATTENTION_ACCESS_H

#include "JaggedDialect/Transforms/Decompose/DenseBuilder.h"
#include "JaggedDialect/Transforms/Utils/SizeLabels.h"

namespace mlir::jagged {

/// A tensor, and the loop that indexes each of its axes.
struct Access {
  /// An axis of size 1, and one whose index is not simply a loop.
  static constexpr int kUnit = -1, kComputed = -2;

  /// Axis `i` is indexed by `loops[i]`, or by loop `i` if there are none.
  static Access of(Value tensor, SizeLabels &labels, ArrayRef<int> loops = {});
  /// `tensor` as `map` indexes it, if loop `i` of the map is `loops[i]`.
  static Access of(Value tensor, AffineMap map, ArrayRef<int> loops,
                   SizeLabels &labels);

  bool uses(int loop) const { return llvm::is_contained(loops, loop); }
  /// Whether no axis is computed, and no loop indexes two.
  bool isPlain() const;
  unsigned getAxis(int loop) const {
    return llvm::find(loops, loop) - loops.begin();
  }
  /// The same access, in a nest where loop `i` has become `newLoops[i]`.
  Access renumber(ArrayRef<int> newLoops) const;
  AffineMap getMap(unsigned numLoops) const;
  bool operator==(const Access &) const = default;

  Value tensor;
  SmallVector<int> loops;
};

/// An element that an op reads, and the operand that it is of.
struct Source {
  OpOperand *operand;
  Access access;
};
using Sources = SmallVector<Source, 2>;

/// The loop of the nest that each loop of the op that defines `access` is.
SmallVector<int> getLoopsOfOp(const Access &access);
/// The tensors that the payload of `op` reads, if its loop `i` is `loops[i]`.
Sources getSources(linalg::LinalgOp op, ArrayRef<int> loops,
                   SizeLabels &labels);
/// The sources of an element, if it is a function of one element of each. A
/// `linalg.softmax` counts as such.
std::optional<Sources> getSources(const Access &access, SizeLabels &labels);
/// Those of `sources` that the value `scalar` of a payload is computed from.
Sources filterSources(const Sources &sources, Value scalar);
/// `roots` and their sources, and so on, each once.
SmallVector<Access> traceSources(ArrayRef<Access> roots, SizeLabels &labels);

/// Calls `visit` with each value whose contents `op` reads, in regions too.
void forEachRead(Operation *op, function_ref<void(Value)> visit);
/// Whether `op`, which has one source, only moves and converts its elements.
bool isCopy(Operation *op);
/// Whether `value`, or each element of it, is a constant 0.
bool isZeroConstant(Value value);

/// Whether scaling `factor` by a number scales `access` by that number, with
/// everything else that depends on `origin` left aside.
bool isProportional(const Access &access, const Access &factor, Value origin,
                    SizeLabels &labels);
/// The same for a value of a payload that reads `sources`.
bool isProportional(Value scalar, const Sources &sources, const Access &factor,
                    Value origin, SizeLabels &labels);

/// Copies `from` into a tensor of `element` that is indexed as `to` is.
Value rearrange(DenseBuilder &b, const Access &from, ArrayRef<int> to,
                Type element);

} // namespace mlir::jagged

#endif // JAGGED_TRANSFORMS_ATTENTION_ACCESS_H
