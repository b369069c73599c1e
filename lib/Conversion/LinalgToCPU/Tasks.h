// Dividing a kernel into tasks, and a task into vectors.
//
// Work follows the number of values. Lay the rows end to end, each with one
// extra *position* so that empty rows count too: row b starts at position
// `offsets[b] + b`. A task is a fixed range of positions, and finds its first
// row by bisection.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOCPU_TASKS_H
#define JAGGED_LIB_CONVERSION_LINALGTOCPU_TASKS_H

#include "JaggedDialect/Conversion/KernelCodegen/Pieces.h"
#include "Schedules.h"

namespace mlir::jagged::cpu {

/// Enough work to hide the cost of handing out a task, and little enough to
/// balance the threads.
inline constexpr int64_t kElementsPerTask = 1 << 15;

inline constexpr int64_t kCacheLineBytes = 64;

void emitTasks(CodeBuilder &b, Value count, function_ref<void(Value)> body);

/// A task's share of one row.
struct RowShare {
  Value row, rowLength;
  /// The task's positions, counted from the row's start, and not clipped.
  TokenRange window;
  /// Which of the kernel's groups of columns.
  Value group;

  Value hasRowStart(CodeBuilder &b) const { return b.le(window.first, 0); }
  /// Runs `body` for those of `count` pieces of `length` that start here.
  void forEachPiece(CodeBuilder &b, Operand count, Operand length,
                    function_ref<void(Value)> body) const;
};

struct TaskGrid {
  Value positionsPerTask;
  Value numGroups;
  /// Whether the first task also zeroes the slack.
  bool zeroesSlack = true;
  /// Whether a task has non-temporal stores to wait for.
  bool endsInFence = false;
};

/// Emits tasks that run `setUp`, then `body` for each row that they touch.
void emitRowTasks(CodeBuilder &b, const Kernel &kernel, const TaskGrid &grid,
                  function_ref<void()> setUp,
                  function_ref<void(const RowShare &)> body);

/// What takes the indices that no whole vector holds.
enum class Remainder {
  /// A vector that steps back to end with the range, and repeats some indices.
  Overlap,
  Scalars
};

/// Covers `[first, last)` with vectors of `widest` lanes, then narrower ones
/// down to `narrow`. A range shorter than that takes scalars, and a constant
/// remainder vectors of just its size.
void forEachVector(CodeBuilder &b, Operand first, Operand last, int64_t widest,
                   int64_t narrow, function_ref<void(Value, int64_t)> body,
                   Remainder remainder = Remainder::Overlap);

/// The column along which the lanes go. With none they go along the tokens,
/// which suits a token of so few columns that they would not fill a register.
std::optional<unsigned> chooseLaneColumn(const Kernel &kernel);

/// For a kernel with lanes along the tokens, the indices of each column.
SmallVector<Values> listColumns(CodeBuilder &b, const Kernel &kernel);

/// Stores all columns of `width` tokens of such a kernel. `getTotal` gives a
/// column's accumulator of a stage.
void storeTokens(
    CodeBuilder &b, const RowCode &row, Value token, int64_t width,
    function_ref<Value(size_t column, unsigned stage)> getTotal = nullptr);

/// The number of lanes in which to run all stages of `kernel`: `numRegisters`
/// of them, or 1.
int64_t chooseWidth(const Kernel &kernel, Target target, int64_t numRegisters);

Value createStackBuffer(CodeBuilder &b, int64_t size, Type element);

} // namespace mlir::jagged::cpu

#endif // JAGGED_LIB_CONVERSION_LINALGTOCPU_TASKS_H
