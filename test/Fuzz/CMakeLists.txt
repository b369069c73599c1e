jagged_tool(jagged-fuzz-server Server.cpp LINK JaggedRunSupport)
jagged_tool(jagged-fuzz-passes
  mutation/Mutator.cpp
  mutation/Trial.cpp
  mutation/jagged-fuzz-passes.cpp
  LINK JaggedRunSupport)

# These link only in the `sanitizers` preset. Elsewhere they serve clang-tidy.
add_custom_target(jagged-fuzzers)
foreach(source Arguments Descriptor Ir Literal Npy)
  string(TOLOWER jagged-fuzz-${source} target)
  jagged_tool(${target} targets/${source}.cpp LINK JaggedRunSupport)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  add_dependencies(jagged-fuzzers ${target})
endforeach()
