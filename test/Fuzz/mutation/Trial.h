#ifndef JAGGED_TEST_FUZZ_MUTATION_TRIAL_H
#define JAGGED_TEST_FUZZ_MUTATION_TRIAL_H

#include "Mutator.h"

namespace mlir::jagged::fuzz {

/// How far a program got. Every value is a success.
enum class Outcome { NotValid, Refused, Compiled, Answered };

/// Puts the module of `function` through each pass and both pipelines, and
/// calls what compiles. Before each step it prints the command that repeats it.
/// A failure ends the process.
Outcome runTrial(func::FuncOp function, Random &random);

} // namespace mlir::jagged::fuzz

#endif // JAGGED_TEST_FUZZ_MUTATION_TRIAL_H
