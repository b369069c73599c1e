jagged_library(JaggedKernelCodegen
  Attention.cpp
  AttentionGrid.cpp
  Intervals.cpp
  Kernel.cpp
  LaneAnalysis.cpp
  Pieces.cpp
  Product.cpp
  RunningSum.cpp
  StageAccesses.cpp
  StageEmitter.cpp
  TileMask.cpp
  LINK JaggedAttention JaggedRuntimeDialect JaggedTransformUtils)
