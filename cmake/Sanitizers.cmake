option(JAGGED_SANITIZERS "Build with ASan and UBSan" OFF)
if(NOT JAGGED_SANITIZERS)
  return()
endif()

# The `function` check reads a signature in front of the callee, which generated
# code lacks.
set(sanitize -fsanitize=address
  -fsanitize=undefined -fno-sanitize=function -fno-sanitize-recover=all)
add_compile_options(
  -fsanitize-address-outline-instrumentation ${sanitize} -gline-tables-only)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
# Python is not instrumented, and has to preload the same runtime.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir
  OUTPUT_VARIABLE runtime_folder OUTPUT_STRIP_TRAILING_WHITESPACE)
add_link_options(${sanitize} -shared-libsan LINKER:-rpath,${runtime_folder})

function(jagged_tune_instrumentation)
  # What parses or checks input guides the fuzzers.
  foreach(target JaggedDialect JaggedToolSupport JaggedRunSupport jagged_runtime)
    target_compile_options(${target} PRIVATE
      -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
  endforeach()
  # Optimising instrumented code pays only where the tests spend their time.
  foreach(target JaggedCudaSim JaggedInterpreter)
    target_compile_options(${target} PRIVATE -O1 "SHELL:-Xclang -fno-validate-pch")
  endforeach()
  # A fiber ends without returning. Its frames would stay poisoned, or fill
  # ASan's fake stack, which every later call then searches in full.
  target_compile_options(JaggedCudaSim PRIVATE "SHELL:-mllvm -asan-stack=0")
endfunction()
cmake_language(DEFER CALL jagged_tune_instrumentation)
