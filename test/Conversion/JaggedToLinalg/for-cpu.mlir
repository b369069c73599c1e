// RUN: jagged-opt %s --jagged-explain -o /dev/null 2>&1 | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: jagged-opt %s --jagged-explain=target=cuda -o /dev/null 2>&1 | FileCheck %s --check-prefixes=CHECK,GPU

//       CHECK: @narrow_scatter kernel
//     CPU-NOT:   sort
//         CPU:   scatters narrow entries in their order
//         GPU:   merges the runs of a sort
func.func @narrow_scatter(%x: tensor<?x2xf32>, %table: tensor<?x2xf32>, %ids: tensor<?xi64>) -> tensor<?x2xf32> {
  %y = jagged.scatter_add %x into %table[%ids] : tensor<?x2xf32>, tensor<?x2xf32>, tensor<?xi64> -> tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}

//       CHECK: @wide_scatter kernel
//         CPU:   orders by a digit of a radix sort
//         GPU:   merges the runs of a sort
//       CHECK:   row_reduction
func.func @wide_scatter(%x: tensor<?x64xf32>, %table: tensor<?x64xf32>, %ids: tensor<?xi64>) -> tensor<?x64xf32> {
  %y = jagged.scatter_add %x into %table[%ids] : tensor<?x64xf32>, tensor<?x64xf32>, tensor<?xi64> -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}
