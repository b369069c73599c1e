option(JAGGED_PYTHON "Build the Python package" ON)
if(NOT JAGGED_PYTHON)
  return()
endif()

if(Python3_EXECUTABLE AND NOT Python_EXECUTABLE)
  set(Python_EXECUTABLE ${Python3_EXECUTABLE})
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3 CONFIG REQUIRED)

# With nanobind's back end in a package of its own, one binary serves every
# Python from 3.11 on.
nanobind_add_module(_native
  BACKEND_MODULE nanobind_backend STABLE_ABI_VERSION 3.11
  NB_SUPPRESS_WARNINGS NOMINSIZE
  native/Bindings.cpp
  native/Function.cpp
  native/Module.cpp
  native/Torch.cpp)
target_link_libraries(_native PRIVATE JaggedCAPI)
# For Job.h, so that PyTorch's threads divide tasks as the runtime's do.
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/runtime/src)

# build/python is a folder for PYTHONPATH, which follows edits to the sources.
set(package ${CMAKE_CURRENT_BINARY_DIR}/jagged)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
add_custom_target(jagged-python ALL
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/jagged
    -DDESTINATION=${package} -P ${PROJECT_SOURCE_DIR}/cmake/LinkEntries.cmake
  COMMENT "Linking the Python sources into ${package}")
add_dependencies(jagged-python _native)
