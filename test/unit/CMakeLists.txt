find_package(GTest REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(jagged-unit-tests
  CAPI/CApiTest.cpp
  Runtime/ArgumentsTest.cpp
  Runtime/CallTest.cpp
  Runtime/CudaTest.cpp
  Runtime/RequirementsTest.cpp
  Runtime/ThreadPoolTest.cpp
  CudaSim/AsyncProxyTest.cpp
  CudaSim/MemoryTest.cpp
  CudaSim/ThreadsTest.cpp)
target_include_directories(jagged-unit-tests PRIVATE .)
target_precompile_headers(jagged-unit-tests PRIVATE <gmock/gmock.h>)
file(CONFIGURE OUTPUT CMakeFiles/jagged-unit-tests.dir/cmake_pch.hxx.pch.sum
  CONTENT "${GTest_VERSION}")
# Optimising GoogleTest's macros takes far longer than running them.
target_compile_options(jagged-unit-tests PRIVATE -O0)
target_link_libraries(jagged-unit-tests PRIVATE JaggedCAPI GTest::gmock_main)

find_path(JAGGED_CUDA_INCLUDE_DIR cuda.h
  HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include)
if(JAGGED_CUDA_INCLUDE_DIR)
  target_sources(jagged-unit-tests PRIVATE Runtime/CudaHeaderTest.cpp)
  target_include_directories(jagged-unit-tests
    SYSTEM PRIVATE ${JAGGED_CUDA_INCLUDE_DIR})
endif()

jagged_tool(jagged-shape-unit-tests
  Shapes/InterfacesTest.cpp
  Shapes/ResultShapesTest.cpp
  LINK JaggedShapes GTest::gmock_main)

jagged_tool(jagged-compiler-unit-tests Compiler/CompiledCodeTest.cpp
  LINK JaggedCompiler JaggedCudaSim GTest::gmock_main)
target_include_directories(jagged-compiler-unit-tests PRIVATE .)

# The runtime once more, under TSan. The simulator's fibers stay uninstrumented.
get_target_property(runtime_sources jagged_runtime SOURCES)
list(TRANSFORM runtime_sources PREPEND ${PROJECT_SOURCE_DIR}/runtime/)
add_executable(jagged-thread-tests EXCLUDE_FROM_ALL
  ${runtime_sources} Runtime/CudaTest.cpp Runtime/ThreadPoolTest.cpp)
set_target_properties(jagged-thread-tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(jagged-thread-tests PRIVATE
  . ${PROJECT_SOURCE_DIR}/runtime/include)
target_compile_options(jagged-thread-tests PRIVATE
  -fsanitize=thread -O0 -gline-tables-only)
target_link_options(jagged-thread-tests PRIVATE -fsanitize=thread)
# As a target, the simulator would bring in the plain runtime as well.
target_link_libraries(jagged-thread-tests PRIVATE
  $<TARGET_FILE:JaggedCudaSim> MLIR LLVM dlpack::dlpack GTest::gmock_main)
add_dependencies(jagged-thread-tests JaggedCudaSim)

file(GENERATE OUTPUT lit.site.cfg.py CONTENT "import lit.formats
config.name = 'Jagged-Unit'
config.test_format = lit.formats.GoogleTest('.', 'unit-tests')
config.test_source_root = config.test_exec_root = r'${CMAKE_CURRENT_BINARY_DIR}'
")
