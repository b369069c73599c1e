# The build generates the op and pass references from ODS, and the target
# jagged-docs copies them over the committed ones in docs/reference.

file(GLOB_RECURSE definitions CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/include/*.td)
set(reference_dir ${PROJECT_BINARY_DIR}/reference)
file(MAKE_DIRECTORY ${reference_dir})

# jagged_reference(<page> <file.td> "<title>" <flags>...)
function(jagged_reference page source title)
  set(output ${reference_dir}/${page})
  # Upstream's pages are parts of its web site: they lack a title or have a
  # marker for its table of contents.
  add_custom_command(OUTPUT ${output}
    COMMAND ${MLIR_TABLEGEN_EXE} ${ARGN} -o ${output}
      ${PROJECT_SOURCE_DIR}/include/JaggedDialect/${source}
      -I ${PROJECT_SOURCE_DIR}/include "-I$<JOIN:${MLIR_INCLUDE_DIRS},;-I>"
    COMMAND sed -i -e "1a # ${title}" -e "/^# /d" -e "/^\\[TOC\\]$/d" ${output}
    DEPENDS ${definitions}
    COMMAND_EXPAND_LISTS VERBATIM)
  set(pages ${pages} ${output} PARENT_SCOPE)
endfunction()

jagged_reference(ops.md Dialect/Jagged/JaggedOps.td
  "The `jagged` dialect" -gen-dialect-doc -dialect=jagged)
jagged_reference(runtime-ops.md Dialect/Runtime/RuntimeOps.td
  "The `jagged_rt` dialect" -gen-dialect-doc -dialect=jagged_rt)
jagged_reference(tile-ops.md Dialect/Tile/TileOps.td
  "The `jagged_tile` dialect" -gen-dialect-doc -dialect=jagged_tile)
jagged_reference(transforms.md Transforms/Passes.td
  "Passes that transform jagged IR" -gen-pass-doc)
jagged_reference(explain.md Compiler/Passes.td
  "The pass that explains a pipeline" -gen-pass-doc)
jagged_reference(conversions.md Conversion/Passes.td
  "Passes that lower jagged IR" -gen-pass-doc)

add_custom_target(jagged-reference ALL DEPENDS ${pages})
add_custom_target(jagged-docs
  COMMAND ${CMAKE_COMMAND} -E copy_directory
    ${reference_dir} ${PROJECT_SOURCE_DIR}/docs/reference
  VERBATIM)
add_dependencies(jagged-docs jagged-reference)
