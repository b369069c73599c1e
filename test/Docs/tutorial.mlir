// The tutorial says that the backward needs only the three arguments.
// RUN: jagged-opt %source/examples/list_mle.mlir --jagged-vjp='func=list_mle split' | FileCheck %s

// CHECK-LABEL: func.func @list_mle_forward(
//       CHECK:   return %{{[0-9]+}}, %arg0, %arg1, %arg2 :
