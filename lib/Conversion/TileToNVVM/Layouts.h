// Where the elements of tiles are: at which address, or in which register.
//
// A tile in shared memory becomes a pointer, and a fragment becomes the scalars
// of one lane. Index arithmetic here is in `i32`.

#ifndef JAGGED_LIB_CONVERSION_TILETONVVM_LAYOUTS_H
#define JAGGED_LIB_CONVERSION_TILETONVVM_LAYOUTS_H

#include "JaggedDialect/Dialect/Tile/Tile.h"
#include "JaggedDialect/Transforms/Utils/CodeBuilder.h"

namespace mlir::jagged::tile {

Value toWord(CodeBuilder &b, Operand index);
/// This thread's number in its warp.
Value getLane(CodeBuilder &b);
Value addBytes(CodeBuilder &b, Value pointer, Operand bytes);

/// An element of a tile, by its line and its position in the line. These are
/// its row and column unless the tile is transposed.
class SharedAddress {
public:
  SharedAddress(CodeBuilder &b, SharedType type, Value tile, Value line,
                Value position);

  /// The address of an element further on, for the price of at most one `xor`.
  /// `lines` is a multiple of 8. `positions` is a multiple of 16 bytes whose
  /// addition carries no bit within a panel.
  Value get(int64_t lines = 0, int64_t positions = 0) const;

private:
  CodeBuilder &b;
  SharedType type;
  Value tile, offset;
};

/// A lane's registers go by blocks of 16 x 8, and by rows of those blocks.
/// Floats of 16 bits are packed in pairs, so that they stay so across a loop.
class FragmentLayout {
public:
  explicit FragmentLayout(FragmentType type)
      : rows(type.getRows()), columns(type.getColumns()),
        element(type.getElementType()) {}

  bool isPacked() const {
    return columns > 1 && isa<BFloat16Type, Float16Type>(element);
  }
  Type getRegisterType() const {
    return isPacked() ? VectorType::get(2, element) : element;
  }
  int64_t getNumRegisters() const { return getNumElements() >> isPacked(); }
  /// The register in which lane 0 holds this element. Other lanes hold elements
  /// `getLaneOffsets` further on.
  int64_t getRegister(int64_t row, int64_t column) const;
  /// Calls `body` for each element of lane 0, in the order of the registers.
  void forEachElement(function_ref<void(int64_t row, int64_t column)>) const;

  Value getElement(CodeBuilder &b, ValueRange registers, int64_t row,
                   int64_t column) const;
  /// The registers that hold a lane's elements, given in that order.
  Values pack(CodeBuilder &b, ValueRange elements) const;

  /// How far this lane's row and column are from those of lane 0.
  static std::pair<Value, Value> getLaneOffsets(CodeBuilder &b);

private:
  int64_t getNumElements() const;

  int64_t rows, columns;
  Type element;
};

/// The element of a fragment at `row` and `column`, and the next, as a vector.
Value getPair(CodeBuilder &b, FragmentType type, ValueRange registers,
              int64_t row, int64_t column);

} // namespace mlir::jagged::tile

#endif // JAGGED_LIB_CONVERSION_TILETONVVM_LAYOUTS_H
