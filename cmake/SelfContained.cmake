# The target jagged-self-contained, and the install component Wheel that holds
# it: the tools and the Python extension around one library, which has the
# compiler and static MLIR and LLVM. It links the objects of the ordinary
# targets once more, and compiles nothing again.

if(NOT JAGGED_PYTHON)
  return()
endif()

set(folder ${PROJECT_BINARY_DIR}/self-contained)
add_custom_target(jagged-self-contained)

# Archives go by their paths, because the targets of all of them lead back to
# the shared libraries.
file(GLOB upstream_archives
  ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
get_property(libraries GLOBAL PROPERTY JAGGED_LIBRARIES)
list(APPEND libraries jagged_runtime)
list(TRANSFORM libraries REPLACE ".+" "$<TARGET_FILE:\\0>"
  OUTPUT_VARIABLE own_archives)

file(CONFIGURE OUTPUT ${folder}/exports.map
  CONTENT "JAGGED { global: jagged_*; mlir[A-Z]*; local: *; };\n")
add_library(jagged-compiler-library SHARED EXCLUDE_FROM_ALL)
set_target_properties(jagged-compiler-library PROPERTIES
  OUTPUT_NAME jagged_compiler
  LIBRARY_OUTPUT_DIRECTORY ${folder}/lib
  LINKER_LANGUAGE CXX)
target_link_libraries(jagged-compiler-library PRIVATE
  -Wl,--whole-archive
  $<TARGET_LINKER_FILE:JaggedCAPI> $<TARGET_LINKER_FILE:jagged_runtime>
  ${LLVM_LIBRARY_DIR}/./libMLIRCAPIIR.a
  -Wl,--no-whole-archive
  ${own_archives} ${upstream_archives} -l:libz.a -l:libzstd.a)
target_link_options(jagged-compiler-library PRIVATE -s
  LINKER:--gc-sections,--build-id,-z,defs,-z,nodelete
  LINKER:--version-script=${folder}/exports.map)
add_dependencies(jagged-compiler-library ${libraries})
install(TARGETS jagged-compiler-library
  DESTINATION lib COMPONENT Wheel EXCLUDE_FROM_ALL)

# jagged_self_contained(<target> <name> <subfolder> <path to lib>)
# The file gets its name only in the install. Ninja would otherwise take the
# name of a tool for this target, and link all of LLVM to build that tool.
function(jagged_self_contained target name subfolder rpath)
  set_target_properties(${target} PROPERTIES
    LINKER_LANGUAGE C
    RUNTIME_OUTPUT_DIRECTORY ${folder}/${subfolder}
    LIBRARY_OUTPUT_DIRECTORY ${folder}/${subfolder}
    INSTALL_RPATH "$ORIGIN/${rpath}"
    BUILD_WITH_INSTALL_RPATH ON)
  target_link_libraries(${target} PRIVATE jagged-compiler-library)
  add_dependencies(jagged-self-contained ${target})
  install(PROGRAMS $<TARGET_FILE:${target}> RENAME ${name}
    DESTINATION ${subfolder} COMPONENT Wheel EXCLUDE_FROM_ALL)
endfunction()

# Each tool's `main` moves into the library, under a name of its own.
foreach(tool jagged-compile jagged-lsp-server jagged-opt jagged-run)
  string(MAKE_C_IDENTIFIER ${tool}_main main)
  add_custom_command(OUTPUT ${folder}/${main}.o
    COMMAND ${CMAKE_LINKER} -r $<TARGET_OBJECTS:${tool}> -o ${main}.o
    COMMAND ${CMAKE_OBJCOPY} --redefine-sym main=${main} ${main}.o
    DEPENDS ${tool} WORKING_DIRECTORY ${folder} COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(jagged-compiler-library PRIVATE ${folder}/${main}.o)
  file(CONFIGURE OUTPUT ${folder}/${tool}.c CONTENT "int ${main}(int, char **);
int main(int argc, char **argv) { return ${main}(argc, argv); }
")
  add_executable(${tool}-self-contained EXCLUDE_FROM_ALL ${folder}/${tool}.c)
  jagged_self_contained(${tool}-self-contained ${tool} bin ../lib)
endforeach()

add_library(native-self-contained MODULE EXCLUDE_FROM_ALL
  $<TARGET_OBJECTS:_native>)
jagged_self_contained(native-self-contained _native.abi3.so . lib)
set_target_properties(native-self-contained PROPERTIES LINKER_LANGUAGE CXX)
add_dependencies(native-self-contained _native)

# The licences that NOTICE lists. Debian's files refer to its copy of Apache's.
file(GLOB nanobind_licence ${nanobind_DIR}/../../nanobind-*/licenses/LICENSE)
install(FILES ${nanobind_licence} RENAME nanobind.txt
  DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT Wheel EXCLUDE_FROM_ALL)
install(FILES /usr/share/common-licenses/Apache-2.0 RENAME Apache-2.0.txt
  DESTINATION ${CMAKE_INSTALL_DOCDIR} OPTIONAL COMPONENT Wheel EXCLUDE_FROM_ALL)
foreach(package libmlir-22-dev libzstd-dev zlib1g-dev)
  install(FILES /usr/share/doc/${package}/copyright RENAME ${package}.txt
    DESTINATION ${CMAKE_INSTALL_DOCDIR} OPTIONAL COMPONENT Wheel EXCLUDE_FROM_ALL)
endforeach()
