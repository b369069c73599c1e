#!/usr/bin/env bash
# Runs a command with the options that the programs of build-sanitizers/ need.

asan=(
  # Exit status 1 would pass for a diagnostic.
  abort_on_error=1
  # Tests ask for more memory than there is.
  allocator_may_return_null=1
  # LLVM's headers poison memory that its uninstrumented library then uses.
  allow_user_poisoning=0
  # Plain C programs load the runtime.
  verify_asan_link_order=0
)
export ASAN_OPTIONS="${asan[*]} ${ASAN_OPTIONS:-}"
export UBSAN_OPTIONS="abort_on_error=1 print_stacktrace=1"
export ASAN_SYMBOLIZER_PATH=/usr/lib/llvm-22/bin/llvm-symbolizer
exec "$@"
