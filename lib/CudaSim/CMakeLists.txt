jagged_library(JaggedCudaSim
  Accesses.cpp
  AsyncProxy.cpp
  Driver.cpp
  Fiber.cpp
  Grid.cpp
  Instrument.cpp
  Intrinsics.cpp
  MathLibrary.cpp
  Memory.cpp
  Program.cpp
  Synchronization.cpp
  TensorCores.cpp
  TileInstructions.cpp
  Traffic.cpp
  LINK jagged_runtime)
