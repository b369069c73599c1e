jagged_library(JaggedCompiler
  Compiler.cpp
  CpuLevel.cpp
  Explain.cpp
  Fingerprint.cpp
  Jit.cpp
  Pipelines.cpp
  Registration.cpp
  Source.cpp
  LINK
  JaggedAutodiff
  JaggedBatching
  JaggedDecompose
  JaggedDialect
  JaggedFusion
  JaggedKernelsToRuntime
  JaggedLinalgToCPU
  JaggedLinalgToGPU
  JaggedMathToArith
  JaggedNVVMToPTX
  JaggedRuntimeToLLVM
  JaggedShapes
  JaggedTileToNVVM
  JaggedToLinalg
  jagged_runtime
  JaggedRuntimeDialect)
# Fingerprint.cpp reads it.
target_link_options(JaggedCompiler INTERFACE LINKER:--build-id)
