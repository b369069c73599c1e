jagged_library(JaggedLinalgToGPU
  Attention.cpp
  AttentionSweep.cpp
  DynamicWidths.cpp
  FmaAttention.cpp
  FmaProducts.cpp
  Launch.cpp
  LinalgToGPU.cpp
  MmaProducts.cpp
  OnlineSum.cpp
  ProductPlan.cpp
  Ring.cpp
  RowCrew.cpp
  RowPlan.cpp
  RowReduction.cpp
  Scan.cpp
  StagedInputs.cpp
  TensorCoreAttention.cpp
  TileFactor.cpp
  Tiles.cpp
  TileTable.cpp
  TokenParallel.cpp
  WgmmaProducts.cpp
  LINK JaggedKernelCodegen JaggedTileDialect)
target_include_directories(JaggedLinalgToGPU PRIVATE
  ${PROJECT_SOURCE_DIR}/runtime/include)
