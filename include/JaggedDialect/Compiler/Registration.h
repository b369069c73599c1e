// What a tool or a host compiler registers in order to use Jagged.

#ifndef JAGGED_COMPILER_REGISTRATION_H
#define JAGGED_COMPILER_REGISTRATION_H

namespace mlir {
class DialectRegistry;

namespace jagged {

/// Adds our dialects, the upstream ones that programs and pipelines use, and
/// the external models of both.
void registerJaggedDialects(DialectRegistry &registry);

/// Registers our passes and pipelines, and the upstream passes in them. Later
/// calls do nothing.
void registerJaggedPasses();

} // namespace jagged
} // namespace mlir

#endif // JAGGED_COMPILER_REGISTRATION_H
