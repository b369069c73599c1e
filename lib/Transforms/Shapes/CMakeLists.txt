jagged_library(JaggedShapes
  InferShapes.cpp
  InsertChecks.cpp
  ShapeEmitter.cpp
  ShapeFunctions.cpp
  SizeFacts.cpp
  LINK JaggedDialect JaggedTransformUtils)
