jagged_library(JaggedTransformUtils
  Cleanup.cpp
  CodeBuilder.cpp
  Functions.cpp
  Limits.cpp
  Logistic.cpp
  Ops.cpp
  Patterns.cpp
  Reduction.cpp
  SizeLabels.cpp
  Slices.cpp
  LINK JaggedDialect JaggedRuntimeDialect)
